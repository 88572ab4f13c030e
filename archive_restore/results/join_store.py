"""The only module that knows how joins lie in the archive.

A run stores its table in shares, each surest first and in chunks. An amendment holds every row that touches a
fragment it has moved, in place of the table's.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import JOIN
from archive_restore.results.joins import carried_joins, interleaved, surest_first, touching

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
        return interleaved(self._streams())

    def used(self) -> np.ndarray:
        return self.leading(candidates=0)

    def leading(self, candidates: int) -> np.ndarray:
        """The used joins, and so many of the likeliest others. The rest are not read."""
        parts = [np.empty(0, JOIN)]
        room = candidates
        for part in self.parts():
            used = int(part["used"].sum())
            parts.append(part[: used + room])
            room -= len(part) - used
            if room < 0:
                break
        return np.concatenate(parts)

    def touching(self, ids: np.ndarray) -> np.ndarray:
        """The rows with an end among `ids`, surest first. It reads the whole table, a chunk at a time."""
        found = (chunk[touching(chunk, ids)] for chunk in chain(*self._streams()))
        return surest_first(np.concatenate([np.empty(0, JOIN), *found]))

    def by_share(self) -> list[StoredJoins]:
        """Together these hold each row once."""
        return [
            replace(self, shares=[share], with_amended_rows=number == 0) for number, share in enumerate(self.shares)
        ]

    def _streams(self) -> list[Iterator[np.ndarray]]:
        moved_ids = np.empty(0, np.uint64)
        amended = []
        if self.amendment:
            moved_ids = self.store.read([self.amendment], "placements")[0]["id"]
            amended = self.store.read([self.amendment], "joins") if self.with_amended_rows else []
        return [*(self._chunks(share, moved_ids) for share in self.shares), iter(amended)]

    def _chunks(self, share: Entry, moved_ids: np.ndarray) -> Iterator[np.ndarray]:
        assert share.segment is not None
        for number in range(share.metadata["rows"]):
            (chunk,) = self.store.read_rows([(share.segment, number)], "joins")
            yield chunk[~touching(chunk, moved_ids)] if len(moved_ids) else chunk


class JoinsOnDemand:
    """The rows of a stored table that touch the fragments asked about so far."""

    def __init__(self, stored: StoredJoins, expected_ids: np.ndarray) -> None:
        """The rows of `expected_ids` are picked up with the first that are asked for, which saves readings."""
        self._stored = stored
        self._expected_ids = expected_ids
        self._read_ids = np.empty(0, np.uint64)
        self._rows = np.empty(0, JOIN)

    def touching(self, ids: np.ndarray) -> np.ndarray:
        if not np.isin(ids, self._read_ids).all():
            self._read_ids = np.unique(np.concatenate([self._read_ids, self._expected_ids, ids]))
            self._rows = self._stored.touching(self._read_ids)
        return self._rows[touching(self._rows, ids)]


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
