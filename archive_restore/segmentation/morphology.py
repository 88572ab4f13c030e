"""Small operations on masks, which are 0 or 255."""

from __future__ import annotations

import cv2
import numpy as np

HALF_COVERED = 127  # an alpha above this is inside


def disc(radius_px: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1, 2 * radius_px + 1))


def square(side_px: int) -> np.ndarray:
    return np.ones((side_px, side_px), np.uint8)


def above(values: np.ndarray, threshold: float) -> np.ndarray:
    return cv2.compare(values, threshold, cv2.CMP_GT)


def opened(mask: np.ndarray, side_px: int) -> np.ndarray:
    """Without whatever is too thin to hold a square of this side."""
    return cv2.morphologyEx(mask, cv2.MORPH_OPEN, square(side_px))


def local_range(picture: np.ndarray) -> np.ndarray:
    """The highest value less the lowest, among each pixel and its eight neighbours."""
    return cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, square(3))


def depth_px(mask: np.ndarray) -> np.ndarray:
    """How far inside the mask each pixel is."""
    return cv2.distanceTransform(mask, cv2.DIST_L2, 3)


def as_complex(contour: np.ndarray) -> np.ndarray:
    """An OpenCV contour, (n, 1, 2), as points x + iy."""
    return contour[:, 0] @ np.array([1, 1j])


def closed_steps(curve: np.ndarray) -> np.ndarray:
    """(n, 2): the start and end of each side of a closed curve."""
    return np.stack([np.roll(curve, 1), curve], 1)
