"""A fragment's outline, found to a fraction of a pixel, and the band of colour along it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from archive_restore.geometry.close_up import FINE_ZOOM, sample_edge
from archive_restore.geometry.curves import inward_normals, resampled, signed_area, smoothed
from archive_restore.geometry.relief import Relief

POINT_STEP_PX = 2.0
POINTS_PER_NODE = 2  # the encoder describes every second point
DEPTHS_PX = np.array([0.6, 1.7, 3.0, 4.5, 7.0, 10.5, 16.0])
SHARP_DEPTHS = 4  # the deeper samples lie further apart, so they come from a blurrier copy
MARGIN_PX = 4  # clear all round, at the working scale
BLUR_SIGMA_PX = 0.75  # makes the alpha a slope, on which the outline is found between pixels
HALF_OPAQUE = 127.5
SPECK_AREA_PX = 9
SMOOTHING_POINTS = 1.0  # the sigma with which the outline is smoothed
NORMAL_REACH_POINTS = 2
LEAST_ALPHA_SLOPE = 30  # in levels a pixel: it divides, so a flatter slope counts as this
MOST_INWARD_PX = 0.5  # how far a point may move from its pixel to where the image is half opaque
MOST_OUTWARD_PX = 1.2
FAINTEST_ALPHA = 32  # a sample with less has left the fragment


@dataclass(frozen=True)
class Ribbon:
    points: np.ndarray  # (n,) complex64, in working pixels: the fragment's own times the zoom
    colours: np.ndarray  # (n, depths, 3) uint8
    relief: np.ndarray | None = None  # (n, rows): a slab's fracture face; see `Relief.along`
    fine: np.ndarray | None = None  # (n,) of `FINE`: the very edge, at up to four times the working scale


def trace_ribbon(rgba: np.ndarray, zoom: float, relief: Relief | None = None) -> Ribbon | None:
    """The ribbon of a cut-out fragment at the working scale, or None if it is a mere speck at that scale."""
    image, origin = at_zoom(rgba, zoom)
    sharp = cv2.GaussianBlur(image.astype(np.float32), (5, 5), BLUR_SIGMA_PX)
    contour = _largest_contour(sharp[..., 3] > HALF_OPAQUE)
    if contour is None:
        return None
    outline = _half_opaque(sharp, contour)
    colours = _colours(sharp, cv2.pyrDown(sharp), outline)
    points = (outline - origin).astype(np.complex64)
    return Ribbon(
        points, colours, relief.along(points, zoom) if relief else None, _fine_edge(rgba, zoom, outline - origin)
    )


def _fine_edge(rgba: np.ndarray, zoom: float, points: np.ndarray) -> np.ndarray:
    fine_zoom = min(FINE_ZOOM * zoom, 1)
    image, origin = at_zoom(rgba, fine_zoom)
    return sample_edge(image, points * (fine_zoom / zoom) + origin, scale=fine_zoom / zoom)


def at_zoom(rgba: np.ndarray, zoom: float) -> tuple[np.ndarray, complex]:
    """A premultiplied copy with a clear margin, and where the fragment's first pixel lies in it."""
    pad = math.ceil(MARGIN_PX / zoom)
    image = cv2.copyMakeBorder(cv2.cvtColor(rgba, cv2.COLOR_RGBA2mRGBA), pad, pad, pad, pad, cv2.BORDER_CONSTANT)
    if zoom != 1:
        interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
        image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=interpolation)
    origin_px = (pad + 0.5) * zoom - 0.5  # resizing scales about the corner of the first pixel, not its centre
    return image, complex(origin_px, origin_px)


def _largest_contour(mask: np.ndarray) -> np.ndarray | None:
    """The border pixels of the mask's largest region, or None if that is a speck."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    largest = max(contours, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < SPECK_AREA_PX:
        return None
    return largest.astype(float).view(complex).ravel()


@njit(cache=True)
def _half_opaque(image: np.ndarray, contour: np.ndarray) -> np.ndarray:
    """Moves a contour of whole pixels to where a blurred RGBA image is half opaque."""
    if signed_area(contour) <= 0:
        contour = contour[::-1].copy()
    curve = smoothed(contour, SMOOTHING_POINTS)
    normals = inward_normals(curve, NORMAL_REACH_POINTS)
    alpha = _sample(image, curve)[:, 3]
    alpha_outside = _sample(image, curve - normals)[:, 3]
    for k in range(len(curve)):
        slope = max(alpha[k] - alpha_outside[k], LEAST_ALPHA_SLOPE)
        outward_px = (alpha[k] - HALF_OPAQUE) / slope
        curve[k] -= normals[k] * min(max(outward_px, -MOST_INWARD_PX), MOST_OUTWARD_PX)
    return resampled(smoothed(curve, SMOOTHING_POINTS), POINT_STEP_PX, POINTS_PER_NODE)


@njit(cache=True)
def _colours(sharp: np.ndarray, halved: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(points, depths, 3) uint8, from a premultiplied image and its copy at half the size."""
    colours = np.empty((len(points), len(DEPTHS_PX), 3), np.uint8)
    normals = inward_normals(points, NORMAL_REACH_POINTS)
    for depth in range(len(DEPTHS_PX)):
        places = points + DEPTHS_PX[depth] * normals
        samples = _sample(sharp, places) if depth < SHARP_DEPTHS else _sample(halved, places * 0.5)
        for k in range(len(points)):
            alpha = samples[k, 3]
            gain = 255 / max(alpha, 1)
            for channel in range(3):
                if depth > 0 and alpha < FAINTEST_ALPHA:  # the fragment is thinner than the ribbon
                    colours[k, depth, channel] = colours[k, depth - 1, channel]
                else:
                    colours[k, depth, channel] = min(samples[k, channel] * gain + 0.5, 255)
    return colours


@njit(cache=True)
def _sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Bilinear samples, (n, channels), which repeat the border outside the image."""
    height, width, channels = image.shape
    values = np.empty((len(points), channels), np.float32)
    for i in range(len(points)):
        x = min(max(points[i].real, 0.0), width - 1.001)  # short of the last column, so that there is a next one
        y = min(max(points[i].imag, 0.0), height - 1.001)
        column = int(x)
        row = int(y)
        right = x - column
        down = y - row
        for c in range(channels):
            top = image[row, column, c] * (1 - right) + image[row, column + 1, c] * right
            bottom = image[row + 1, column, c] * (1 - right) + image[row + 1, column + 1, c] * right
            values[i, c] = top * (1 - down) + bottom * down
    return values
