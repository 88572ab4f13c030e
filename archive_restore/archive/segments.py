"""A segment is a Zarr group that one task writes once, under a name unique to that attempt.

Each array is a single plain chunk, so a row of a ragged column is a range of bytes: one read, with its own checksum.
"""

from __future__ import annotations

import hashlib
import json
import uuid
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from archive_restore.archive.folders import Folder, Span
from archive_restore.archive.migrations import field_name
from archive_restore.errors import DamageError
from archive_restore.meters import observe

Column = np.ndarray | Sequence[np.ndarray]  # a sequence is a ragged column
SEGMENTS_REMEMBERED = 20_000
_headers: dict[str, dict[str, Any]] = {}  # segments never change, so what describes them never goes stale


class Segment(NamedTuple):
    name: str
    checksum: str  # of the group's zarr.json, which holds the checksums of everything else
    size: int


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _plain(values: np.ndarray) -> np.ndarray:
    """Zarr 3 has no stable type for records, so they are stored as rows of bytes."""
    values = np.ascontiguousarray(values)
    return values.view(np.uint8).reshape(len(values), values.itemsize) if values.dtype.names else values


def _zarr_files(columns: Mapping[str, Column]) -> dict[str, bytes]:
    import zarr  # only writers pay for the import

    files: dict[str, Any] = {}
    store, described = zarr.storage.MemoryStore(files), dict[str, dict[str, Any]]()
    for name, column in columns.items():
        values = column if isinstance(column, np.ndarray) else np.concatenate(column, dtype=column[0].dtype)
        described[name] = {"dtype": np.lib.format.dtype_to_descr(values.dtype), "shape": values.shape}
        if not isinstance(column, np.ndarray):
            described[name]["offsets"] = np.cumsum([0, *map(len, column)]).tolist()
            described[name]["crc32"] = [zlib.crc32(_plain(row).data) for row in column]
        plain = _plain(values)
        chunks = tuple(max(side, 1) for side in plain.shape)
        options: Any = {"write_empty_chunks": True}
        zarr.create_array(store, name=name, data=plain, chunks=chunks, compressors=None, config=options)
    written = {name: buffer.to_bytes() for name, buffer in files.items() if name != "zarr.json"}
    attributes = {"columns": described, "checksums": {name: _checksum(data) for name, data in written.items()}}
    return written | {
        "zarr.json": json.dumps(json.loads(files["zarr.json"].to_bytes()) | {"attributes": attributes}).encode()
    }


def _chunk(name: str, column: dict[str, Any]) -> str:
    return f"{name}/c" + "/0" * (len(column["shape"]) + isinstance(column["dtype"], list))


def _array(data: bytes | memoryview, column: dict[str, Any]) -> np.ndarray:
    descr = column["dtype"]
    dtype = np.dtype(
        descr if isinstance(descr, str) else [(field_name(n), kind, *map(tuple, shape)) for n, kind, *shape in descr]
    )
    return np.frombuffer(data, dtype).reshape(-1, *column["shape"][1:])


