"""What an archive holds: its scans, and where each fragment's pixels lie. Ids and counts only."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import FRAGMENT, Scan, unpack_scans


@dataclass(frozen=True)
class Shelf:
    """Finds a fragment's row of a ragged column by its number: its place among the live ids."""

    store: Segments
    segments: Sequence[Segment]
    ids: np.ndarray  # sorted
    batches: np.ndarray  # each fragment's segment
    rows: np.ndarray

    def read(self, column: str, numbers: np.ndarray) -> list[np.ndarray]:
        places = zip(self.batches[numbers].tolist(), self.rows[numbers].tolist(), strict=True)
        return self.store.read_rows([(self.segments[batch], row) for batch, row in places], column)

    def column(self, name: str) -> np.ndarray:
        """A small column that has one value a row, for every live fragment."""
        parts = self.store.read(self.segments, name) or [np.empty(0, int)]
        return np.concatenate(parts)[np.cumsum([0, *map(len, parts)])[self.batches] + self.rows]


def find_ids(ids: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place of each wanted id among the sorted `ids`, and whether it is there at all."""
    places = np.minimum(np.searchsorted(ids, wanted), len(ids) - 1)
    return places, ids[places] == wanted if len(ids) else np.zeros(len(wanted), bool)


class Inventory:
    def __init__(self, archive: Archive) -> None:
        self.archive, self.keys = archive, list(archive.under("scans"))
        self.orders = np.array([archive.entries[key].order for key in self.keys], int)
        segments = [archive.segment(key) for key in self.keys]
        self.scans: dict[str, Scan] = {}
        self.batch_of: dict[str, int] = {}
        for batch, column in enumerate(archive.segments.read(segments, "scans")):
            for scan in unpack_scans(column):
                self.scans[scan.url], self.batch_of[scan.url] = scan, batch
        tables = archive.segments.read(segments, "fragments")
        self.stored = np.concatenate([np.empty(0, FRAGMENT), *tables])  # replaced and withdrawn ones too
        counts = np.array([len(table) for table in tables], int)
        self.stored_batches = np.repeat(np.arange(len(tables)), counts)
        self.stored_rows = np.arange(len(self.stored)) - (np.cumsum(counts) - counts)[self.stored_batches]

    @cached_property
    def usable(self) -> list[Scan]:
        return [scan for scan in self.scans.values() if not scan.reason and not scan.withdrawn]

    @cached_property
    def live(self) -> np.ndarray:
        """For each live fragment, in order of id, its first place in `stored`."""
        contents = np.array([scan.content for scan in self.usable], np.uint64)
        ids, first = np.unique(self.stored["id"], return_index=True)
        return first[np.isin(ids, self.stored["id"][np.isin(self.stored["content"], contents)])]

    @property
    def ids(self) -> np.ndarray:
        return self.stored["id"][self.live]

    def shelf(self, keys: Sequence[str] | None = None) -> Shelf:
        """Over the scans' own segments, or over `keys`, which name a segment made from each."""
        segments = [self.archive.segment(key) for key in (self.keys if keys is None else keys)]
        return Shelf(self.archive.segments, segments, self.ids, self.stored_batches[self.live], self.stored_rows[self.live])
