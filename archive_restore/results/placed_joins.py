"""The joins between placed fragments, what people have ruled on them, and which are still in doubt."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from archive_restore.archive.verdict_log import Pair, Verdict
from archive_restore.matching.constraints import pair_keys
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.placed_fragments import PlacedFragments
from archive_restore.results.questions import rank_questions
from archive_restore.settings import Recommender

RIGHT = 1
WRONG = -1
UNCHECKED = 0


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


class PlacedVerdicts:
    """The verdicts in force, set against the joins."""

    def __init__(self, standing: Mapping[Pair, Verdict], fragments: PlacedFragments, joins: PlacedJoins) -> None:
        self._standing = standing
        self._fragments = fragments
        self._joins = joins

    def __len__(self) -> int:
        """With those that lie idle, since one of their pieces is not placed."""
        return len(self._standing)

    @cached_property
    def by_pair(self) -> dict[int, Verdict]:
        """Those on placed pieces, by `piece_pairs`."""
        ids = np.array(list(self._standing), np.uint64).reshape(-1, 2)
        a, has_a = find_ids(self._fragments.ids, ids[:, 0])
        b, has_b = find_ids(self._fragments.ids, ids[:, 1])
        placed = np.flatnonzero(has_a & has_b)
        pairs = piece_pairs(self._fragments, a[placed], b[placed])
        verdicts = list(self._standing.values())
        return {pair: verdicts[row] for pair, row in zip(pairs.tolist(), placed.tolist(), strict=True)}

    def between(self, a: int, b: int) -> Verdict | None:
        return self.by_pair.get(int(piece_pairs(self._fragments, np.array(a), np.array(b))))

    @cached_property
    def answers(self) -> np.ndarray:
        """For each join."""
        return self.answers_on(self._join_pairs)

    def answers_on(self, pairs: np.ndarray) -> np.ndarray:
        """For each of these `piece_pairs`: `RIGHT`, `WRONG` or `UNCHECKED`."""
        answers = np.full(len(pairs), UNCHECKED)
        for word, answer in (("right", RIGHT), ("wrong", WRONG)):
            ruled = [pair for pair, verdict in self.by_pair.items() if verdict.verdict == word]
            answers[np.isin(pairs, ruled)] = answer
        return answers

    def unmet(self) -> list[Verdict]:
        """Those that the result goes against."""
        are_joined = np.isin(np.array(list(self.by_pair), int), self.joined_pairs)
        verdicts = zip(self.by_pair.values(), are_joined, strict=True)
        return [verdict for verdict, is_joined in verdicts if is_joined != (verdict.verdict == "right")]

    @property
    def joined_pairs(self) -> np.ndarray:
        """The `piece_pairs` of the joins used."""
        return self._join_pairs[self._joins.rows["used"]]

    @cached_property
    def _join_pairs(self) -> np.ndarray:
        return piece_pairs(self._fragments, self._joins.a, self._joins.b)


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
