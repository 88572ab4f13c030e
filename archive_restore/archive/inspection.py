"""Checks every file of a segment, and puts damaged ones back as they were. A repair changes no key and no checksum."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping

from archive_restore.archive.folders import Folder, read_files
from archive_restore.archive.sealed_json import fault_of
from archive_restore.archive.segment_files import (
    HEADER,
    ColumnLayout,
    checksum,
    parse_header,
    segment_path,
    spare_path,
)
from archive_restore.archive.segments import Segment
from archive_restore.archive.spares import is_spared, pack_spare, unpack_spare


def intact_rows(layout: ColumnLayout, chunk: bytes | None) -> dict[int, bytes]:
    """Those rows of a ragged column of bytes that match their own checksums."""
    rows = {row: (chunk or b"")[layout.offsets[row] : layout.offsets[row + 1]] for row in range(len(layout.crc32))}
    return {row: data for row, data in rows.items() if fits_row(layout, row, data)}


def fits_row(layout: ColumnLayout, row: int, data: bytes) -> bool:
    return len(data) == layout.offsets[row + 1] - layout.offsets[row] and zlib.crc32(data) == layout.crc32[row]


class Inspection:
    """One segment, read afresh. A file that cannot be read now raises `StorageError`, and is never called damaged."""

    def __init__(self, folder: Folder, segment: Segment, lasting: bool) -> None:
        self.folder = folder
        self.segment = segment
        self.lasting = lasting
        self._spare_data = read_files(folder, [spare_path(segment.name)])[0] if lasting else None
        self._spare = unpack_spare(self._spare_data)
        self._checksums = {HEADER: segment.checksum}
        self.files = self._read([HEADER])
        header = self.files[HEADER] if self._is_intact(HEADER, self.files) else self._from_spare(HEADER)
        self.header = parse_header(header) if header else None
        if self.header:
            self._checksums |= self.header.checksums
            self.files |= self._read(self.header.checksums)
        self.damaged = [path for path in self.files if not self._is_intact(path, self.files)]

    def _read(self, paths: Iterable[str]) -> dict[str, bytes | None]:
        paths = list(paths)
        names = [segment_path(self.segment.name, path) for path in paths]
        return dict(zip(paths, read_files(self.folder, names), strict=True))

    def _is_intact(self, path: str, files: Mapping[str, bytes | None]) -> bool:
        data = files.get(path)
        return data is not None and checksum(data) == self._checksums[path]

    def _from_spare(self, path: str) -> bytes | None:
        return self._spare[path] if self._is_intact(path, self._spare) else None

    def describe(self, path: str) -> str:
        return f"{self.folder.url}/{segment_path(self.segment.name, path)} {fault_of(self.files[path])}"

    @property
    def needs_spare(self) -> bool:
        return self.lasting and not all(map(self._from_spare, filter(is_spared, self._checksums)))

    @property
    def spare_fault(self) -> str:
        """Empty if it has none. A segment from before format 3 never had a spare, which is no damage."""
        never_had_one = self._spare_data is None and not (self.header and self.header.label)
        if not self.needs_spare or never_had_one:
            return ""
        return f"{self.folder.url}/{spare_path(self.segment.name)} {fault_of(self._spare_data)}"

    @property
    def faults(self) -> list[str]:
        return [fault for fault in (*map(self.describe, self.damaged), self.spare_fault) if fault]

    def put_back(self, path: str, data: bytes) -> None:
        self.folder.write({segment_path(self.segment.name, path): data})
        self.files[path] = data
        if self._is_intact(path, self.files):
            self.damaged.remove(path)

    def mend_from_spare(self) -> None:
        for path in list(self.damaged):
            if data := self._from_spare(path):
                self.put_back(path, data)

    def mend_rows(self, layout: ColumnLayout, rows: Mapping[int, bytes]) -> None:
        """Writes these rows into a damaged column of bytes, and leaves the rest of it as it is."""
        size = layout.offsets[-1]
        chunk = bytearray((self.files[layout.chunk] or b"")[:size].ljust(size, b"\0"))
        for row, data in rows.items():
            chunk[layout.offsets[row] : layout.offsets[row + 1]] = data
        self.put_back(layout.chunk, bytes(chunk))

    def renew_spare(self) -> None:
        """Only once all that it copies is intact."""
        if self.needs_spare and not any(map(is_spared, self.damaged)):
            self._spare = {path: data for path, data in self.files.items() if data is not None and is_spared(path)}
            self.folder.write({spare_path(self.segment.name): pack_spare(self._spare)})
