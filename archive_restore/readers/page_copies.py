"""Thumbnails and levels of a pyramid that a file does not mark as such. A small page of its own is no copy."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np

from archive_restore.readers.decode import PictureFile
from archive_restore.readers.rasters import Page

LEAST_SHRINK = 1.4  # of a copy
SHAPE_TOLERANCE_PX = 1.5  # a copy's sides are rounded
COMPARED_PX = 256  # along the longer side, at most: enough to tell two pages of text apart
BLUR_PX = 1.5  # which hides how the copy was resampled
LEAST_CORRELATION = 0.97  # two different pieces, each in the middle of the same backing, are much alike too


def find_copies(data: bytes, pages: dict[int, Page]) -> dict[int, int]:
    """For the number of each page that is a smaller copy of another, that one's number."""

    @cache
    def miniature(number: int) -> np.ndarray:
        grey = cv2.cvtColor(PictureFile(data).decode(number).pixels, cv2.COLOR_RGB2GRAY)
        zoom = min(COMPARED_PX / max(grey.shape), 1)
        size = [max(round(side * zoom), 1) for side in grey.shape[::-1]]
        return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)

    originals = {}
    for number, page in pages.items():
        larger = (other for other in pages if _is_shaped_like_a_copy(page, pages[other]))
        if original := next((other for other in larger if _look_alike(miniature(number), miniature(other))), None):
            originals[number] = original
    return originals


def _is_shaped_like_a_copy(page: Page, original: Page) -> bool:
    shrink = max(original.width, original.height) / max(page.width, page.height, 1)
    misfit_px = max(abs(original.width / shrink - page.width), abs(original.height / shrink - page.height))
    return shrink >= LEAST_SHRINK and misfit_px <= SHAPE_TOLERANCE_PX


def _look_alike(small: np.ndarray, large: np.ndarray) -> bool:
    shrunk = cv2.resize(large, small.shape[::-1], interpolation=cv2.INTER_AREA)
    one, other = (cv2.GaussianBlur(grey.astype(np.float32), (0, 0), BLUR_PX).ravel() for grey in (small, shrunk))
    one -= one.mean()
    other -= other.mean()
    return bool(one @ other > LEAST_CORRELATION * np.linalg.norm(one) * np.linalg.norm(other))
