"""The segments that ingest wrote, with their tables laid end to end. They hold withdrawn and superseded scans too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.migrations import with_lengths
from archive_restore.archive.scan_records import Scan, unpack_scans
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import CONTENT, FRAGMENT
from archive_restore.results.key_index import KeyIndex
from archive_restore.results.scan_register import ScanRegister

LISTS_READ_AT_ONCE = 32  # enough to hide the wait for S3


class _Stacked(NamedTuple):
    table: np.ndarray
    batches: np.ndarray  # for each record, which segment it came from
    rows: np.ndarray  # and its row there


def _stacked(tables: list[np.ndarray], dtype: np.dtype) -> _Stacked:
    counts = np.array([len(table) for table in tables], int)
    batches = np.repeat(np.arange(len(tables), dtype=np.int32), counts)
    firsts = np.cumsum(counts) - counts
    rows = np.arange(len(batches)) - firsts[batches]
    return _Stacked(np.concatenate([np.empty(0, dtype), *tables]), batches, rows.astype(np.int32))


def _fragment_tables(store: Segments, segments: Sequence[Segment]) -> list[np.ndarray]:
    def hulls(segment: Segment, count: int) -> list[np.ndarray]:
        return store.read_rows([(segment, row) for row in range(count)], "hulls")

    tables = zip(segments, store.read(segments, "fragments"), strict=True)
    return [with_lengths(table, partial(hulls, segment, len(table))) for segment, table in tables]


def _lists_of_scans(archive: Archive) -> Iterator[tuple[str, list[Scan]]]:
    """Each batch's key and records, the oldest revision first."""
    entries = archive.under("scans")
    keys = sorted(entries, key=lambda key: entries[key].revision)
    for first in range(0, len(keys), LISTS_READ_AT_ONCE):
        some = keys[first : first + LISTS_READ_AT_ONCE]
        columns = archive.segments.read([archive.segment(key) for key in some], "scans")
        yield from zip(some, map(unpack_scans, columns), strict=True)


def read_register(archive: Archive) -> ScanRegister:
    return ScanRegister(_lists_of_scans(archive))


class ScanBatches:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self.keys = list(archive.under("scans"))
        self.segments = [archive.segment(key) for key in self.keys]
        self.revisions = np.array([archive.entries[key].revision for key in self.keys], int)
        contents = archive.segments.read(self.segments, "contents")
        fragments = _fragment_tables(archive.segments, self.segments)
        self.contents, self.content_batches, self.content_rows = _stacked(contents, CONTENT)
        self.fragments, self.fragment_batches, self.fragment_rows = _stacked(fragments, FRAGMENT)

    @cached_property
    def held(self) -> KeyIndex:
        """For each scan whose bytes are here, its place in `contents`."""
        return KeyIndex(self.contents["content"])

    @cached_property
    def _by_content(self) -> KeyIndex:
        return KeyIndex(self.fragments["content"])

    def fragments_of(self, content: int) -> np.ndarray:
        """The places in `fragments` of those that were cut from one scan."""
        return self._by_content.rows_of(content)

    def fragment_row(self, place: int) -> tuple[Segment, int]:
        return self.segments[self.fragment_batches[place]], int(self.fragment_rows[place])

    def content_row(self, content: int) -> tuple[Segment, int]:
        place = self.held.rows_of(content)[-1]
        return self.segments[self.content_batches[place]], int(self.content_rows[place])

    def read(self, content: int, column: str) -> bytes:
        """One scan's row of a column of files. It is empty if the scan's segment has no such column."""
        segment, row = self.content_row(content)
        store = self._archive.segments
        if column not in store.headers([segment])[0].columns:
            return b""
        return store.read_rows([(segment, row)], column)[0].tobytes()
