"""The picture of a slab's front, from the coloured points of its 3D scan."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.spatial import cKDTree

from archive_restore.geometry.curves import as_xy
from archive_restore.geometry.raster import cover_polygon
from archive_restore.readers.meshes import bare_plaster
from archive_restore.segmentation.morphology import closed_steps

COMPARED_POINTS = 500
NOISE_LEVELS = 25  # colours are noise if neighbours differ by more than this,
NOISE_SHARE = 0.8  # and by this much of what any two points do
BLACK_PERCENTILE = 90  # a scan with this much pure black has no colour
MARGIN_PX = 3
BLUR_WEIGHTS = {0.8: 1, 2: 0.02, 6: 1e-4}  # by sigma in pixels; the wider ones show only in gaps between points
MEAN_COLOUR_WEIGHT = 1e-12  # shows where even those do not reach


def believable_colours(places: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Some programs write black, or whatever was in memory, where a scan has no colour: then it is bare plaster."""
    is_black = np.percentile(colours.max(1), BLACK_PERCENTILE) == 0
    return bare_plaster(len(colours)) if is_black or _is_noise(places, colours) else colours


def _is_noise(places: np.ndarray, colours: np.ndarray) -> bool:
    compared = slice(None, None, len(places) // COMPARED_POINTS + 1)
    _, two_nearest = cKDTree(as_xy(places)).query(as_xy(places[compared]), 2)
    neighbours = two_nearest[:, 1]  # the nearest is the point itself
    strangers = np.roll(neighbours, len(neighbours) // 2)
    own = colours[compared].astype(float)
    from_neighbours = np.abs(own - colours[neighbours]).mean()
    from_strangers = np.abs(own - colours[strangers]).mean()
    return from_neighbours > max(NOISE_SHARE * from_strangers, NOISE_LEVELS)


def draw_front(places_px: np.ndarray, colours: np.ndarray, contour_px: np.ndarray) -> np.ndarray:
    """RGBA, cut out along the contour."""
    height = int(contour_px.imag.max()) + MARGIN_PX
    width = int(contour_px.real.max()) + MARGIN_PX
    sums = _sum_into_pixels(places_px, colours, height, width)
    blurred = sum(cv2.GaussianBlur(sums, (0, 0), sigma) * weight for sigma, weight in BLUR_WEIGHTS.items())
    blurred += MEAN_COLOUR_WEIGHT * sums.sum((0, 1))
    counts = blurred[..., 3:]
    rgba = np.clip(blurred / counts + 0.5, 0, 255).astype(np.uint8)
    alpha = cover_polygon(closed_steps(contour_px), height, width)
    rgba[..., 3] = alpha
    return cv2.copyTo(rgba, alpha)


def _sum_into_pixels(places_px: np.ndarray, colours: np.ndarray, height: int, width: int) -> np.ndarray:
    """(height, width, 4): the summed red, green and blue of the points in each pixel, and their count."""
    x, y = np.clip(np.rint(as_xy(places_px)).astype(int), 0, (width - 1, height - 1)).T
    pixel_numbers = y * width + x
    planes = [np.bincount(pixel_numbers, channel, height * width) for channel in colours.T.astype(float)]
    planes.append(np.bincount(pixel_numbers, minlength=height * width))
    return np.dstack([plane.reshape(height, width) for plane in planes]).astype(np.float32)
