"""Operations on rows of `JOIN` in memory. `join_store` reads and writes them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from archive_restore.archive.tables import JOIN
from archive_restore.matching.constraints import pair_keys
from archive_restore.results.fragment_reader import find_ids


class LocatedPairs(NamedTuple):
    """Rows of a table of pairs, with the places of their two ends among some fragments."""

    rows: np.ndarray
    a: np.ndarray
    b: np.ndarray

    def where(self, mask: np.ndarray) -> LocatedPairs:
        return LocatedPairs(self.rows[mask], self.a[mask], self.b[mask])


def among(pairs: np.ndarray, ids: np.ndarray) -> LocatedPairs:
    """The rows with both ends among the sorted `ids`."""
    ids = np.ascontiguousarray(ids)
    a, has_a = find_ids(ids, pairs["a"])
    b, has_b = find_ids(ids, pairs["b"])
    return LocatedPairs(pairs, a, b).where(has_a & has_b)


def renumbered(pairs: np.ndarray, members: np.ndarray) -> np.ndarray:
    """A copy of the rows with both ends among the sorted `members`, naming each end by its place there."""
    inside = among(pairs, members)
    inside.rows["a"] = inside.a
    inside.rows["b"] = inside.b
    return inside.rows


def touching(joins: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Whether each row has an end among `ids`."""
    return np.isin(joins["a"], ids) | np.isin(joins["b"], ids)


def among_pairs(joins: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each row is of the same two fragments as one of the `others`."""
    ids = np.union1d(joins["a"], joins["b"])
    own = among(joins, ids)
    known = among(others, ids)
    return np.isin(pair_keys(own.a, own.b), pair_keys(known.a, known.b))


def sort_keys(joins: np.ndarray) -> np.ndarray:
    """They put the used joins first, and each kind by falling probability."""
    return -(np.where(joins["used"], 2.0, 0.0) + joins["probability"])


def surest_first(joins: np.ndarray) -> np.ndarray:
    return joins[np.argsort(sort_keys(joins), kind="stable")]


def interleaved(streams: Sequence[Iterator[np.ndarray]]) -> Iterator[np.ndarray]:
    """Makes one stream of tables, surest first throughout, from several that each are. It holds a table of each."""
    held = [np.empty(0, JOIN) for _ in streams]
    while True:
        for number, stream in enumerate(streams):
            if not len(held[number]):
                held[number] = next(filter(len, stream), held[number])
        last_keys = [sort_keys(table[-1:])[0] for table in held if len(table)]
        if not last_keys:
            return
        ends = [np.searchsorted(sort_keys(table), min(last_keys), "right") for table in held]
        due = [table[:end] for table, end in zip(held, ends, strict=True) if end]
        yield due[0] if len(due) == 1 else surest_first(np.concatenate(due))
        held = [table[end:] for table, end in zip(held, ends, strict=True)]


def carried_joins(joins: np.ndarray, ids: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """The joins among `ids`, less the used ones whose ends now lie in different `parts` of their assembly."""
    rows, a, b = among(joins, ids)
    return rows[~rows["used"] | (parts[a] == parts[b])]


def still_true(table: np.ndarray, found_in: int, placed: np.ndarray, changed_in: np.ndarray) -> np.ndarray:
    """A used join holds while its ends share an assembly. A candidate is out of date once either assembly changes."""
    rows, a, b = among(table, placed["id"])
    together = placed["assembly"][a] == placed["assembly"][b]
    unchanged_since = np.maximum(changed_in[a], changed_in[b]) <= found_in
    return rows[np.where(rows["used"], together, ~together & unchanged_since)]


def latest_of_each_pair(latest_first: Iterable[np.ndarray]) -> np.ndarray:
    """One table, surest first, with the first row that these tables have for each pair."""
    joins = np.concatenate([np.empty(0, JOIN), *latest_first])
    joins = joins[np.lexsort((joins["b"], joins["a"]))]  # it is stable
    is_first = np.ones(len(joins), bool)
    is_first[1:] = (joins["a"][1:] != joins["a"][:-1]) | (joins["b"][1:] != joins["b"][:-1])
    return surest_first(joins[is_first])


def current_joins(rounds: Sequence[Iterable[np.ndarray]], placed: np.ndarray, changed_in: np.ndarray) -> np.ndarray:
    """One table, surest first, with each pair's latest row that is still true.

    `rounds` has the tables carried over from the last result, as round 0, and then those that each round found.
    `changed_in` is the last round in which each fragment's assembly changed.
    """
    numbers = reversed(range(len(rounds)))
    return latest_of_each_pair(
        still_true(table, number, placed, changed_in) for number in numbers for table in rounds[number]
    )


def first_sides(placed: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For each of these fragments, the place of whichever side of its piece comes first."""
    reverse_sides, _ = find_ids(np.ascontiguousarray(placed["id"]), placed["reverse_side"][places])
    return np.minimum(places, reverse_sides)


def count_used(joins: np.ndarray, placed: np.ndarray) -> int:
    """A join between two-sided pieces has a row for each side, and counts once."""
    used = among(joins[joins["used"]], placed["id"])
    return len(np.unique(pair_keys(first_sides(placed, used.a), first_sides(placed, used.b))))
