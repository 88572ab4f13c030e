"""The only module that knows how joins lie in the archive.

A run stores its table in shares, each surest first and in chunks. An amendment holds every row that touches a
fragment it has moved, in place of the table's.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import JOIN
from archive_restore.results.joins import carried_joins, interleaved, touching

JOINS_PER_CHUNK = 100_000


@dataclass(frozen=True)
class StoredJoins:
    """A result's joins, not yet read. It is small enough to hand to a task."""

    store: Segments
    shares: Sequence[Entry]  # as `write_share` made them
    amendment: Segment | None = None
    with_amended_rows: bool = True  # or else the amendment only takes rows out

    def parts(self) -> Iterator[np.ndarray]:
        """About a chunk of each share at a time: the used joins first, each kind by falling probability."""
        moved_ids = np.empty(0, np.uint64)
        amended = []
        if self.amendment:
            moved_ids = self.store.read([self.amendment], "placements")[0]["id"]
            amended = self.store.read([self.amendment], "joins") if self.with_amended_rows else []
        return interleaved([*(self._chunks(share, moved_ids) for share in self.shares), iter(amended)])

    def whole(self) -> np.ndarray:
        return np.concatenate([np.empty(0, JOIN), *self.parts()])

    def by_share(self) -> list[StoredJoins]:
        """Together these hold each row once."""
        return [
            replace(self, shares=[share], with_amended_rows=number == 0) for number, share in enumerate(self.shares)
        ]

    def _chunks(self, share: Entry, moved_ids: np.ndarray) -> Iterator[np.ndarray]:
        assert share.segment is not None
        for number in range(share.metadata["rows"]):
            (chunk,) = self.store.read_rows([(share.segment, number)], "joins")
            yield chunk[~touching(chunk, moved_ids)] if len(moved_ids) else chunk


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


def write_share(store: Segments, joins: np.ndarray, used: int) -> Entry:
    """`joins` are surest first, and `used` counts the joins among them."""
    chunks = np.array_split(joins, len(joins) // JOINS_PER_CHUNK + 1)
    return Entry(store.write({"joins": chunks}), {"rows": len(chunks), "used": used})
