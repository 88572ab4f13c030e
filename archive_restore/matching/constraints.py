"""Verdicts on pairs of numbered fragments, as the assemblers take them. It needs nothing heavier than NumPy.

| `right` | With a pose | With NaN |
|---|---|---|
| True | A lock: exactly this pose, touching or not | Neighbours: joined if one of their seams is likely by itself |
| False | Not in or near this pose. A pair may have several | Never neighbours |
"""

from __future__ import annotations

import numpy as np

# Two poses of a pair are the same if they are within both of these. A fit that is found twice differs by far less,
# and another seam of the pair by far more.
SAME_ROTATION_RADIANS = 0.15
SAME_PLACE_SIDES = 0.15  # a side is the root of the moved fragment's area

CONSTRAINT = np.dtype(
    [
        ("a", "i8"),
        ("b", "i8"),
        ("right", "?"),
        ("rotation", "c16"),  # with the translation, takes b's frame into a's; NaN where the reviewer gave no pose
        ("translation", "c16"),
    ]
)
Rows = np.ndarray | np.void  # a table, or one of its rows


def pair_keys(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """One number for each pair, whichever way round: the lower in the high 32 bits, the higher in the low ones."""
    lower = np.minimum(a, b).astype(np.int64)
    return lower << 32 | np.maximum(a, b).astype(np.int64)


def among_constraints(constraints: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether each pair (a, b) has one of these constraints."""
    return np.isin(pair_keys(a, b), pair_keys(constraints["a"], constraints["b"]))


def has_pose(constraints: np.ndarray) -> np.ndarray:
    return ~np.isnan(constraints["rotation"])


def never_neighbours(constraints: np.ndarray) -> np.ndarray:
    return constraints[~constraints["right"] & ~has_pose(constraints)]


def same_poses(pairs: Rows, others: Rows, centres: np.ndarray | complex, areas_px: np.ndarray | float) -> np.ndarray:
    """Whether two tables, row by row, lay `b` on `a` in the same pose. False where either has NaN.

    Both have a `rotation` and a `translation`, and name the pair the same way round. `centres` and `areas_px` are
    those of each `b` in its own frame, whose pixels may be of any size: a rotation carries the zoom to those of `a`.
    """
    zooms = np.abs(pairs["rotation"])
    rotation_errors = pairs["rotation"] - others["rotation"]
    misses_px = np.abs(rotation_errors * centres + pairs["translation"] - others["translation"])
    turned_alike = np.abs(rotation_errors) <= SAME_ROTATION_RADIANS * zooms
    placed_alike = misses_px <= SAME_PLACE_SIDES * zooms * np.sqrt(areas_px)
    return turned_alike & placed_alike
