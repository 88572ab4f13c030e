"""Verdicts as the assemblers take them, and the joins that they overturn."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from archive_restore.archive.verdict_log import Verdict
from archive_restore.matching.constraints import CONSTRAINT, among_constraints
from archive_restore.results.inventory import find_ids
from archive_restore.results.run_state import linked

SURE = 0.98  # where one cut does not part two fragments, joins less sure than this are weighed again too


def constraints_of(verdicts: Iterable[Verdict], placed: np.ndarray) -> np.ndarray:
    """Of `CONSTRAINT`, by places in `placed`, with poses between masks. A wrong one holds for both sides of its pieces."""
    rows = []
    for v in verdicts:
        rotation, translation = np.array(v.pose or [np.nan] * 4).view(complex)
        rows.append((*(v.faces or (v.a, v.b)), v.verdict == "right", rotation, translation))
    constraints = np.array(
        rows, [(name, "u8" if name in "ab" else CONSTRAINT[name]) for name in CONSTRAINT.names or ()]
    )
    wrong = constraints[~constraints["right"]]
    for end in "ab":
        places, known = find_ids(placed["id"], wrong[end])
        turned = wrong[known]
        turned[end] = placed["reverse_side"][places[known]]
        wrong = np.concatenate([wrong, turned[turned[end] != wrong[end][known]]])
    constraints = np.concatenate([constraints[constraints["right"]], wrong])
    (constraints["a"], has_a), (constraints["b"], has_b) = (find_ids(placed["id"], constraints[end]) for end in "ab")
    return constraints[has_a & has_b].astype(CONSTRAINT)


def pieces_after(
    joins: np.ndarray, a: np.ndarray, b: np.ndarray, placed: np.ndarray, constraints: np.ndarray, freed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Labels what still holds together without the overturned joins, and marks the assemblies that lost one.

    `joins` are used ones, between the places `a` and `b`. The `freed` fragments keep only joins ruled right.
    """
    count, assemblies = len(placed), np.unique(placed["assembly"], return_inverse=True)[1]
    right, wrong = (among_constraints(constraints[constraints["right"] == answer], a, b) for answer in (True, False))
    cut = wrong | (joins["locked"] & ~right)
    labels, loose, bar = linked(count, a[~cut], b[~cut]), np.zeros(count, bool), np.full(count, -1.0)
    held = cut & (labels[a] == labels[b])  # by the other pairs that the same decision brought together
    loose[np.r_[a[held], b[held], freed]] = True
    bar[assemblies[loose]] = SURE
    np.maximum.at(bar, assemblies[a[held]], joins["probability"][held])
    cut |= ~right & (loose[a] | loose[b] | (joins["probability"] <= bar[assemblies[a]]))
    return linked(count, a[~cut], b[~cut]), np.isin(assemblies, assemblies[a[cut]])
