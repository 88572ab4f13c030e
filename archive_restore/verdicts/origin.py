"""The origin: the run's result from which verdicts are worked out, and which of them call for solving it again.

The amended result depends on the origin and the verdicts in force, and on nothing else. So an undo is exact.
"""

from __future__ import annotations

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.verdict_log import Verdict, VerdictLog
from archive_restore.results.earlier_results import stored_results
from archive_restore.results.inventory import Inventory
from archive_restore.results.join_store import JoinsOnDemand
from archive_restore.results.joins import among
from archive_restore.results.pair_poses import PairPoses
from archive_restore.results.stored_result import (
    ResultKeys,
    amended_placements,
    batches_folded,
    last_joins,
    last_metadata,
    last_placements,
)
from archive_restore.results.verdicts_in_force import VerdictsInForce, constraints_not_in, distinct_constraints


def choose_origin(archive: Archive, log: VerdictLog) -> ResultKeys:
    """The latest result that no verdict has shaped which was lifted since, unless all the results had that verdict."""
    oldest, *later = stored_results(archive)

    def shaping(keys: ResultKeys) -> set[Verdict]:
        return set(log.standing(batches_folded(archive, keys)))

    allowed = set(log.standing()) | shaping(oldest) if later else set()
    return next((keys for keys in reversed(later) if shaping(keys) <= allowed), oldest)


def joined_pairs(joins: np.ndarray, poses: PairPoses) -> np.ndarray:
    """The `piece_pairs` of those that are used."""
    used = among(joins[joins["used"]], poses.ids)
    return poses.piece_pairs(used.a, used.b)


def outstanding(given: np.ndarray, lifted: np.ndarray, near: np.ndarray, poses: PairPoses) -> np.ndarray:
    """The constraints that call for solving again: one that the result goes against, a lifted ban, and a lifted
    `right` that had made its join. `near` has at least the joins of their pairs."""
    is_met = poses.are_met(given, joined_pairs(near, poses), exactly=True)
    was_locked = np.isin(poses.piece_pairs(lifted["a"], lifted["b"]), joined_pairs(near[near["locked"]], poses))
    had_effect = ~lifted["right"] | was_locked
    return distinct_constraints(given[~is_met], lifted[had_effect])


def _in_ruled_assemblies(placed: np.ndarray, log: VerdictLog) -> np.ndarray:
    """The ids, on both sides, in every assembly that a verdict has ever named a piece of."""
    named = np.array([end for verdict in log.history() for end in (verdict.a, verdict.b)], np.uint64)
    assemblies = placed["assembly"][np.isin(placed["id"], named)]
    members = placed[np.isin(placed["assembly"], assemblies)]
    return np.union1d(members["id"], members["reverse_side"])


class Origin:
    """Its constraints are those of `VerdictsInForce.binding`, by places in its placements."""

    def __init__(self, inventory: Inventory, log: VerdictLog) -> None:
        archive = inventory.archive
        self.keys = choose_origin(archive, log)
        self.metadata = last_metadata(archive, self.keys.unamended())
        self.placed = last_placements(archive, self.keys.unamended())
        self.poses = PairPoses(inventory, self.placed)
        expected_ids = np.concatenate([_in_ruled_assemblies(self.placed, log), amended_placements(archive)["id"]])
        self.joins = JoinsOnDemand(last_joins(archive, self.keys.unamended()), expected_ids)
        self._log = log
        self._checked = self.binding_after(self.metadata["verdicts"])
        self._folded = distinct_constraints(self._checked, self.binding_after(batches_folded(archive, self.keys)))

    def binding_after(self, batches: int) -> np.ndarray:
        return VerdictsInForce(self._log.standing(batches), self.poses).binding

    def due_under(self, binding: np.ndarray) -> np.ndarray:
        given = constraints_not_in(binding, self._checked)
        lifted = constraints_not_in(self._folded, binding)
        ends = np.concatenate([given["a"], lifted["a"]])
        near = self.joins.touching(self.poses.ids[np.concatenate([ends, self.poses.reverse_sides(ends)])])
        return outstanding(given, lifted, near, self.poses)
