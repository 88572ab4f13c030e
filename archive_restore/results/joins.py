"""Operations on rows of `JOIN` in memory. `join_store` reads and writes them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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


def sort_keys(joins: np.ndarray) -> np.ndarray:
    """They put the used joins first, and each kind by falling probability."""
    return -(np.where(joins["used"], 2.0, 0.0) + joins["probability"])


def surest_first(joins: np.ndarray) -> np.ndarray:
    return joins[np.argsort(sort_keys(joins), kind="stable")]


def carried_joins(joins: np.ndarray, ids: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """The joins among `ids`, less the used ones whose ends now lie in different `parts` of their assembly."""
    rows, a, b = among(joins, ids)
    return rows[~rows["used"] | (parts[a] == parts[b])]


def _still_true(joins: LocatedPairs, found_in: int, assembly_of: np.ndarray, changed_in: np.ndarray) -> np.ndarray:
    """A used join holds while its ends share an assembly. A candidate is out of date once either assembly changes."""
    together = assembly_of[joins.a] == assembly_of[joins.b]
    unchanged_since = np.maximum(changed_in[joins.a], changed_in[joins.b]) <= found_in
    return np.where(joins.rows["used"], together, ~together & unchanged_since)


def _first_of_each_pair(joins: np.ndarray) -> np.ndarray:
    joins = joins[np.lexsort((joins["b"], joins["a"]))]  # it is stable
    is_first = np.ones(len(joins), bool)
    is_first[1:] = (joins["a"][1:] != joins["a"][:-1]) | (joins["b"][1:] != joins["b"][:-1])
    return joins[is_first]


def current_joins(rounds: Sequence[Iterable[np.ndarray]], placed: np.ndarray, changed_in: np.ndarray) -> np.ndarray:
    """One table, surest first, with each pair's latest row that is still true.

    `rounds` has the tables carried over from the last result, as round 0, and then those that each round found.
    `changed_in` is the last round in which each fragment's assembly changed.
    """
    ids = np.ascontiguousarray(placed["id"])
    latest_first = [np.empty(0, JOIN)]
    for number in reversed(range(len(rounds))):
        for table in rounds[number]:
            joins = among(table, ids)
            latest_first.append(joins.rows[_still_true(joins, number, placed["assembly"], changed_in)])
    return surest_first(_first_of_each_pair(np.concatenate(latest_first)))


def count_used(joins: np.ndarray, placed: np.ndarray) -> int:
    """A join between two-sided pieces has a row for each side, and counts once."""
    ids = np.ascontiguousarray(placed["id"])
    used = among(joins[joins["used"]], ids)

    def first_side(places: np.ndarray) -> np.ndarray:
        reverse_sides, _ = find_ids(ids, placed["reverse_side"][places])
        return np.minimum(places, reverse_sides)

    return len(np.unique(pair_keys(first_side(used.a), first_side(used.b))))
