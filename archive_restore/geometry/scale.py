"""Chooses the working scales from the fragments themselves.

Scans of every resolution are first brought to one reference resolution. The working zoom then makes the median
fragment the size that the encoder likes. Fragments far from the median are matched at a scale of their own as well.
"""

from __future__ import annotations

import math

import numpy as np

TYPICAL_SIDE_PX = 92  # a side is the root of a fragment's area
NATIVE_SIDES_PX = (55, 125)  # resampling costs more than it gains within this range
HOME_SIDES_PX = (32, 400)  # a fragment outside this range calls for another scale
LARGEST_SIDE_PX = 4500
CHEAP_SIDES_PX = 200_000  # in all; a few seconds' work
LEVEL_STEPS = 4.0 ** np.arange(-2, 3)  # each level's zoom over the main one, coarsest first
MAIN_LEVEL = 2
MAX_ZOOM = 2.0
TOLERATED_SIDES_PX = (45, 150)  # how far a growing archive may drift before everything is described again
FEW = 5
STRIP_PX, STRIP_STEPS = 1750, 2.0 ** np.arange(-2, 3)  # about 150 dpi
SHORTEST_STRIP_PX, STRIP_ELONGATION = 400, 14


def reference_dpi(dpi: np.ndarray, areas_px: np.ndarray, current: float | None) -> float:
    """The resolution that scans are brought to, and that those of unknown resolution (0) are taken to have.

    It is the commonest, or else the one that makes the unknown fragments most like the others in size.
    """
    values, counts = np.unique(dpi[dpi > 0], return_counts=True)
    if not len(values):
        return 0
    if (dpi == 0).sum() >= FEW:
        likely = np.median(np.sqrt(areas_px[dpi == 0])) / np.median(np.sqrt(areas_px[dpi > 0]) / dpi[dpi > 0])
        return float(values[np.argmin(np.abs(np.log(values / likely)))])
    return float(current if current and current in values else values[counts.argmax()])


def working_zoom(sides_px: np.ndarray, current: float | None = None) -> float:
    side = float(np.median(sides_px))
    steps = 0 if NATIVE_SIDES_PX[0] <= side <= NATIVE_SIDES_PX[1] else round(2 * math.log2(TYPICAL_SIDE_PX / side))
    zoom = min(2 ** (steps / 2), MAX_ZOOM)
    return current if current and TOLERATED_SIDES_PX[0] <= side * current <= TOLERATED_SIDES_PX[1] else zoom


def home_levels(sides_px: np.ndarray, zoom: float, finest_scale: float) -> np.ndarray:
    """The level nearest the main one at which each fragment has a good size. No level enlarges much past the scans."""
    sides = sides_px[:, None] * zoom * LEVEL_STEPS
    finer = (sides[:, MAIN_LEVEL:-1] < HOME_SIDES_PX[0]) & (
        zoom * LEVEL_STEPS[MAIN_LEVEL + 1 :] * finest_scale <= MAX_ZOOM
    )
    return MAIN_LEVEL + finer.sum(1) - (sides[:, 1 : MAIN_LEVEL + 1] > HOME_SIDES_PX[1]).sum(1)


def described_at(level: int, homes: np.ndarray, sides_px: np.ndarray, zoom: float) -> np.ndarray:
    """Which fragments take part at a level: those at home there, and any others that are of a workable size.

    A few crumbs must not multiply the cost of a large archive, so huge partners take part only while that is cheap.
    """
    sides = sides_px * zoom * LEVEL_STEPS[level]
    affordable = sides[sides <= LARGEST_SIDE_PX].sum() <= max(CHEAP_SIDES_PX, 2 * TYPICAL_SIDE_PX * len(sides))
    return (sides <= LARGEST_SIDE_PX) & (
        (homes == level) | ((sides >= HOME_SIDES_PX[0]) & (affordable | (sides <= 2 * HOME_SIDES_PX[1])))
    )


def are_strips(lengths_px: np.ndarray, areas_px: np.ndarray) -> np.ndarray:
    return (lengths_px >= SHORTEST_STRIP_PX) & (lengths_px**2 >= STRIP_ELONGATION * areas_px)


def strip_zoom(lengths_px: np.ndarray, current: float | None) -> float:
    """A strip is as long as its page is high, so its length gives the scale whatever the tags say."""
    wanted = STRIP_PX / float(np.median(lengths_px))
    return current if current and abs(math.log2(wanted / current)) < 0.3 else 2 ** (round(4 * math.log2(wanted)) / 4)


def strip_levels(lengths_px: np.ndarray, zoom: float) -> np.ndarray:
    """Strips far from the usual length were scanned at another resolution, and are ordered among themselves."""
    return np.abs(np.log(np.maximum(lengths_px, 1)[:, None] * zoom * STRIP_STEPS / STRIP_PX)).argmin(1)
