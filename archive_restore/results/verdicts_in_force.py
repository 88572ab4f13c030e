"""The verdicts in force on placed fragments: where reviewers disagree, and what the assemblers must obey."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from archive_restore.archive.verdict_log import Verdict, VerdictLog
from archive_restore.clustering.labelling import members_of
from archive_restore.matching.constraints import CONSTRAINT, has_pose
from archive_restore.results.inventory import Inventory
from archive_restore.results.joins import LocatedPairs, among
from archive_restore.results.pair_poses import PairPoses

_CONSTRAINT_BY_ID = np.dtype([("a", "u8"), ("b", "u8"), *CONSTRAINT.descr[2:], ("number", "i8")])
_WHOLE_ROW = np.dtype((np.void, CONSTRAINT.itemsize))


def _locate(verdicts: Iterable[Verdict], ids: np.ndarray) -> LocatedPairs:
    rows = []
    for number, verdict in enumerate(verdicts):
        a, b = verdict.faces or (verdict.a, verdict.b)
        rotation, translation = np.array(verdict.pose or [np.nan] * 4).view(complex)
        rows.append((a, b, verdict.verdict == "right", rotation, translation, number))
    return among(np.array(rows, _CONSTRAINT_BY_ID), ids)


def _as_constraints(located: LocatedPairs) -> np.ndarray:
    constraints = located.rows[list(CONSTRAINT.names or ())].astype(CONSTRAINT)
    constraints["a"] = located.a
    constraints["b"] = located.b
    return constraints


def stated_by(verdicts: Iterable[Verdict], ids: np.ndarray) -> np.ndarray:
    """Of `CONSTRAINT`, by places among the sorted `ids`: what each verdict on two of those says, as it was given."""
    return _as_constraints(_locate(verdicts, ids))


def contradict(some: np.ndarray, others: np.ndarray, poses: PairPoses) -> np.ndarray:
    """Row by row, whether two constraints on one pair of pieces cannot both be obeyed."""
    same_pose = poses.are_same(some, others)
    two_locks = some["right"] & others["right"] & has_pose(some) & has_pose(others)
    opposed = some["right"] != others["right"]
    bans_any_pose = ~np.where(some["right"], has_pose(others), has_pose(some))
    return (two_locks & ~same_pose) | (opposed & (same_pose | bans_any_pose))


def distinct_constraints(*tables: np.ndarray) -> np.ndarray:
    """Each row once, in an order that depends on nothing but the rows."""
    return np.unique(np.concatenate(tables).view(_WHOLE_ROW)).view(CONSTRAINT)


def constraints_not_in(constraints: np.ndarray, others: np.ndarray) -> np.ndarray:
    return constraints[~np.isin(constraints.view(_WHOLE_ROW), others.view(_WHOLE_ROW))]


class VerdictsInForce:
    """`verdicts`, `stated`, `pairs` and `disputed` have a row for each verdict on two placed pieces, oldest first."""

    def __init__(self, standing: Sequence[Verdict], poses: PairPoses) -> None:
        located = _locate(standing, poses.ids)
        self.poses = poses
        self.verdicts = [standing[number] for number in located.rows["number"].tolist()]
        self.stated = poses.at_true_scale(_as_constraints(located))
        self.pairs = poses.piece_pairs(located.a, located.b)

    @cached_property
    def disputed(self) -> np.ndarray:
        couples = [couple for rows in members_of(self.pairs) for couple in combinations(rows.tolist(), 2)]
        earlier, later = np.array(couples, int).reshape(-1, 2).T
        clash = contradict(self.stated[earlier], self.stated[later], self.poses)
        return np.isin(np.arange(len(self.stated)), [earlier[clash], later[clash]])

    @cached_property
    def binding(self) -> np.ndarray:
        """Of `CONSTRAINT`, for the sides on which they were given: every ban, and one `right` for each pair.

        In a dispute only the ban binds, since a wrong join is worse than a missing one. Of reviewers who agree, the
        first to give a pose has it kept.
        """
        rights = np.flatnonzero(self.stated["right"] & ~self.disputed)
        posed_first = rights[np.argsort(~has_pose(self.stated[rights]), kind="stable")]
        _, firsts = np.unique(self.pairs[posed_first], return_index=True)
        return distinct_constraints(self.stated[posed_first[firsts]], self.stated[~self.stated["right"]])

    @property
    def constraints(self) -> np.ndarray:
        """As the assemblers take them."""
        return with_other_sides(self.binding, self.poses)


def verdicts_on(inventory: Inventory, placed: np.ndarray, log: VerdictLog) -> VerdictsInForce:
    return VerdictsInForce(log.standing(), PairPoses(inventory, placed))


def with_other_sides(binding: np.ndarray, poses: PairPoses) -> np.ndarray:
    """A lock is left on the side that the reviewer saw, where it is exact. The assemblers make its back follow."""
    is_lock = binding["right"] & has_pose(binding)
    return np.concatenate([binding, poses.on_other_sides(binding[~is_lock])])