@dataclass(frozen=True)
class Segments:
    """Reads and writes the segments of one archive. It is all that a task needs of it."""

    folder: Folder
    job: str = ""

    def write(self, columns: Mapping[str, Column]) -> Segment:
        files, name = _zarr_files(columns), f"{self.job}-{uuid.uuid4().hex[:16]}"
        self.folder.write({f"segments/{name}/{path}": data for path, data in files.items()})
        observe("store_bytes", size := sum(map(len, files.values())), label="written")
        return Segment(name, _checksum(files["zarr.json"]), size)

    def discard(self, segment: Segment) -> None:
        """Deletes a segment that no manifest lists."""
        self.folder.delete([file.name for file in self.folder.list(f"segments/{segment.name}")])

    def read(self, segments: Sequence[Segment], name: str) -> list[np.ndarray]:
        """One whole column of each segment. A ragged column comes flat."""
        headers = self._headers(segments)
        columns = [header["columns"][name] for header in headers]
        stored = [
            i for i, column in enumerate(columns) if column["shape"][0]
        ]  # Zarr writes no chunk for an empty array
        paths = {i: _chunk(name, columns[i]) for i in stored}
        files = self._fetch([(segments[i], path, headers[i]["checksums"][path]) for i, path in paths.items()])
        found = dict(zip(stored, files, strict=True))
        return [_array(found.get(i, b""), column) for i, column in enumerate(columns)]

    def read_rows(self, rows: Sequence[tuple[Segment, int]], name: str) -> list[np.ndarray]:
        """Single rows of a ragged column. Rows that lie close together are fetched in one request."""
        segments = list(dict.fromkeys(segment for segment, _ in rows))
        columns = {s: header["columns"][name] for s, header in zip(segments, self._headers(segments), strict=True)}
        blanks = {segment: _array(b"", column) for segment, column in columns.items()}
        spans: list[Span] = []
        served: list[list[tuple[int, int, int]]] = []
        for i in sorted(range(len(rows)), key=rows.__getitem__):
            segment, row = rows[i]
            step = blanks[segment].itemsize * int(np.prod(blanks[segment].shape[1:], dtype=int))
            start, end = (offset * step for offset in columns[segment]["offsets"][row : row + 2])
            path = f"segments/{segment.name}/{_chunk(name, columns[segment])}"
            if start == end:
                continue
            if not spans or spans[-1].name != path or start - (spans[-1].end or 0) > self.folder.gap_bytes:
                spans.append(Span(path, start))
                served.append([])
            spans[-1] = spans[-1]._replace(end=end)
            served[-1].append((i, start - spans[-1].start, end - spans[-1].start))
        found = [blanks[segment] for segment, _ in rows]
        for first in range(0, len(spans), 64):  # a span may be mostly gaps, so few are held at once
            for k, data in enumerate(self._read(spans[first : first + 64]), first):
                for i, start, end in served[k]:
                    segment, row = rows[i]
                    if (
                        isinstance(data, OSError)
                        or zlib.crc32(part := data[start:end]) != columns[segment]["crc32"][row]
                    ):
                        raise self._damage(spans[k].name, data)
                    found[i] = np.frombuffer(part, found[i].dtype).reshape(-1, *found[i].shape[1:])
        return found

    def verify(self, segment: Segment) -> None:
        """Reads every file of a segment afresh, and raises `DamageError` at the first that is wrong."""
        _headers.pop(segment.checksum, None)
        self._fetch([(segment, path, checksum) for path, checksum in self._headers([segment])[0]["checksums"].items()])

    def _headers(self, segments: Sequence[Segment]) -> list[dict[str, Any]]:
        if len(_headers) > SEGMENTS_REMEMBERED:
            _headers.clear()
        missing = [segment for segment in segments if segment.checksum not in _headers]
        for segment, data in zip(missing, self._fetch([(s, "zarr.json", s.checksum) for s in missing]), strict=True):
            _headers[segment.checksum] = json.loads(data)["attributes"]
        return [_headers[segment.checksum] for segment in segments]

    def _read(self, spans: Sequence[Span]) -> Sequence[bytes | OSError]:
        found = self.folder.read(spans)
        observe("store_bytes", sum(len(data) for data in found if isinstance(data, bytes)), label="read")
        return found

    def _fetch(self, files: Sequence[tuple[Segment, str, str]]) -> list[bytes]:
        spans, found = [Span(f"segments/{segment.name}/{path}") for segment, path, _ in files], []
        for span, (_, _, checksum), data in zip(spans, files, self._read(spans), strict=True):
            if isinstance(data, OSError) or _checksum(data) != checksum:
                raise self._damage(span.name, data)
            found.append(data)
        return found

    def _damage(self, name: str, data: bytes | OSError) -> DamageError:
        cause = (
            f"cannot be read ({data.strerror or data})" if isinstance(data, OSError) else "does not match its checksum"
        )
        return DamageError(f"{self.folder.url}/{name} {cause}")
