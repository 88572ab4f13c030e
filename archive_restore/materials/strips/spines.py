"""Finds the spine of a strip: the smooth curve that runs along its middle, from top to bottom."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.polynomial import Chebyshev

from archive_restore.geometry.curves import unit

SPINE_DEGREE = 7  # follows the curl of the paper, and leaves the waves of the cut in the edges
SLICE_PX = 8  # the curve is fitted to the centres of slices of this length
SLICES_PER_DEGREE = 8  # a short strip gets a curve of lower degree
WHOLE_SLICE_SHARE = 0.5  # of the median slice's area: a smaller one is a slanting end, which would pull the spine aside
PATH_POINTS = 256  # of the polygon that stands for the curve
MOST_FITTED_PIXELS = 2_000_000  # the fit takes some 50 bytes a pixel, so a larger strip is sampled on a grid


class Spine(NamedTuple):
    points: np.ndarray  # a pixel apart, in the pixels of the mask
    stray_px: float  # how far the mask strays from them


def fit_spine(mask: np.ndarray, multiple_of: int) -> Spine:
    """The spine of a uint8 mask that is not empty. Its number of points is a multiple of `multiple_of`."""
    grid_px = math.ceil(math.sqrt(cv2.countNonZero(mask) / MOST_FITTED_PIXELS))
    pixels = _pixels_on_grid(mask, grid_px)
    centre = complex(pixels.mean(dtype=complex))
    pixels -= centre
    axis = _downward_axis(pixels)
    pixels *= complex(axis.conjugate())  # now the real part runs along the strip, and the imaginary part across it
    path = _middle_path(pixels, grid_px)
    stray_px = np.abs(pixels.imag - np.interp(pixels.real, path.real, path.imag)).max()
    return Spine(centre + axis * _a_pixel_apart(path, multiple_of), float(stray_px) + _unseen_px(grid_px))


def _pixels_on_grid(mask: np.ndarray, grid_px: int) -> np.ndarray:
    """The places of the mask's pixels in every `grid_px`-th row and column, as complex64."""
    xy = cv2.findNonZero(mask[::grid_px, ::grid_px]).reshape(-1, 2) * grid_px
    return xy.astype(np.float32).view(np.complex64)[:, 0]


def _unseen_px(grid_px: int) -> float:
    """How far a pixel that the grid skips may lie from one that it takes."""
    return math.sqrt(2) * (grid_px - 1)


def _downward_axis(centred: np.ndarray) -> np.ndarray:
    """The direction in which the points spread most. Of its two ways, this is the downward one."""
    return 1j * np.sqrt(unit(-np.square(centred).mean(dtype=complex)))


def _middle_path(pixels: np.ndarray, grid_px: int) -> np.ndarray:
    """A polygon from end to end of a strip that lies along the real axis. Past its whole slices it runs level."""
    start = float(pixels.real.min()) - _unseen_px(grid_px)
    end = float(pixels.real.max()) + _unseen_px(grid_px)
    slice_of = ((pixels.real - start) / (SLICE_PX * grid_px)).astype(int)
    areas = np.bincount(slice_of)
    whole = areas > WHOLE_SLICE_SHARE * np.median(areas)
    along = np.bincount(slice_of, pixels.real)[whole] / areas[whole]
    aside = np.bincount(slice_of, pixels.imag)[whole] / areas[whole]
    degree = min(SPINE_DEGREE, len(along) // SLICES_PER_DEGREE)
    curve = Chebyshev.fit(along, aside, degree, domain=(start - 1, end + 1))
    steps = np.linspace(start - 0.5, end + 0.5, PATH_POINTS)
    return steps + 1j * curve(np.clip(steps, along[0], along[-1]))


def _a_pixel_apart(path: np.ndarray, multiple_of: int) -> np.ndarray:
    """Points along a polygon, centred on its middle. Those past its ends go on along the real axis."""
    arc_px = np.append(0, np.cumsum(np.abs(np.diff(path))))
    length_px = arc_px[-1]
    count = max(round(length_px / multiple_of), 2) * multiple_of
    wanted_px = length_px / 2 + np.arange(count) - (count - 1) / 2
    return np.interp(wanted_px, arc_px, path) + wanted_px - np.clip(wanted_px, 0, length_px)
