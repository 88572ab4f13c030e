"""A strip that was cropped closely may keep a rim of its backing, too thin for it to look like a plate."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.segmentation.backing import are_distinct, differ_in_hue, untinting
from archive_restore.segmentation.detections import Box, Cover, Cutout
from archive_restore.segmentation.morphology import HALF_COVERED, above, disc

LEAST_WIDTH_PX = 16  # a narrower scan has no room for a rim beside its strip
ROWS_SAMPLED = 600
CORE_SHARE = 0.2  # of the width: the middle, where the strip lies
LEAST_SIDE_SHARE = 0.3  # of a long side, past what print takes up. A grey rim needs both sides, or it may be a rule
MOST_CORE_RATIO = 0.25  # print is about as common in the middle as at the side, and backing is far rarer there
SEEN_WIDTH_PX = 64  # the segmenter sees the scan about this wide,
MARGIN_PX = 12  # with this much more backing round it
LEAST_LENGTH_SHARE = 0.8  # of the scan; if the strip that is left is shorter, the rim was print
FRINGE_SHARE = 0.012  # of the width: how deep the backing's colour bleeds into the paper
MOST_FRINGE_PX = 3


class _Rim(NamedTuple):
    colour: np.ndarray
    paper: np.ndarray  # the strip's own colour


def _find_rim(pixels: np.ndarray) -> _Rim | None:
    """If any backing shows along the sides of a narrow scan."""
    upright = pixels if pixels.shape[0] >= pixels.shape[1] else pixels.transpose(1, 0, 2)
    height, width = upright.shape[:2]
    if width < LEAST_WIDTH_PX:
        return None
    rows = upright[:: height // ROWS_SAMPLED + 1].astype(np.float32)
    reach_px = round(CORE_SHARE * width / 2)
    core = rows[:, width // 2 - reach_px : width // 2 + reach_px].reshape(-1, 3)
    sides = rows[:, [0, -1]]
    paper = np.median(core, axis=0)
    for is_unlike, sides_needed in ((differ_in_hue, 1), (are_distinct, 2)):
        unlike = is_unlike(sides, paper)
        printed = is_unlike(core, paper)
        if np.count_nonzero(unlike.mean(0) - printed.mean() > LEAST_SIDE_SHARE) < sides_needed:
            continue
        colour = np.median(sides[unlike], axis=0)
        like_the_rim = printed & ~are_distinct(core, colour)
        if like_the_rim.mean() < MOST_CORE_RATIO * unlike.mean():
            return _Rim(colour, paper)
    return None


def _cover_at_full_size(pixels: np.ndarray, rim: _Rim, cover: Cover) -> np.ndarray:
    height, width = pixels.shape[:2]
    zoom = min(SEEN_WIDTH_PX / min(height, width), 1)
    small = cv2.resize(pixels, (round(width * zoom), round(height * zoom)), interpolation=cv2.INTER_AREA)
    plate = cv2.copyMakeBorder(small, *[MARGIN_PX] * 4, cv2.BORDER_CONSTANT, value=rim.colour.tolist())
    covered = cover(plate, np.full_like(plate, rim.colour))[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]
    if differ_in_hue(rim.colour, rim.paper):  # the rim's brightness varies with the strip's shadow, but not its hue
        covered = np.minimum(covered, cv2.transform(small, untinting(rim.colour, rim.paper)))
    return cv2.resize(covered, (width, height), interpolation=cv2.INTER_LINEAR)


def shred_without_rim(pixels: np.ndarray, cover: Cover) -> Cutout | None:
    """None if the scan shows no rim."""
    rim = _find_rim(pixels)
    if not rim:
        return None
    covered = _cover_at_full_size(pixels, rim, cover)
    outlines, _ = cv2.findContours(above(covered, HALF_COVERED), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return None
    outline = max(outlines, key=cv2.contourArea)
    box = Box(*cv2.boundingRect(outline))
    if max(box.width, box.height) < LEAST_LENGTH_SHARE * max(covered.shape):
        return None
    solid = cv2.drawContours(np.zeros_like(covered), [outline], 0, 255, cv2.FILLED)
    alpha = (covered & cv2.dilate(solid, disc(1))) | cv2.erode(solid, disc(1))
    fringe_px = float(np.clip(round(FRINGE_SHARE * min(covered.shape)), 1, MOST_FRINGE_PX))
    return Cutout(np.ascontiguousarray(box.within(alpha)), box.left, box.top, fringe_px)
