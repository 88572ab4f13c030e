"""Which of the joins in use a loop confirms, and how many of them all are expected to be false.

Joins are between pieces here: the rows for the two sides of a pair are one join. One that is not confirmed is a bridge.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from archive_restore.clustering.labelling import component_labels, first_members, without_gaps
from archive_restore.clustering.loops import in_cuts, lightest_forest, on_loops
from archive_restore.matching.constraints import pair_keys
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.joins import LocatedPairs, among, first_sides

MOST_DOUBT_ALONE = 0.1  # of a decision that makes its own loop. Most of those that were found false had more
TELLING_PAIRS = 4  # a decision that brings so many pairs together at once has made several loops, and confirms itself
LOOP_DOUBT_SHARE = 1 / 3  # joins on loops were measured to be false so much less often than their probabilities say

# What holds a fragment, apart from bridges. A core is a part that loops hold together, or else a single piece.
HOLD = np.dtype(
    [
        ("core", "u8"),  # the id of its core's first fragment
        ("on_loop", "?"),
        ("joins", "i4"),  # of those that span its core, the ones that are counted at this fragment
        ("expected_false", "f4"),  # among those
    ]
)


class Confirmation(NamedTuple):
    holds: np.ndarray  # of `HOLD`, by fragment
    bridges: np.ndarray  # of `JOIN`: the rows in use that no loop confirms


class PieceJoins(NamedTuple):
    """Each pair of pieces once. A piece goes by the place of its first side."""

    a: np.ndarray
    b: np.ndarray
    doubts: np.ndarray  # the chance that the join is false; 0 for a locked one
    of_row: np.ndarray  # the join that each of the rows shows


class FalseJoins(NamedTuple):
    """Among the joins that hold the assemblies together: one fewer than each has pieces."""

    expected: float
    among: int

    @property
    def share(self) -> float:
        return max(self.expected, 0) / self.among if self.among else 0.0


def piece_joins(used: LocatedPairs, placed: np.ndarray) -> PieceJoins:
    a = first_sides(placed, used.a)
    b = first_sides(placed, used.b)
    _, firsts, of_row = np.unique(pair_keys(a, b), return_index=True, return_inverse=True)
    doubts = np.ones(len(firsts))
    np.minimum.at(doubts, of_row, np.where(used.rows["locked"], 0, 1 - used.rows["probability"].astype(float)))
    return PieceJoins(a[firsts], b[firsts], doubts, of_row)


def _are_confirmed(pieces: PieceJoins, count: int) -> np.ndarray:
    """A piece laid against two others makes a loop too, but by one decision, whose joins all have its probability.

    Such a loop confirms nothing if the decision was doubtful, unless another decision has borne it out.
    """
    assemblies = component_labels(count, pieces.a, pieces.b)[pieces.a]
    decisions = without_gaps(without_gaps(pieces.doubts) * count + assemblies)
    is_telling = (pieces.doubts <= MOST_DOUBT_ALONE) | (np.bincount(decisions)[decisions] >= TELLING_PAIRS)
    confirmed = is_telling | ~in_cuts(count, pieces.a, pieces.b, decisions)
    confirmed[confirmed] = on_loops(count, pieces.a[confirmed], pieces.b[confirmed])
    return confirmed


def confirm(joins: np.ndarray, placed: np.ndarray) -> Confirmation:
    """`placed` are some whole assemblies with their other sides, in order of id."""
    count = len(placed)
    used = among(joins[joins["used"]], placed["id"])
    pieces = piece_joins(used, placed)
    confirmed = _are_confirmed(pieces, count)
    a = pieces.a[confirmed]
    b = pieces.b[confirmed]
    doubts = LOOP_DOUBT_SHARE * pieces.doubts[confirmed]
    spanning = lightest_forest(count, a, b, doubts)

    piece_of = first_sides(placed, np.arange(count))
    holds = np.zeros(count, HOLD)
    holds["core"] = placed["id"][first_members(component_labels(count, a, b)[piece_of])]
    holds["on_loop"] = np.isin(piece_of, np.concatenate([a, b]))
    holds["joins"] = np.bincount(a[spanning], minlength=count)
    holds["expected_false"] = np.bincount(a[spanning], doubts[spanning], count)
    return Confirmation(holds, used.rows[~confirmed[pieces.of_row]])


def count_false(confirmation: Confirmation, placed: np.ndarray) -> FalseJoins:
    """A bridge that is no longer in use does not count."""
    holds, bridges = confirmation
    pieces = piece_joins(among(bridges[bridges["used"]], placed["id"]), placed)
    cores, _ = find_ids(placed["id"], holds["core"])
    _, distinct = np.unique(pair_keys(cores[pieces.a], cores[pieces.b]), return_index=True)
    doubts = pieces.doubts[distinct]
    doubts = doubts[lightest_forest(len(placed), cores[pieces.a[distinct]], cores[pieces.b[distinct]], doubts)]
    expected = holds["expected_false"].sum(dtype=float) + doubts.sum()
    return FalseJoins(float(expected), int(holds["joins"].sum()) + len(doubts))


def stated_false_share(metadata: dict[str, Any]) -> float | None:
    """From a result's metadata. None before the first run, and for the result of a release that made no estimate."""
    stored = metadata.get("false_joins")
    return round(FalseJoins(**stored).share, 4) if stored else None
