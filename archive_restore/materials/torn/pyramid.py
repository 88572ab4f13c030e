"""The working zoom makes the median fragment the size that the encoder likes. Fragments far from the median are
matched at a pyramid level of their own as well. A fragment's side is the root of its area."""

from __future__ import annotations

import math

import numpy as np

TYPICAL_SIDE_PX = 92  # what the encoder likes
NATIVE_SIDES_PX = (55, 125)  # resampling costs more than it gains within this range
TOLERATED_SIDES_PX = (45, 150)  # how far a growing archive may drift before everything is described again
MAX_ZOOM = 2.0  # no level enlarges much past the scans

LEVEL_STEPS = 4.0 ** np.arange(-2, 3)  # each level's zoom over the main one, coarsest first
MAIN_LEVEL = 2
SMALLEST_HOME_SIDE_PX = 32  # a smaller fragment calls for a finer level
LARGEST_HOME_SIDE_PX = 400  # a larger one calls for a coarser level
LARGEST_GUEST_SIDE_PX = 2 * LARGEST_HOME_SIDE_PX  # up to this, a fragment takes part in a level whatever it costs
LARGEST_SIDE_PX = 4500  # past this, it never does
CHEAP_SIDES_PX = 200_000  # in all; a few seconds' work
CHEAP_MEAN_SIDE_PX = 2 * TYPICAL_SIDE_PX  # twice the work of the main level


def _within(value: float, bounds: tuple[int, int]) -> bool:
    least, most = bounds
    return least <= value <= most


def working_zoom(sides_px: np.ndarray, current: float | None = None) -> float:
    """The `current` zoom while it will do, or else a whole number of half octaves."""
    median_px = float(np.median(sides_px))
    if current and _within(median_px * current, TOLERATED_SIDES_PX):
        return current
    if _within(median_px, NATIVE_SIDES_PX):
        return 1.0
    half_octaves = round(2 * math.log2(TYPICAL_SIDE_PX / median_px))
    return min(2 ** (half_octaves / 2), MAX_ZOOM)


def home_levels(sides_px: np.ndarray, zoom: float, finest_scale: float) -> np.ndarray:
    """The level nearest the main one at which each fragment has a good size.

    `finest_scale` is the reference pixels to each pixel of the finest scan.
    """
    sides_by_level = sides_px[:, None] * zoom * LEVEL_STEPS
    too_small = sides_by_level[:, MAIN_LEVEL:-1] < SMALLEST_HOME_SIDE_PX
    next_is_allowed = zoom * LEVEL_STEPS[MAIN_LEVEL + 1 :] * finest_scale <= MAX_ZOOM
    too_large = sides_by_level[:, 1 : MAIN_LEVEL + 1] > LARGEST_HOME_SIDE_PX
    return MAIN_LEVEL + (too_small & next_is_allowed).sum(1) - too_large.sum(1)


def taking_part(level: int, homes: np.ndarray, sides_px: np.ndarray, zoom: float) -> np.ndarray:
    """The fragments that are at home at a level, and as guests any others that are of a workable size there.

    A few crumbs must not multiply the cost of a large archive, so huge guests take part only while that is cheap.
    """
    sides_here = sides_px * zoom * LEVEL_STEPS[level]
    workable = sides_here <= LARGEST_SIDE_PX
    is_cheap = sides_here[workable].sum() <= max(CHEAP_SIDES_PX, CHEAP_MEAN_SIDE_PX * len(sides_here))
    guests = sides_here >= SMALLEST_HOME_SIDE_PX
    if not is_cheap:
        guests &= sides_here <= LARGEST_GUEST_SIDE_PX
    return workable & ((homes == level) | guests)
