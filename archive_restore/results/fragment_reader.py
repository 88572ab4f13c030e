"""Reads the rows of fragments from their segments. It is small enough to hand to a task."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from archive_restore.archive.segments import Segment, Segments


@dataclass(frozen=True)
class FragmentReader:
    """A fragment's number is its place among the `ids`."""

    store: Segments
    segments: Sequence[Segment]
    ids: np.ndarray  # sorted
    batches: np.ndarray  # each fragment's segment
    rows: np.ndarray

    def locate(self, numbers: np.ndarray) -> list[tuple[Segment, int]]:
        places = zip(self.batches[numbers].tolist(), self.rows[numbers].tolist(), strict=True)
        return [(self.segments[batch], row) for batch, row in places]

    def read(self, column: str, numbers: np.ndarray) -> list[np.ndarray]:
        return self.store.read_rows(self.locate(numbers), column)

    def part(self, numbers: np.ndarray) -> FragmentReader:
        """For these fragments alone, numbered afresh, with only the segments that hold them."""
        held_in, batches = np.unique(self.batches[numbers], return_inverse=True)
        segments = [self.segments[batch] for batch in held_in.tolist()]
        return FragmentReader(self.store, segments, self.ids[numbers], batches, self.rows[numbers])

    def column(self, name: str) -> np.ndarray:
        """A small column that has one value a row, for every fragment."""
        parts = self.store.read(self.segments, name) or [np.empty(0, int)]
        firsts = np.cumsum([0, *map(len, parts)])
        return np.concatenate(parts)[firsts[self.batches] + self.rows]


def find_ids(ids: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place of each wanted id among the sorted `ids`, and whether it is there at all."""
    ids = np.ascontiguousarray(ids)  # a field of a table is slow to search
    wanted = np.ascontiguousarray(wanted)
    places = np.minimum(np.searchsorted(ids, wanted), len(ids) - 1)
    return places, ids[places] == wanted if len(ids) else np.zeros(len(wanted), bool)
