"""The files of a segment: a Zarr group in which each column is one plain chunk, and whose header checks them all."""

from __future__ import annotations

import hashlib
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from archive_restore.archive.migrations import field_name

Column = np.ndarray | Sequence[np.ndarray]  # a sequence is a ragged column

HEADER = "zarr.json"
_NAME = r"[0-9a-f]{12}-[0-9a-f]{16}"  # its job's, then its own


class Label(NamedTuple):
    """What a lasting segment says of itself, so that it can be listed again if its manifest is lost.

    A segment is lasting if it cannot be recomputed: scans, and what the user said about them.
    """

    key: str
    revision: int
    time: float
    replaces: Sequence[str] = ()  # the keys whose entries it takes the place of; its own may be among them


class ColumnLayout(NamedTuple):
    chunk: str  # its file's path in the segment
    empty: np.ndarray  # of its type and width
    length: int
    offsets: Sequence[int]  # of a ragged column's rows, with its end
    crc32: Sequence[int]

    def array(self, data: bytes) -> np.ndarray:
        return np.frombuffer(data, self.empty.dtype).reshape(-1, *self.empty.shape[1:])

    @property
    def item_bytes(self) -> int:
        return self.empty.itemsize * int(np.prod(self.empty.shape[1:], dtype=int))


class Header(NamedTuple):
    columns: dict[str, ColumnLayout]
    checksums: dict[str, str]  # of every other file
    label: Label | None


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def segment_path(segment_name: str, path: str) -> str:
    return f"segments/{segment_name}/{path}"


def spare_path(segment_name: str) -> str:
    return f"spares/{segment_name}/files.zip"


def segment_of_file(name: str) -> str | None:
    """The name of the segment that a file of the archive belongs to, if to any."""
    found = re.match(rf"(?:segments|spares)/({_NAME})/", name)
    return found[1] if found else None


def _plain(values: np.ndarray) -> np.ndarray:
    """Zarr 3 has no stable type for records, so they are stored as rows of bytes."""
    values = np.ascontiguousarray(values)
    return values.view(np.uint8).reshape(len(values), values.itemsize) if values.dtype.names else values


def encode(columns: Mapping[str, Column], label: Label | None) -> dict[str, bytes]:
    """Every file, by its path in the segment, with the header last."""
    import zarr  # only writers pay for the import

    buffers: dict[str, Any] = {}
    store = zarr.storage.MemoryStore(buffers)
    described: dict[str, dict[str, Any]] = {}
    for name, column in columns.items():
        values = column if isinstance(column, np.ndarray) else np.concatenate(column, dtype=column[0].dtype)
        described[name] = {"dtype": np.lib.format.dtype_to_descr(values.dtype), "shape": values.shape}
        if not isinstance(column, np.ndarray):
            described[name]["offsets"] = np.cumsum([0, *map(len, column)]).tolist()
            described[name]["crc32"] = [zlib.crc32(_plain(row).data) for row in column]
        plain = _plain(values)
        one_chunk = tuple(max(side, 1) for side in plain.shape)
        options: Any = {"write_empty_chunks": True}
        zarr.create_array(store, name=name, data=plain, chunks=one_chunk, compressors=None, config=options)
    group = json.loads(buffers.pop(HEADER).to_bytes())
    files = {path: buffer.to_bytes() for path, buffer in buffers.items()}
    group["attributes"] = {"columns": described, "checksums": {path: checksum(data) for path, data in files.items()}}
    if label:
        group["attributes"]["label"] = label._asdict()
    return files | {HEADER: json.dumps(group).encode()}


def _layout(name: str, column: dict[str, Any]) -> ColumnLayout:
    dimensions = len(column["shape"])
    if isinstance(column["dtype"], str):
        dtype = np.dtype(column["dtype"])
    else:
        dtype = np.dtype([(field_name(field), kind, *map(tuple, shape)) for field, kind, *shape in column["dtype"]])
        dimensions += 1
    length, *width = column["shape"]
    chunk = f"{name}/c" + "/0" * dimensions
    return ColumnLayout(chunk, np.empty((0, *width), dtype), length, column.get("offsets", ()), column.get("crc32", ()))


def parse_header(data: bytes) -> Header:
    attributes = json.loads(data)["attributes"]
    columns = {name: _layout(name, column) for name, column in attributes["columns"].items()}
    label = Label(**attributes["label"]) if "label" in attributes else None
    return Header(columns, attributes["checksums"], label)


def parse_unchecked_header(data: bytes | None) -> Header | None:
    """For a header that no checksum vouches for. None if it makes no sense."""
    try:
        return parse_header(data or b"")
    except (ValueError, KeyError, TypeError, AttributeError, SyntaxError):
        return None
