"""Chooses the working scale from the fragments themselves."""

from __future__ import annotations

import math

import numpy as np

TYPICAL_SIDE_PX = 92  # the root of the median fragment's area, as the encoder likes it best
NATIVE_SIDES_PX = (55, 125)  # resampling costs more than it gains within this range
MAX_ZOOM = 2.0
DRIFT = 1.6  # how far a growing archive may drift from its scale before everything is described again


def working_zoom(areas_px: np.ndarray, current: float | None = None) -> float:
    side = math.sqrt(np.median(areas_px))
    steps = 0 if NATIVE_SIDES_PX[0] <= side <= NATIVE_SIDES_PX[1] else round(2 * math.log2(TYPICAL_SIDE_PX / side))
    zoom = min(2 ** (steps / 2), MAX_ZOOM)
    return current if current and 1 / DRIFT < current / zoom < DRIFT else zoom
