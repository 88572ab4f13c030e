"""The joins that verdicts overturn."""

from __future__ import annotations

import numpy as np

from archive_restore.clustering.labelling import component_labels, without_gaps
from archive_restore.matching.constraints import among_constraints, has_pose
from archive_restore.results.carry_over import Breakage
from archive_restore.results.join_store import StoredJoins
from archive_restore.results.joins import LocatedPairs, among
from archive_restore.results.pair_poses import PairPoses, without_poses
from archive_restore.results.verdicts_in_force import with_other_sides

SURE = 0.98  # where one cut does not part two fragments, joins no surer than this are verified again too
NOBODY = np.empty(0, int)


def rulings_on_joins(binding: np.ndarray, poses: PairPoses) -> np.ndarray:
    """Constraints without poses, on all sides, that say whether a pair's join is `right` as it lies or must be cut.

    A ban on another pose says nothing of the join, and a lock in another pose is against it.
    """
    lying = poses.as_they_lie(binding["a"], binding["b"])
    rulings = without_poses(binding)
    rulings["right"] &= ~has_pose(binding) | poses.are_close(binding, lying)
    bears_on_it = binding["right"] | ~has_pose(binding) | poses.are_same(binding, lying)
    return with_other_sides(rulings[bears_on_it], poses)


def _parts_without(cut: np.ndarray, used: LocatedPairs, count: int) -> np.ndarray:
    return component_labels(count, used.a[~cut], used.b[~cut])


def _in_doubt(used: LocatedPairs, in_loop: np.ndarray, freed: np.ndarray, assembly_of: np.ndarray) -> np.ndarray:
    """The joins of the fragments that must come loose, and the less sure ones elsewhere in their assemblies.

    The ends of a cut join `in_loop` are still held by the other pairs that the same decision brought together.
    """
    loose = np.zeros(len(assembly_of), bool)
    loose[np.concatenate([used.a[in_loop], used.b[in_loop], freed])] = True
    probabilities = used.rows["probability"]
    doubted_up_to = np.full(len(assembly_of), -np.inf)  # for each assembly
    doubted_up_to[assembly_of[loose]] = SURE
    np.maximum.at(doubted_up_to, assembly_of[used.a[in_loop]], probabilities[in_loop])
    return loose[used.a] | loose[used.b] | (probabilities <= doubted_up_to[assembly_of[used.a]])


def overturn(used: LocatedPairs, placed: np.ndarray, constraints: np.ndarray, freed: np.ndarray = NOBODY) -> Breakage:
    """Takes out of the `used` joins those ruled wrong, those whose lock was lifted, and those that they put in doubt.

    The `constraints` are `rulings_on_joins`. The `freed` fragments keep only the joins that are ruled right.
    """
    assembly_of = without_gaps(placed["assembly"])
    ruled_right = among_constraints(constraints[constraints["right"]], used.a, used.b)
    ruled_wrong = among_constraints(constraints[~constraints["right"]], used.a, used.b)
    cut = ruled_wrong | (used.rows["locked"] & ~ruled_right)

    parts = _parts_without(cut, used, len(placed))
    in_loop = cut & (parts[used.a] == parts[used.b])
    cut |= _in_doubt(used, in_loop, freed, assembly_of) & ~ruled_right

    overturned = np.isin(assembly_of, assembly_of[used.a[cut]])
    return Breakage(_parts_without(cut, used, len(placed)), overturned)


def overturn_stored(stored: StoredJoins, placed: np.ndarray, kept: np.ndarray, constraints: np.ndarray) -> Breakage:
    """A task: `overturn` for a whole result, of which only the `kept` fragments remain."""
    used = among(stored.used(), placed["id"])
    return overturn(used.where(kept[used.a] & kept[used.b]), placed, constraints)
