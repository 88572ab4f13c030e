"""The origin: the run's result from which verdicts are worked out, and which of them call for solving it again.

The amended result depends on the origin and the verdicts in force, and on nothing else. So an undo is exact.
"""

from __future__ import annotations

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.verdict_log import Verdict, VerdictLog
from archive_restore.results.earlier_results import stored_results
from archive_restore.results.inventory import Inventory
from archive_restore.results.joins import among, touching
from archive_restore.results.pair_poses import PairPoses
from archive_restore.results.stored_result import ResultKeys, batches_folded, last_joins, last_metadata, last_placements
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


def outstanding(given: np.ndarray, lifted: np.ndarray, joins: np.ndarray, poses: PairPoses) -> np.ndarray:
    """The constraints that call for solving again: one that the result goes against, a lifted ban, and a lifted
    `right` that had made its join."""
    ends = np.concatenate([given["a"], lifted["a"]])
    near = joins[touching(joins, poses.ids[np.concatenate([ends, poses.reverse_sides(ends)])])]
    is_met = poses.are_met(given, joined_pairs(near, poses), exactly=True)
    was_locked = np.isin(poses.piece_pairs(lifted["a"], lifted["b"]), joined_pairs(near[near["locked"]], poses))
    had_effect = ~lifted["right"] | was_locked
    return distinct_constraints(given[~is_met], lifted[had_effect])


class Origin:
    """Its constraints are those of `VerdictsInForce.binding`, by places in its placements."""

    def __init__(self, inventory: Inventory, log: VerdictLog) -> None:
        archive = inventory.archive
        self.keys = choose_origin(archive, log)
        self.metadata = last_metadata(archive, self.keys.unamended())
        self.placed = last_placements(archive, self.keys.unamended())
        self.joins = last_joins(archive, self.keys.unamended()).whole()
        self.poses = PairPoses(inventory, self.placed)
        self._log = log
        self._checked = self.binding_after(self.metadata["verdicts"])
        self._folded = distinct_constraints(self._checked, self.binding_after(batches_folded(archive, self.keys)))

    def binding_after(self, batches: int) -> np.ndarray:
        return VerdictsInForce(self._log.standing(batches), self.poses).binding

    def due_under(self, binding: np.ndarray) -> np.ndarray:
        given = constraints_not_in(binding, self._checked)
        lifted = constraints_not_in(self._folded, binding)
        return outstanding(given, lifted, self.joins, self.poses)
