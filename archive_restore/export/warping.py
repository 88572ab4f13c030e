"""Resamples a picture into a pose, whatever its size."""

from __future__ import annotations

import math

import cv2
import numpy as np

from archive_restore.geometry.poses import Pose, compose, invert, to_matrix

MAX_SIDE_PX = 32_000  # OpenCV holds coordinates in 16 bits
KERNEL_REACH_PX = 3  # of the widest interpolation used, with room for rounding


def corners_of(width: int, height: int) -> np.ndarray:
    return np.array([0, width, 1j * height, width + 1j * height])


def warped(rgba: np.ndarray, pose: Pose, width: int, height: int, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """The picture in this pose, on a clear canvas of this size."""
    if max(width, height, *rgba.shape[:2]) <= MAX_SIDE_PX:
        return cv2.warpAffine(rgba, to_matrix(pose), (width, height), flags=interpolation)
    canvas = np.zeros((height, width, 4), np.uint8)
    block_px = max(int(MAX_SIDE_PX / 2 * min(abs(pose[0]), 1)), 1)  # what it shows of the picture fits, at any angle
    for top in range(0, height, block_px):
        for left in range(0, width, block_px):
            block = canvas[top : top + block_px, left : left + block_px]
            _fill_block(block, rgba, compose((1, -complex(left, top)), pose), interpolation)
    return canvas


def _fill_block(block: np.ndarray, rgba: np.ndarray, pose: Pose, interpolation: int) -> None:
    """Hands OpenCV only the part of the picture that the block shows."""
    height, width = block.shape[:2]
    rotation, translation = invert(pose)
    shown = rotation * corners_of(width, height) + translation
    columns = _span(shown.real)
    rows = _span(shown.imag)
    part = rgba[rows, columns]
    if part.size:
        matrix = to_matrix(compose(pose, (1, complex(columns.start, rows.start))))
        block[:] = cv2.warpAffine(part, matrix, (width, height), flags=interpolation)


def _span(coordinates: np.ndarray) -> slice:
    first = math.floor(coordinates.min()) - KERNEL_REACH_PX
    last = math.ceil(coordinates.max()) + KERNEL_REACH_PX
    return slice(max(first, 0), max(last, 0))
