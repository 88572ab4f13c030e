"""Lays an assembly on its canvas."""

from __future__ import annotations

import cv2
import numpy as np

from archive_restore.geometry.curves import as_xy, signed_area
from archive_restore.geometry.ribbon import POINT_STEP_PX, POINTS_PER_NODE
from archive_restore.matching.outlines import Layout, Outlines

MARGIN_PX = 4.0  # a smoothed outline stops short of sharp tips
SIDE_PX = 3.5  # an outline this near to the bounding box runs along it
LEAST_SIDE_SHARE = 0.3


def set_upright(outlines: Outlines, layout: Layout, members: np.ndarray) -> float:
    """Squares an assembly with the axes, the way up that is nearest to how its fragments were scanned.

    Returns the area that it lacks if it has all four sides of a sheet, and otherwise infinity.
    """
    spans = POINTS_PER_NODE * outlines.starts
    points = np.concatenate([layout.turns[f] * outlines.points[spans[f] : spans[f + 1]] + layout.shifts[f] for f in members])
    _, _, degrees = cv2.minAreaRect(as_xy(points - points.mean()).astype(np.float32))
    ways = np.exp(-1j * np.radians(degrees)) * 1j ** np.arange(4)
    turn = ways[np.argmax((ways * layout.turns[members].sum()).real)]
    x, y = (turn * points).real, (turn * points).imag
    corner = complex(x.min() - MARGIN_PX, y.min() - MARGIN_PX)
    layout.turns[members] *= turn
    layout.shifts[members] = turn * layout.shifts[members] - corner
    sides = ((x - x.min(), y), (x.max() - x, y), (y - y.min(), x), (y.max() - y, x))
    if min((away < SIDE_PX).sum() * POINT_STEP_PX / np.ptp(run) for away, run in sides) < LEAST_SIDE_SHARE:
        return np.inf
    return np.ptp(x) * np.ptp(y) - sum(signed_area(outlines.points[spans[f] : spans[f + 1]]) for f in members)
