"""A fragment's outline, found to a fraction of a pixel, and the band of colour along it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from archive_restore.geometry.curves import inward_normals, resampled, signed_area, smoothed
from archive_restore.geometry.relief import Relief

POINT_STEP_PX = 2.0
POINTS_PER_NODE = 2  # the encoder describes every second point
DEPTHS_PX = np.array([0.6, 1.7, 3.0, 4.5, 7.0, 10.5, 16.0])
SHARP_DEPTHS = 4  # the deeper samples lie further apart, so they come from a blurrier copy
MARGIN_PX = 4


@dataclass(frozen=True)
class Ribbon:
    points: np.ndarray  # (n,) complex64, in working pixels: the fragment's own times the zoom
    colours: np.ndarray  # (n, depths, 3) uint8
    relief: np.ndarray | None = None  # (n, rows): a slab's fracture face; see `Relief.along`


@njit(cache=True)
def _sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Bilinear samples, (n, channels), which repeat the border outside the image."""
    height, width, channels = image.shape
    values = np.empty((len(points), channels), np.float32)
    for i in range(len(points)):
        x, y = min(max(points[i].real, 0.0), width - 1.001), min(max(points[i].imag, 0.0), height - 1.001)
        column, row = int(x), int(y)
        right, down = x - column, y - row
        for c in range(channels):
            top = image[row, column, c] * (1 - right) + image[row, column + 1, c] * right
            bottom = image[row + 1, column, c] * (1 - right) + image[row + 1, column + 1, c] * right
            values[i, c] = top * (1 - down) + bottom * down
    return values


@njit(cache=True)
def _half_opaque(image: np.ndarray, contour: np.ndarray) -> np.ndarray:
    """Moves a contour of whole pixels to where a blurred RGBA image is half opaque."""
    curve = smoothed(contour if signed_area(contour) > 0 else contour[::-1].copy(), 1.0)
    normals = inward_normals(curve, 2)
    inner, outer = _sample(image, curve), _sample(image, curve - normals)
    for k in range(len(curve)):
        curve[k] -= normals[k] * min(max((inner[k, 3] - 127.5) / max(inner[k, 3] - outer[k, 3], 30), -0.5), 1.2)
    return resampled(smoothed(curve, 1.0), POINT_STEP_PX, POINTS_PER_NODE)


@njit(cache=True)
def _colours(sharp: np.ndarray, halved: np.ndarray, points: np.ndarray) -> np.ndarray:
    colours, normals = np.empty((len(points), len(DEPTHS_PX), 3), np.uint8), inward_normals(points, 2)
    for depth in range(len(DEPTHS_PX)):
        spots = points + DEPTHS_PX[depth] * normals
        samples = _sample(sharp, spots) if depth < SHARP_DEPTHS else _sample(halved, spots * 0.5)
        for k in range(len(points)):
            gain = 255 / max(samples[k, 3], 1)
            for c in range(3):  # where the fragment is thinner than the ribbon, the last colour is repeated
                thin = depth and samples[k, 3] < 32
                colours[k, depth, c] = colours[k, depth - 1, c] if thin else min(samples[k, c] * gain + 0.5, 255)
    return colours


def at_zoom(rgba: np.ndarray, zoom: float) -> tuple[np.ndarray, complex]:
    """A premultiplied copy with a clear margin, and where the fragment's first pixel lies in it."""
    pad = math.ceil(MARGIN_PX / zoom)
    image = cv2.copyMakeBorder(cv2.cvtColor(rgba, cv2.COLOR_RGBA2mRGBA), pad, pad, pad, pad, cv2.BORDER_CONSTANT)
    if zoom != 1:
        image = cv2.resize(
            image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
        )
    return image, ((pad + 0.5) * zoom - 0.5) * (1 + 1j)


def trace_ribbon(rgba: np.ndarray, zoom: float, relief: Relief | None = None) -> Ribbon | None:
    """The ribbon of a cut-out fragment at the working scale, or None if it is a mere speck at that scale."""
    image, origin = at_zoom(rgba, zoom)
    sharp = cv2.GaussianBlur(image.astype(np.float32), (5, 5), 0.75)
    contours, _ = cv2.findContours((sharp[..., 3] > 127.5).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    pixels = max(contours, key=cv2.contourArea, default=None)
    if pixels is None or cv2.contourArea(pixels) < 9:
        return None
    points = _half_opaque(sharp, pixels.astype(float).view(complex).ravel())
    colours, points = _colours(sharp, cv2.pyrDown(sharp), points), (points - origin).astype(np.complex64)
    return Ribbon(points, colours, relief.along(points, zoom) if relief else None)
