"""A segment is a set of columns that one task writes once, under a name unique to that attempt.

A row of a ragged column is a range of bytes: one read, with its own checksum.
"""

from __future__ import annotations

import uuid
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from archive_restore.archive.folders import Folder, Span, read_if_present
from archive_restore.archive.sealed_json import fault_of
from archive_restore.archive.segment_files import (
    HEADER,
    Column,
    ColumnLayout,
    Header,
    Label,
    checksum,
    encode,
    parse_header,
    segment_path,
    spare_path,
)
from archive_restore.archive.spares import pack_spare
from archive_restore.errors import DamageError
from archive_restore.meters import observe

SEGMENTS_REMEMBERED = 20_000
REQUESTS_HELD_AT_ONCE = 64  # a request may be mostly the gaps between its rows, so few are in memory together
_headers: dict[str, Header] = {}  # by checksum. Segments never change, so these never go stale


class Segment(NamedTuple):
    name: str
    checksum: str  # of its header, which holds the checksums of everything else
    size: int


class _File(NamedTuple):
    name: str
    checksum: str


class _Row(NamedTuple):
    place: int  # among the rows that were asked for
    start: int  # in its chunk, in bytes
    end: int
    crc32: int


class _Request(NamedTuple):
    """Rows of one chunk that lie close together."""

    name: str
    layout: ColumnLayout
    rows: list[_Row]

    @property
    def span(self) -> Span:
        return Span(self.name, self.rows[0].start, self.rows[-1].end)


@dataclass(frozen=True)
class Segments:
    """Reads and writes the segments of one archive. It is all that a task needs of it."""

    folder: Folder
    job: str = ""

    def write(self, columns: Mapping[str, Column], label: Label | None = None) -> Segment:
        """With a label it is lasting: its header is written once all else is safe, and it gets a spare."""
        files = encode(columns, label)
        name = f"{self.job}-{uuid.uuid4().hex[:16]}"
        waiting = {segment_path(name, path): data for path, data in files.items()}
        if label:
            header = waiting.pop(segment_path(name, HEADER))
            self.folder.write(waiting)
            waiting = {segment_path(name, HEADER): header, spare_path(name): pack_spare(files)}
        self.folder.write(waiting)
        size = sum(map(len, files.values()))
        observe("store_bytes", size, label="written")
        return Segment(name, checksum(files[HEADER]), size)

    def discard(self, segment: Segment) -> None:
        """Deletes a segment that no manifest lists. What makes it look whole goes first."""
        self.folder.delete([spare_path(segment.name), segment_path(segment.name, HEADER)])
        self.folder.delete([file.name for file in self.folder.list(f"segments/{segment.name}")])

    def headers(self, segments: Sequence[Segment]) -> list[Header]:
        known = {segment: _headers.get(segment.checksum) for segment in segments}
        found = {segment: header for segment, header in known.items() if header}
        missing = [segment for segment in known if segment not in found]
        files = [_File(segment_path(segment.name, HEADER), segment.checksum) for segment in missing]
        if len(_headers) > SEGMENTS_REMEMBERED:
            _headers.clear()
        for segment, data in zip(missing, self._fetch(files), strict=True):
            found[segment] = _headers[segment.checksum] = parse_header(data)
        return [found[segment] for segment in segments]

    def read(self, segments: Sequence[Segment], name: str) -> list[np.ndarray]:
        """One whole column of each segment. A ragged column comes flat."""
        headers = self.headers(segments)
        layouts = [header.columns[name] for header in headers]
        files = [
            _File(segment_path(segment.name, layout.chunk), header.checksums[layout.chunk])
            for segment, header, layout in zip(segments, headers, layouts, strict=True)
            if layout.length  # Zarr writes no chunk for an empty array
        ]
        chunks = iter(self._fetch(files))
        return [layout.array(next(chunks) if layout.length else b"") for layout in layouts]

    def read_rows(self, rows: Sequence[tuple[Segment, int]], name: str) -> list[np.ndarray]:
        """Single rows of a ragged column. Rows that lie close together are fetched in one request."""
        segments = list(dict.fromkeys(segment for segment, _ in rows))
        layouts = dict(zip(segments, (header.columns[name] for header in self.headers(segments)), strict=True))
        found = [layouts[segment].empty for segment, _ in rows]
        requests = self._plan_requests(rows, layouts)
        for first in range(0, len(requests), REQUESTS_HELD_AT_ONCE):
            some = requests[first : first + REQUESTS_HELD_AT_ONCE]
            for request, data in zip(some, self._read([request.span for request in some]), strict=True):
                begin = request.rows[0].start
                for row in request.rows:
                    part = (data or b"")[row.start - begin : row.end - begin]
                    if len(part) != row.end - row.start or zlib.crc32(part) != row.crc32:
                        raise self._damage(request.name, data)
                    found[row.place] = request.layout.array(part)
        return found

    def _plan_requests(
        self, rows: Sequence[tuple[Segment, int]], layouts: Mapping[Segment, ColumnLayout]
    ) -> list[_Request]:
        requests: list[_Request] = []
        item_bytes = {segment: layout.item_bytes for segment, layout in layouts.items()}
        for place in sorted(range(len(rows)), key=rows.__getitem__):
            segment, row = rows[place]
            layout = layouts[segment]
            start = layout.offsets[row] * item_bytes[segment]
            end = layout.offsets[row + 1] * item_bytes[segment]
            if start == end:
                continue
            name = segment_path(segment.name, layout.chunk)
            same_chunk = bool(requests) and requests[-1].name == name
            if not same_chunk or start - requests[-1].rows[-1].end > self.folder.gap_bytes:
                requests.append(_Request(name, layout, []))
            requests[-1].rows.append(_Row(place, start, end, layout.crc32[row]))
        return requests

    def _read(self, spans: Sequence[Span]) -> list[bytes | None]:
        found = read_if_present(self.folder, spans)
        observe("store_bytes", sum(len(data) for data in found if data), label="read")
        return found

    def _fetch(self, files: Sequence[_File]) -> list[bytes]:
        found = []
        for file, data in zip(files, self._read([Span(file.name) for file in files]), strict=True):
            if data is None or checksum(data) != file.checksum:
                raise self._damage(file.name, data)
            found.append(data)
        return found

    def _damage(self, name: str, data: bytes | None) -> DamageError:
        return DamageError(f"{self.folder.url}/{name} {fault_of(data)}")
