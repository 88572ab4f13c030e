"""Lays an assembly on its canvas."""

from __future__ import annotations

import cv2
import numpy as np

from archive_restore.geometry.curves import as_xy
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.outlines import Layout, Outlines

MARGIN_PX = 4.0  # a smoothed outline stops short of sharp tips


def set_upright(outlines: Outlines, layout: Layout, members: np.ndarray) -> None:
    """Squares an assembly with the axes, the way up that is nearest to how its fragments were scanned."""
    spans = POINTS_PER_NODE * outlines.starts
    points = np.concatenate([layout.turns[f] * outlines.points[spans[f] : spans[f + 1]] + layout.shifts[f] for f in members])
    _, _, degrees = cv2.minAreaRect(as_xy(points - points.mean()).astype(np.float32))
    ways = np.exp(-1j * np.radians(degrees)) * 1j ** np.arange(4)
    turn = ways[np.argmax((ways * layout.turns[members].sum()).real)]
    corner = complex((turn * points).real.min() - MARGIN_PX, (turn * points).imag.min() - MARGIN_PX)
    layout.turns[members] *= turn
    layout.shifts[members] = turn * layout.shifts[members] - corner
