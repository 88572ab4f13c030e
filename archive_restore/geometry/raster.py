"""Polygons to pixels."""

from __future__ import annotations

import numpy as np
from numba import njit


@njit(cache=True, fastmath=True)
def cover_polygon(steps: np.ndarray, height: int, width: int) -> np.ndarray:
    """How much of each pixel closed curves cover, from 0 to 255. `steps`: (n, 2), each a start and an end."""
    rise = np.zeros((height, width + 2), np.float32)
    for k in range(len(steps)):
        a, b = steps[k, 0] + (0.5 + 0.5j), steps[k, 1] + (0.5 + 0.5j)
        low, high = min(a.imag, b.imag), max(a.imag, b.imag)
        for row in range(max(int(low), 0), min(int(np.ceil(high)), height) if high > low else 0):
            start, end = max(low, row), min(high, row + 1)
            x = min(max(a.real + ((start + end) / 2 - a.imag) / (b.imag - a.imag) * (b.real - a.real), 0), width)
            part = (end - start) * (1 if b.imag < a.imag else -1)
            rise[row, int(x)] += part * (1 - (x - int(x)))
            rise[row, int(x) + 1] += part * (x - int(x))
    cover = np.empty((height, width), np.uint8)
    for row in range(height):
        total, level = np.float32(0), np.uint8(0)
        for column in range(width):
            if rise[row, column] != 0:
                total += rise[row, column]
                level = np.uint8(min(max(total, 0), 1) * 255 + 0.5)
            cover[row, column] = level
    return cover


@njit(cache=True)
def fill_polygon(polygon: np.ndarray, height: int, width: int) -> np.ndarray:
    """Which pixel centres lie inside. OpenCV's fill also takes the boundary, so neighbours would overlap."""
    winding = np.zeros((height, width + 1), np.int8)
    for i in range(len(polygon)):
        a, b = polygon[i - 1], polygon[i]
        for row in range(max(int(np.ceil(min(a.imag, b.imag))), 0), min(int(np.ceil(max(a.imag, b.imag))), height)):
            x = a.real + (row - a.imag) / (b.imag - a.imag) * (b.real - a.real)
            winding[row, min(max(int(np.ceil(x)), 0), width)] += 1 if b.imag < a.imag else -1
    inside = np.empty((height, width), np.bool_)
    for row in range(height):
        total = 0
        for column in range(width):
            total += winding[row, column]
            inside[row, column] = total > 0
    return inside
