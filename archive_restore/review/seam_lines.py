"""The lines that the page draws over a scene: outlines, and the seams between them."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.spatial import cKDTree

from archive_restore.geometry.curves import as_xy

SEAM_REACH = 0.05  # of a piece's side, beyond the narrowest gap: outlines this near are drawn as a seam
MOST_WIDTHS = 4  # a long, narrow piece's side counts as this many times its width
DENSE_STEP = 0.25  # in points of an outline, when it is searched for the place nearest to another
LONGEST_SKIP = 2  # in points of an outline, within one run of a seam


def as_points(curve: np.ndarray) -> list[list[float]]:
    """For JSON, to a tenth of a pixel."""
    return as_xy(curve).round(1).tolist()


def typical_side_px(outline: np.ndarray) -> float:
    """That of a square of the same area, unless the piece is much narrower."""
    area_px = cv2.contourArea(as_xy(outline).astype(np.float32))
    perimeter_px = np.abs(outline - np.roll(outline, 1)).sum()
    width_px = 2 * area_px / perimeter_px
    return float(min(area_px**0.5, MOST_WIDTHS * width_px))


def seam_runs(one: np.ndarray, other: np.ndarray) -> list[np.ndarray]:
    """Runs of points midway between two outlines, where they are near."""
    dense = np.interp(np.arange(0, len(other), DENSE_STEP), np.arange(len(other)), other, period=len(other))
    gaps_px, nearest = cKDTree(as_xy(dense)).query(as_xy(one))
    widest_gap_px = gaps_px.min() + SEAM_REACH * min(typical_side_px(one), typical_side_px(other)) + 1
    near = np.flatnonzero(gaps_px <= widest_gap_px)
    midway = (one[near] + dense[nearest[near]]) / 2
    run_starts = np.flatnonzero(np.diff(near) > LONGEST_SKIP) + 1
    return np.split(midway, run_starts)
