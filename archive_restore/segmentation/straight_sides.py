"""On wood or cloth an outline frays where the piece has the backing's colour. One cut straight can be ruled again."""

from __future__ import annotations

import cv2
import numpy as np

from archive_restore.segmentation.morphology import as_complex

LEAST_LENGTH_PX = 250  # on a smaller piece, flaws cannot be told from a ragged edge
SEARCH_PX = 14  # from the extreme of an outline to its side; nor may any flaw be deeper than this, or it is a true bite
ON_LINE_PX = 1.2
LEAST_ON_LINE_SHARE = 0.3  # of each side,
LEAST_STRAIGHT_SHARE = 0.65  # and of all four
FITS = (5, 2.5, 1.5)  # px: each fit of a side keeps to the points this near the last
LEAST_POINTS = 20


def _side(along: np.ndarray, across: np.ndarray, near: float) -> np.ndarray | None:
    """The slope and offset of the line that the points at about `near` follow, if they follow one."""
    is_own = np.abs(across - near) < SEARCH_PX
    if is_own.sum() < LEAST_POINTS:
        return None
    line = np.array([0, np.median(across[is_own])])
    for reach_px in FITS:
        is_near = np.abs(np.polyval(line, along) - across) < reach_px
        if len(np.unique(np.rint(along[is_near]))) < LEAST_POINTS:
            return None
        line = np.polyfit(along[is_near], across[is_near], 1)
    on_line = np.abs(np.polyval(line, along) - across) < ON_LINE_PX
    return line if len(np.unique(np.rint(along[on_line]))) > LEAST_ON_LINE_SHARE * np.ptp(along) else None


def _crossing(plumb: np.ndarray, level: np.ndarray) -> complex:
    """Of the lines x = plumb(y) and y = level(x)."""
    x = (plumb[0] * level[1] + plumb[1]) / (1 - plumb[0] * level[0])
    return complex(x, np.polyval(level, x))


def four_corners(outline: np.ndarray) -> np.ndarray | None:
    """In the outline's own pixels, if it has four straight sides but for small flaws."""
    _, sides_px, degrees = cv2.minAreaRect(outline)
    if max(sides_px) < LEAST_LENGTH_PX:
        return None
    turn = np.exp(1j * np.radians(degrees))
    points = as_complex(outline) / turn
    left, right = (_side(points.imag, points.real, x) for x in (points.real.min(), points.real.max()))
    top, bottom = (_side(points.real, points.imag, y) for y in (points.imag.min(), points.imag.max()))
    if left is None or right is None or top is None or bottom is None:
        return None
    corners = np.array([_crossing(left, top), _crossing(right, top), _crossing(right, bottom), _crossing(left, bottom)])
    sides = np.roll(corners, -1) - corners
    if np.abs(sides).min() < LEAST_POINTS:
        return None
    inward_px = ((points[:, None] - corners) / (sides / np.abs(sides))).imag.min(1)
    is_straight = np.count_nonzero(np.abs(inward_px) < ON_LINE_PX) > LEAST_STRAIGHT_SHARE * np.abs(sides).sum()
    return corners * turn if is_straight and np.percentile(np.abs(inward_px), 90) < SEARCH_PX else None
