"""The files of a segment: a Zarr group in which each column is one plain chunk, and whose header checks them all."""

from __future__ import annotations

import hashlib
import json
import re
import zlib
from array import array
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from archive_restore.archive.migrations import field_name, present_type, widened
from archive_restore.archive.tables import FORMAT
from archive_restore.archive.zarr_arrays import EMPTY_GROUP, METADATA, array_files, raw_bytes

Column = np.ndarray | Sequence[np.ndarray]  # a sequence is a ragged column

HEADER = METADATA  # the group's own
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
    chunk: str  # its file's path in the segment; empty if it has no values
    stored_type: np.dtype
    empty: np.ndarray  # of the type and width that it is read as
    length: int
    offsets: Sequence[int]  # of a ragged column's rows, with its end
    crc32: Sequence[int]

    def array(self, data: bytes) -> np.ndarray:
        stored = np.frombuffer(data, self.stored_type).reshape(-1, *self.empty.shape[1:])
        return widened(stored, self.empty.dtype)

    @property
    def item_bytes(self) -> int:
        return self.stored_type.itemsize * int(np.prod(self.empty.shape[1:], dtype=int))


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


def encode(columns: Mapping[str, Column], label: Label | None) -> dict[str, bytes]:
    """Every file, by its path in the segment, with the header last."""
    files: dict[str, bytes] = {}
    described: dict[str, dict[str, Any]] = {}
    for name, column in columns.items():
        values = column if isinstance(column, np.ndarray) else np.concatenate(column, dtype=column[0].dtype)
        described[name] = {"dtype": np.lib.format.dtype_to_descr(values.dtype), "shape": values.shape}
        if not isinstance(column, np.ndarray):
            described[name]["offsets"] = np.cumsum([0, *map(len, column)]).tolist()
            described[name]["crc32"] = [zlib.crc32(raw_bytes(row).data) for row in column]
        files |= array_files(name, values)
    attributes: dict[str, Any] = {
        "format": FORMAT,
        "columns": described,
        "checksums": {path: checksum(data) for path, data in files.items()},
    }
    if label:
        attributes["label"] = label._asdict()
    return files | {HEADER: json.dumps(EMPTY_GROUP | {"attributes": attributes}).encode()}


def _stored_type(described: str | list[list[Any]]) -> np.dtype:
    if isinstance(described, str):
        return np.dtype(described)
    return np.dtype([(field_name(field), kind, *map(tuple, shape)) for field, kind, *shape in described])


def _layout(name: str, attributes: dict[str, Any]) -> ColumnLayout:
    column = attributes["columns"][name]
    length, *width = column["shape"]
    chunk = next((path for path in attributes["checksums"] if path.startswith(f"{name}/c/")), "")
    stored = _stored_type(column["dtype"])
    empty = np.empty((0, *width), stored if "format" in attributes else present_type(name, stored))
    offsets = array("q", column.get("offsets", ()))  # headers are remembered, and a list takes 40 bytes a number
    return ColumnLayout(chunk, stored, empty, length, offsets, array("I", column.get("crc32", ())))


def parse_header(data: bytes) -> Header:
    attributes = json.loads(data)["attributes"]
    columns = {name: _layout(name, attributes) for name in attributes["columns"]}
    label = Label(**attributes["label"]) if "label" in attributes else None
    return Header(columns, attributes["checksums"], label)


def parse_unchecked_header(data: bytes | None) -> Header | None:
    """For a header that no checksum vouches for. None if it makes no sense."""
    try:
        return parse_header(data or b"")
    except (ValueError, KeyError, TypeError, AttributeError, SyntaxError, OverflowError):
        return None
