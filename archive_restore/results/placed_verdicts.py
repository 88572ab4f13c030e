"""The verdicts in force, set against a result: the state of each, and the answer on each join."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from archive_restore.archive.verdict_log import Verdict
from archive_restore.clustering.labelling import members_of
from archive_restore.matching.constraints import has_pose
from archive_restore.results.pair_poses import PairPoses
from archive_restore.results.placed_joins import DISPUTED, NEVER, RIGHT, UNCHECKED, WRONG, PlacedJoins
from archive_restore.results.verdicts_in_force import VerdictsInForce

VerdictState = Literal["holds", "not met", "needs placing", "disputed"]
UNMET: tuple[VerdictState, ...] = ("not met", "needs placing")
_ANSWER_BY_WORD = {"right": RIGHT, "wrong": WRONG, "never": NEVER}


class PlacedVerdict(NamedTuple):
    verdict: Verdict
    state: VerdictState
    a: int  # the members that it was given on
    b: int


def _state(is_disputed: bool, is_met: bool, wants_a_pose: bool) -> VerdictState:
    if is_disputed:
        return "disputed"
    if is_met:
        return "holds"
    return "needs placing" if wants_a_pose else "not met"


class PlacedVerdicts:
    def __init__(self, standing: Sequence[Verdict], poses: PairPoses, joins: PlacedJoins) -> None:
        self._count = len(standing)
        self._in_force = VerdictsInForce(standing, poses)
        self._poses = poses
        self._joins = joins

    def __len__(self) -> int:
        """With those that lie idle, since one of their pieces is not placed."""
        return self._count

    @cached_property
    def placed(self) -> list[PlacedVerdict]:
        """Those on placed pieces, oldest first."""
        in_force = self._in_force
        stated = in_force.stated
        made = self._rows_ruled_on(self._joins)
        made = made[self._joins.rows["used"][made]]
        are_met = self._poses.are_met(stated, self._poses.piece_pairs(self._joins.a[made], self._joins.b[made]))
        states = map(_state, in_force.disputed, are_met, stated["right"] & ~has_pose(stated))
        return list(map(PlacedVerdict, in_force.verdicts, states, stated["a"].tolist(), stated["b"].tolist()))

    def in_state(self, *states: VerdictState) -> list[PlacedVerdict]:
        return [placed for placed in self.placed if placed.state in states]

    def between(self, a: int, b: int) -> list[PlacedVerdict]:
        """Those on this pair of pieces, in any pose."""
        (pair,) = self._poses.piece_pairs(np.array([a]), np.array([b])).tolist()
        return [self.placed[number] for number in self._numbers_by_pair.get(pair, ())]

    def on_piece(self, member: int) -> list[PlacedVerdict]:
        sides = {member, *self._poses.reverse_sides(np.array([member])).tolist()}
        return [placed for placed in self.placed if sides & {placed.a, placed.b}]

    @cached_property
    def answers(self) -> np.ndarray:
        """For each join of the result."""
        return self.answers_on(self._joins)

    def answers_on(self, joins: PlacedJoins) -> np.ndarray:
        """For each row, what has been said of its pair in its pose: one of `ANSWER_WORDS`."""
        in_force = self._in_force
        ruled_on = self._rows_ruled_on(joins)
        pairs = self._poses.piece_pairs(joins.a[ruled_on], joins.b[ruled_on])
        couples = [
            (row, number)
            for row, pair in zip(ruled_on.tolist(), pairs.tolist(), strict=True)
            for number in self._numbers_by_pair.get(pair, ())
        ]
        rows, numbers = np.array(couples, int).reshape(-1, 2).T

        stated = in_force.stated[numbers]
        shown = self._poses.as_shown(joins.rows[rows], joins.a[rows], joins.b[rows])
        applies = ~has_pose(stated) | self._poses.are_same(stated, shown)
        given = np.array([_ANSWER_BY_WORD[verdict.verdict] for verdict in in_force.verdicts], int)
        said = np.where(in_force.disputed, DISPUTED, given)[numbers]

        answers = np.full(len(joins.rows), UNCHECKED)
        for answer in (RIGHT, WRONG, NEVER, DISPUTED):  # the later outweigh the earlier
            answers[rows[applies & (said == answer)]] = answer
        return answers

    def _rows_ruled_on(self, joins: PlacedJoins) -> np.ndarray:
        """Those between two pieces that each have a verdict."""
        ends = np.concatenate([self._in_force.stated["a"], self._in_force.stated["b"]])
        has_verdict = np.zeros(len(self._poses.ids), bool)
        has_verdict[ends] = True
        has_verdict[self._poses.reverse_sides(ends)] = True
        return np.flatnonzero(has_verdict[joins.a] & has_verdict[joins.b])

    @cached_property
    def _numbers_by_pair(self) -> dict[int, list[int]]:
        pairs = self._in_force.pairs
        return {int(pairs[numbers[0]]): numbers.tolist() for numbers in members_of(pairs)}
