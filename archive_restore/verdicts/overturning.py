"""Verdicts as the assemblers take them, and the joins that they overturn."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from archive_restore.archive.verdict_log import Verdict
from archive_restore.clustering.labelling import component_labels, without_gaps
from archive_restore.matching.constraints import CONSTRAINT, among_constraints
from archive_restore.results.carry_over import Breakage
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.join_store import StoredJoins
from archive_restore.results.joins import LocatedPairs, among, renumbered

SURE = 0.98  # where one cut does not part two fragments, joins no surer than this are verified again too
NOBODY = np.empty(0, int)

_CONSTRAINT_BY_ID = np.dtype([("a", "u8"), ("b", "u8"), *CONSTRAINT.descr[2:]])


def _by_id(verdicts: Iterable[Verdict]) -> np.ndarray:
    rows = []
    for verdict in verdicts:
        a, b = verdict.faces or (verdict.a, verdict.b)
        rotation, translation = np.array(verdict.pose or [np.nan] * 4).view(complex)
        rows.append((a, b, verdict.verdict == "right", rotation, translation))
    return np.array(rows, _CONSTRAINT_BY_ID)


def _with_reverse_sides(constraints: np.ndarray, end: str, placed: np.ndarray) -> np.ndarray:
    """Adds a row for the other side of each two-sided piece at that `end`."""
    places, known = find_ids(placed["id"], constraints[end])
    turned_over = constraints[known]
    turned_over[end] = placed["reverse_side"][places[known]]
    two_sided = turned_over[end] != constraints[end][known]
    return np.concatenate([constraints, turned_over[two_sided]])


def constraints_of(verdicts: Iterable[Verdict], placed: np.ndarray) -> np.ndarray:
    """Of `CONSTRAINT`, by places in `placed`, with poses between masks. A wrong one holds for both sides of a piece."""
    constraints = _by_id(verdicts)
    right = constraints[constraints["right"]]
    wrong = constraints[~constraints["right"]]
    wrong = _with_reverse_sides(wrong, "a", placed)
    wrong = _with_reverse_sides(wrong, "b", placed)
    return renumbered(np.concatenate([right, wrong]), placed["id"]).astype(CONSTRAINT)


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

    The `freed` fragments keep only the joins that are ruled right.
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
    joins = among(stored.whole(), placed["id"])
    used = joins.where(joins.rows["used"] & kept[joins.a] & kept[joins.b])
    return overturn(used, placed, constraints)
