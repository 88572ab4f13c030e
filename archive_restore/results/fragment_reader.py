"""Reads the rows of fragments from their segments. It is small enough to hand to a task."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import unpack_mask
from archive_restore.geometry.perspective import Straightening, projected, straightened
from archive_restore.results.fragment_pixels import cut_fragments


@dataclass(frozen=True)
class FragmentReader:
    """A fragment's number is its place among the `ids`."""

    store: Segments
    segments: Sequence[Segment]
    ids: np.ndarray  # sorted
    batches: np.ndarray  # each fragment's segment
    rows: np.ndarray
    straightenings: Mapping[int, Straightening] = field(default_factory=dict)  # by id, for photographed fragments

    def locate(self, numbers: np.ndarray) -> list[tuple[Segment, int]]:
        places = zip(self.batches[numbers].tolist(), self.rows[numbers].tolist(), strict=True)
        return [(self.segments[batch], row) for batch, row in places]

    def read(self, column: str, numbers: np.ndarray) -> list[np.ndarray]:
        return self.store.read_rows(self.locate(numbers), column)

    def hulls(self, numbers: np.ndarray) -> list[np.ndarray]:
        """Straightened, like the `masks` and the `pixels`. These three need a reader over the scans' own segments."""
        hulls = zip(self.read("hulls", numbers), self._straightenings_of(numbers), strict=True)
        return [projected(straightening.matrix, hull) if straightening else hull for hull, straightening in hulls]

    def masks(self, numbers: np.ndarray) -> Iterator[np.ndarray]:
        masks = map(unpack_mask, self.read("masks", numbers))
        return map(straightened, masks, self._straightenings_of(numbers))

    def pixels(self, numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """RGBA, each with its place in `numbers`, in whatever order decodes each scan only once."""
        straightenings = self._straightenings_of(numbers)
        for place, rgba in cut_fragments(self.store, self.locate(numbers)):
            yield place, straightened(rgba, straightenings[place])

    def _straightenings_of(self, numbers: np.ndarray) -> list[Straightening | None]:
        return [self.straightenings.get(fragment) for fragment in self.ids[numbers].tolist()]

    def part(self, numbers: np.ndarray) -> FragmentReader:
        """For these fragments alone, numbered afresh, with only the segments that hold them."""
        held_in, batches = np.unique(self.batches[numbers], return_inverse=True)
        segments = [self.segments[batch] for batch in held_in.tolist()]
        ids = self.ids[numbers]
        own = {fragment: self.straightenings[fragment] for fragment in ids.tolist() if fragment in self.straightenings}
        return FragmentReader(self.store, segments, ids, batches, self.rows[numbers], own)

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
