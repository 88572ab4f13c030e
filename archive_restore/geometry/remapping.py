"""OpenCV's `remap` for pictures of any size. OpenCV itself refuses a source or a result with a side of 32,767 px."""

from __future__ import annotations

import math

import cv2
import numpy as np

LONGEST_SIDE_PX = 32_766
KERNEL_MARGIN_PX = 2  # a bilinear sample reads the next pixel, and OpenCV may round its place up first


def remap(image: np.ndarray, x: np.ndarray, y: np.ndarray, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    """Bilinear samples of `image` at the places `x` and `y`, which are finite, float32 and (rows, columns).

    Outside the image a sample is zero, or with `cv2.BORDER_REPLICATE` the nearest pixel. A result that is too large,
    or that reads too large a part of the image, is made in bands.
    """
    if _fits(image) and _fits(x):
        return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=border)
    rows = _span(y, image.shape[0])
    columns = _span(x, image.shape[1])
    window = image[rows, columns]
    if _fits(window) and _fits(x):
        return remap(window, x - np.float32(columns.start), y - np.float32(rows.start), border)
    longer_axis = int(np.argmax(x.shape))
    halves = zip(np.array_split(x, 2, longer_axis), np.array_split(y, 2, longer_axis), strict=True)
    return np.concatenate([remap(image, half_x, half_y, border) for half_x, half_y in halves], longer_axis)


def remap_rows(image: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Like `remap`, where each row of the result is sampled from the same row of `image`."""
    rows = np.arange(len(x), dtype=np.float32)
    return remap(image, x, np.repeat(rows[:, None], x.shape[1], axis=1))


def _fits(array: np.ndarray) -> bool:
    return max(array.shape[:2]) <= LONGEST_SIDE_PX


def _span(places: np.ndarray, size: int) -> slice:
    """The pixels of one axis that samples at `places` read: at least one, even if all the places lie outside."""
    first = math.floor(places.min()) - KERNEL_MARGIN_PX
    last = math.ceil(places.max()) + KERNEL_MARGIN_PX
    return slice(min(max(first, 0), size - 1), min(max(last, 0), size - 1) + 1)
