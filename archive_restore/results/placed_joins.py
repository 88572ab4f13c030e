"""The joins between placed fragments, and which are still in doubt."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from archive_restore.matching.constraints import pair_keys
from archive_restore.results.placed_fragments import PlacedFragments
from archive_restore.results.questions import rank_questions
from archive_restore.settings import Recommender

# What people have said of a join. One with an answer under 0 is not to be relied on.
RIGHT = 1
UNCHECKED = 0
WRONG = -1
NEVER = -2
DISPUTED = -3
ANSWER_WORDS = {RIGHT: "right", UNCHECKED: "", WRONG: "wrong", NEVER: "never", DISPUTED: "disputed"}


class PlacedJoins(NamedTuple):
    """The used joins first, then the candidates; each kind by falling probability."""

    rows: np.ndarray  # of `JOIN`
    a: np.ndarray  # the members at their ends
    b: np.ndarray

    def holding(self, members: np.ndarray) -> np.ndarray:
        """The rows that hold an assembly of these members together."""
        return np.flatnonzero(np.isin(self.a, members) & self.rows["used"])


def piece_pairs(fragments: PlacedFragments, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """One number for each pair of pieces, whichever of their sides are given."""
    reverse_sides = fragments.reverse_sides
    return pair_keys(np.minimum(a, reverse_sides[a]), np.minimum(b, reverse_sides[b]))


class Doubts:
    """What is worth a person's look, given the probabilities and the verdicts so far."""

    def __init__(self, fragments: PlacedFragments, joins: PlacedJoins, answers: np.ndarray) -> None:
        self._fragments = fragments
        self._joins = joins
        self._answers = answers

    def questions(self, recommender: Recommender) -> np.ndarray:
        """Rows of the joins, the best first, each pair of pieces once."""
        fragments = self._fragments
        joins = self._joins
        _, assembly_of = np.unique(fragments.placed["assembly"], return_inverse=True)
        rows = rank_questions(recommender, joins.rows, joins.a, joins.b, assembly_of, self._answers)
        if (fragments.reverse_sides == np.arange(len(fragments))).all():
            return rows
        _, firsts = np.unique(piece_pairs(fragments, joins.a[rows], joins.b[rows]), return_index=True)
        return rows[np.sort(firsts)]

    @cached_property
    def weakest_joins(self) -> np.ndarray:
        """For each member, the lowest probability among its piece's joins; infinite if it has none."""
        joins = self._joins
        used = joins.rows["used"]
        probabilities = np.where(self._answers == RIGHT, 1, joins.rows["probability"].astype(float))
        weakest = np.full(len(self._fragments), np.inf)
        for ends in (joins.a, joins.b):
            np.minimum.at(weakest, ends[used], probabilities[used])
        return np.minimum(weakest, weakest[self._fragments.reverse_sides])
