"""Lays an assembly on its canvas."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from archive_restore.geometry.curves import as_xy
from archive_restore.geometry.poses import Pose

MARGIN_PX = 3.0
SIDE_SHARE = 0.012  # a hull this near to the bounding box, as a share of its size, runs along it
LEAST_SIDE_SHARE = 0.3


def upright(hulls: Sequence[np.ndarray], rotations: np.ndarray, area_px: float, squared: bool) -> tuple[Pose, float]:
    """The pose that squares posed hulls with the axes, the way up that is nearest to how they were scanned;
    or that only shifts them, if they are `squared` already.

    Also returns the area that the assembly lacks if it has all four sides of a sheet, and otherwise infinity.
    """
    points, behind = np.concatenate(hulls), np.concatenate([np.roll(hull, 1) for hull in hulls])
    _, _, degrees = cv2.minAreaRect(as_xy(points - points.mean()).astype(np.float32))
    ways = np.exp(-1j * np.radians(degrees)) * 1j ** np.arange(4)
    rotation = 1 + 0j if squared else ways[np.argmax((ways * rotations.sum()).real)]
    points, behind = rotation * points, rotation * behind
    box_px, framed = np.ptp(points.real) * np.ptp(points.imag), True
    for way in 1j ** np.arange(4):
        along_side = (
            np.maximum((way * points).real, (way * behind).real)
            < (way * points).real.min() + SIDE_SHARE * box_px**0.5 + 1
        )
        framed &= np.abs(points - behind)[along_side].sum() > LEAST_SIDE_SHARE * np.ptp((way * points).imag)
    return (
        rotation,
        complex(MARGIN_PX - points.real.min(), MARGIN_PX - points.imag.min()),
    ), box_px - area_px if framed else np.inf
