"""The ribbon-matcher for eroded slabs: every stretch of one face against every stretch of another, of any length.

The index asks about one node at a time, and so misses seams whose nodes are convincing only together.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from archive_restore.matching.outlines import Layout, Outlines
from archive_restore.materials.fresco.face_slopes import Faces
from archive_restore.materials.fresco.profiles import Profiles
from archive_restore.materials.fresco.ribbon_matcher import ShapeProposals, best_few, look_alike_pairs

PARTNERS_TRIED = 64  # for each slab, which bounds the cost
SLOPE_WEIGHT = 0.08  # of the product of two slopes, beside the similarity of the descriptors
NEUTRAL_LIKENESS = 0.4  # a pair of nodes with less counts against its stretch
WRAP_NODES = 16  # how far a stretch may run on past the first node of an outline


class Stretch(NamedTuple):
    total: float
    middle_a: int
    middle_b: int


@njit("(float32[:, ::1],)", cache=True)  # compiled on import, so that a heap without slabs will do to precompile it
def best_stretch(gains: np.ndarray) -> Stretch:
    """The run with the greatest sum along any anti-diagonal of a matrix whose rows and columns both wrap round."""
    rows, columns = gains.shape
    best = Stretch(0.0, 0, 0)
    for diagonal in range(columns):
        total = 0.0
        first = 0
        column = diagonal
        for step in range(rows + min(WRAP_NODES, rows)):
            total += gains[step if step < rows else step - rows, column]
            if total <= 0:
                total = 0.0
                first = step + 1
            elif total > best.total:
                middle = (first + step) // 2
                best = Stretch(total, middle % rows, (diagonal - middle) % columns)
            column = column - 1 if column else columns - 1
    return best


def _best_stretches(outlines: Outlines, layout: Layout, faces: Faces, pairs: np.ndarray) -> list[Stretch]:
    """A closed node is like nothing, so it counts against any stretch."""
    if not len(pairs):
        return []
    offered = np.hstack([outlines.descriptors, faces.slopes]) * layout.free[:, None]
    to_partner = np.r_[outlines.signs, np.full(faces.slopes.shape[1], -SLOPE_WEIGHT, np.float32)]
    offered_by = np.split(offered, outlines.starts[1:-1])
    wanted_by = np.split(offered * to_partner, outlines.starts[1:-1])
    return [best_stretch(wanted_by[a] @ offered_by[b].T - NEUTRAL_LIKENESS) for a, b in pairs.tolist()]


def propose_by_faces(
    outlines: Outlines, layout: Layout, profiles: Profiles, faces: Faces, lone: np.ndarray
) -> ShapeProposals:
    """For the slabs among `lone`, the best few fits of those that look most like them."""
    slabs = lone[np.isfinite(profiles.thicknesses_mm[lone])]
    pairs = look_alike_pairs(profiles, slabs, PARTNERS_TRIED)
    stretches = _best_stretches(outlines, layout, faces, pairs)
    totals = np.array([stretch.total for stretch in stretches])
    middles = np.array([(stretch.middle_a, stretch.middle_b) for stretch in stretches], int).reshape(-1, 2)
    kept = best_few(pairs, -totals, slabs)
    kept = kept[totals[kept] > 0]
    return ShapeProposals(pairs[kept], middles[kept])
