"""A small picture of a plate that shows what was found on it."""

from __future__ import annotations

import math
from collections.abc import Mapping

import cv2
import numpy as np

from archive_restore.segmentation.detections import Box, Detections
from archive_restore.segmentation.morphology import HALF_COVERED

PREVIEW_PX = 1400  # its longer side, at most
SHEET_PX = 4200  # the side of the picture that shows all the pages of a file, at most
THICK_LINES_FROM_PX = 800
JPEG_QUALITY = 80
_FRAGMENT_BGR = (60, 220, 0)  # green
_SET_ASIDE_BGR = (0, 150, 255)  # orange
_DOUBT_BGR = (60, 40, 255)  # red


def draw_preview(small: np.ndarray, shrink: int, found: Detections) -> bytes:
    """A JPEG. `small` is the scan, `shrink` times smaller."""
    zoom = min(PREVIEW_PX / max(small.shape[:2]), 1)
    size = [max(round(side * zoom), 1) for side in small.shape[1::-1]]
    picture = cv2.resize(cv2.cvtColor(small[..., :3], cv2.COLOR_RGB2BGR), size)
    line_px = 2 if max(size) > THICK_LINES_FROM_PX else 1
    for cutout in found.cutouts:
        solid = (cutout.alpha[::shrink, ::shrink] > HALF_COVERED).view(np.uint8)
        contours, _ = cv2.findContours(solid, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        for contour in contours:
            points = (contour + np.array([cutout.left, cutout.top]) / shrink) * zoom
            cv2.polylines(picture, [np.rint(points).astype(np.int32)], True, _FRAGMENT_BGR, line_px)
    for note in found.notes:
        box = [round(length_px * zoom / shrink) for length_px in note.box]
        cv2.rectangle(picture, box, _SET_ASIDE_BGR if note.set_aside else _DOUBT_BGR, 2)
    return _as_jpeg(picture)


def side_by_side(previews: Mapping[int, bytes]) -> bytes:
    """One JPEG of a file's previews, each with the number of its page. It is empty if there are none."""
    if len(previews) <= 1:
        return b"".join(previews.values())
    columns = math.ceil(math.sqrt(len(previews)))
    pictures = [_numbered(page, jpeg, SHEET_PX // columns) for page, jpeg in previews.items()]
    height, width = np.max([picture.shape[:2] for picture in pictures], axis=0)
    sheet = np.zeros((math.ceil(len(pictures) / columns) * height, columns * width, 3), np.uint8)
    for place, picture in enumerate(pictures):
        row, column = divmod(place, columns)
        Box(column * width, row * height, picture.shape[1], picture.shape[0]).within(sheet)[:] = picture
    return _as_jpeg(sheet)


def _numbered(page: int, jpeg: bytes, longest_px: int) -> np.ndarray:
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    zoom = min(longest_px / max(picture.shape[:2]), 1)
    size = [max(round(side * zoom), 1) for side in picture.shape[1::-1]]
    picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    return cv2.putText(picture, str(page), (6, 26), cv2.FONT_HERSHEY_SIMPLEX, 0.8, _FRAGMENT_BGR, 2)


def _as_jpeg(picture: np.ndarray) -> bytes:
    _, jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    return jpeg.tobytes()
