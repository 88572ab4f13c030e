"""Polygons to pixels. Each side marks where it crosses each row, and a running sum fills between the marks."""

from __future__ import annotations

import numpy as np
from numba import njit


@njit(cache=True, fastmath=True)
def cover_polygon(steps: np.ndarray, height: int, width: int) -> np.ndarray:
    """How much of each pixel closed curves cover, from 0 to 255. `steps`: (n, 2), each a start and an end."""
    rise = np.zeros((height, width + 2), np.float32)  # by how much the cover exceeds that of the pixel on the left
    for k in range(len(steps)):
        a = steps[k, 0] + (0.5 + 0.5j)  # measured from the first pixel's corner, not its centre
        b = steps[k, 1] + (0.5 + 0.5j)
        top = min(a.imag, b.imag)
        bottom = max(a.imag, b.imag)
        if top == bottom:
            continue
        way = 1 if b.imag < a.imag else -1
        for row in range(max(int(top), 0), min(int(np.ceil(bottom)), height)):
            start = max(top, row)
            end = min(bottom, row + 1)
            x = a.real + ((start + end) / 2 - a.imag) / (b.imag - a.imag) * (b.real - a.real)
            x = min(max(x, 0), width)
            column = int(x)
            crossed = (end - start) * way
            rise[row, column] += crossed * (1 - (x - column))
            rise[row, column + 1] += crossed * (x - column)
    cover = np.empty((height, width), np.uint8)
    for row in range(height):
        total = np.float32(0)
        level = np.uint8(0)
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
        a = polygon[i - 1]
        b = polygon[i]
        first_row = max(int(np.ceil(min(a.imag, b.imag))), 0)
        end_row = min(int(np.ceil(max(a.imag, b.imag))), height)
        way = 1 if b.imag < a.imag else -1
        for row in range(first_row, end_row):
            x = a.real + (row - a.imag) / (b.imag - a.imag) * (b.real - a.real)
            column = min(max(int(np.ceil(x)), 0), width)
            winding[row, column] += way
    inside = np.empty((height, width), np.bool_)
    for row in range(height):
        total = 0
        for column in range(width):
            total += winding[row, column]
            inside[row, column] = total > 0
    return inside
