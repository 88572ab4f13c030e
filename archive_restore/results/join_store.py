"""The only module that knows how joins lie in the archive.

A run stores one table, surest first, in chunks. An amendment holds every row that touches a fragment it has moved,
in place of the table's. The driver of a run never holds the table whole: `merge_joins` is a task.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment, Segments
from archive_restore.results.joins import carried_joins, count_used, current_joins, sort_keys, surest_first, touching

JOINS_PER_CHUNK = 100_000
SEGMENTS_PER_READ = 64


@dataclass(frozen=True)
class StoredJoins:
    """A result's joins, not yet read. It is small enough to hand to a task."""

    store: Segments
    entry: Entry  # as `merge_joins` made it
    amendment: Segment | None = None

    def parts(self) -> Iterator[np.ndarray]:
        """A chunk at a time: the used joins first, each kind by falling probability."""
        if self.amendment is None:
            yield from self._chunks()
            return
        (amended,) = self.store.read([self.amendment], "joins")
        (moved,) = self.store.read([self.amendment], "placements")
        for number, chunk in enumerate(self._chunks(), 1):
            last_key = np.inf if number == self._chunk_count else sort_keys(chunk[-1:])[0]
            belong_here = sort_keys(amended) <= last_key
            yield surest_first(np.concatenate([chunk[~touching(chunk, moved["id"])], amended[belong_here]]))
            amended = amended[~belong_here]

    def whole(self) -> np.ndarray:
        return np.concatenate(list(self.parts()))

    @property
    def _chunk_count(self) -> int:
        return self.entry.metadata["rows"]

    def _chunks(self) -> Iterator[np.ndarray]:
        assert self.entry.segment is not None
        for number in range(self._chunk_count):
            (chunk,) = self.store.read_rows([(self.entry.segment, number)], "joins")
            yield chunk


class CarriedJoins(NamedTuple):
    """What a run keeps of the last result's joins."""

    stored: StoredJoins
    ids: np.ndarray  # of the fragments that carry over
    parts: np.ndarray  # for each of those, a label for what it still holds together with

    def tables(self) -> Iterator[np.ndarray]:
        return (carried_joins(chunk, self.ids, self.parts) for chunk in self.stored.parts())


def write_solved(store: Segments, placed: np.ndarray, joins: np.ndarray) -> Segment:
    """Stores the placements of some fragments with their joins: a partition's, or an amendment's."""
    return store.write({"placements": placed, "joins": joins})


def _found_joins(store: Segments, segments: Sequence[Segment]) -> Iterator[np.ndarray]:
    """A few partitions' at a time, so that the candidates which are out of date are never held together."""
    for first in range(0, len(segments), SEGMENTS_PER_READ):
        yield from store.read(segments[first : first + SEGMENTS_PER_READ], "joins")


def merge_joins(
    store: Segments,
    carried: CarriedJoins | None,
    rounds: Sequence[Sequence[Segment]],
    placed: np.ndarray,
    changed_in: np.ndarray,
) -> Entry:
    """Stores a run's table of joins. `rounds` has what `write_solved` stored for each partition of each round."""
    carried_tables = carried.tables() if carried else ()
    found_tables = [_found_joins(store, segments) for segments in rounds]
    joins = current_joins([carried_tables, *found_tables], placed, changed_in)
    chunks = np.array_split(joins, len(joins) // JOINS_PER_CHUNK + 1)
    return Entry(store.write({"joins": chunks}), {"rows": len(chunks), "used": count_used(joins, placed)})
