"""Whether a mask file belongs to its scan as it lies: one that was made for another, or before a turn, cuts nonsense.

A user's mask may be rough, generous or tight, and may leave pieces out, so it is refused only on plain evidence.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.segmentation.detections import Cutout
from archive_restore.segmentation.morphology import HALF_COVERED, above, depth_px, disc, local_range

JUDGED_PX = 640  # the longer side of the copy on which it is judged
LEEWAY_PX = 3  # by which an outline that was drawn by hand may miss the edge
FLANK_PX = 8  # the flanks of the outline reach from the leeway to here
LEAST_FLANK_PX = 50  # with less to judge by, a mask is believed
ON_EDGES_CONTRAST = 1.8  # an outline with this much runs along the pieces' edges
TURNED_ADVANTAGE = 1.5  # in contrast, with which the mask would lie better turned or mirrored
ORDINARY_LINE = 0.7  # as a quantile: past the half of the lines that may lie on plain backing, and short of an edge
NOISE_LEVELS = 2.0  # of a step of colour
BACKING_SPREADS = 4  # a colour within this many median deviations of the backing's is the backing,
LEAST_BACKING_LEVELS = 12  # and so is one within this many levels
ASTRAY_SHARE = 0.12  # of a flank: so much backing inside the outline, and so much piece outside it, is no accident
BARE_SHARE = 0.95  # of a mask that holds nothing but backing


class Fit(NamedTuple):
    is_plausible: bool
    contrast: float  # see `_contrast`


def judge_fit(pixels: np.ndarray, cutouts: Sequence[Cutout]) -> Fit:
    colours, inside = _small_copies(pixels, cutouts)
    steps = local_range(colours).max(2)
    contrast = _contrast(steps, inside)
    if contrast >= ON_EDGES_CONTRAST:
        return Fit(is_plausible=True, contrast=contrast)
    best_otherwise = max(_contrast(steps, other) for other in _laid_otherwise(inside))
    was_turned = best_otherwise >= max(ON_EDGES_CONTRAST, TURNED_ADVANTAGE * contrast)
    return Fit(not (was_turned or _strays(colours, inside)), contrast)


def _contrast(steps: np.ndarray, inside: np.ndarray) -> float:
    """Of the lines beside the outline, the usual step of colour on the sharpest over that on an ordinary one."""
    depths_px = np.rint(depth_px(inside) - depth_px(~inside))
    is_near = np.abs(depths_px) <= FLANK_PX
    if is_near.sum() < LEAST_FLANK_PX:
        return 1
    log_steps = np.log(steps[is_near] + NOISE_LEVELS)  # so that a few sharp crossings count for little
    lines = depths_px[is_near]
    usual_steps = [np.exp(log_steps[lines == line].mean()) for line in np.unique(lines)]
    return float(np.max(usual_steps) / np.quantile(usual_steps, ORDINARY_LINE))


def _laid_otherwise(inside: np.ndarray) -> list[np.ndarray]:
    """Turned and mirrored, in every way that keeps its size."""
    ways = [np.rot90(side, turns) for side in (inside, inside.T) for turns in range(4)]
    return [np.ascontiguousarray(way) for way in ways[1:] if way.shape == inside.shape]


def _strays(colours: np.ndarray, inside: np.ndarray) -> bool:
    """Whether the outline runs across both pieces and backing, or holds only backing while pieces lie elsewhere."""
    closed = cv2.morphologyEx(inside, cv2.MORPH_CLOSE, disc(FLANK_PX // 2))
    inner_flank = (cv2.erode(inside, disc(LEEWAY_PX)) > 0) & (cv2.erode(inside, disc(FLANK_PX)) == 0)
    outside = cv2.dilate(closed, disc(LEEWAY_PX)) == 0
    outer_flank = outside & (cv2.dilate(closed, disc(FLANK_PX)) > 0)
    if min(inner_flank.sum(), outer_flank.sum()) < LEAST_FLANK_PX:
        return False
    is_backing = _is_backing(colours, outside)
    backing_inside = is_backing[inner_flank].mean()
    pieces_outside = 1 - is_backing[outer_flank].mean()
    crosses_the_pieces = min(backing_inside, pieces_outside) > ASTRAY_SHARE
    misses_the_pieces = is_backing[inside > 0].mean() > BARE_SHARE and (~is_backing).sum() > (inside > 0).sum() / 2
    return bool(crosses_the_pieces or misses_the_pieces)


def _small_copies(pixels: np.ndarray, cutouts: Sequence[Cutout]) -> tuple[np.ndarray, np.ndarray]:
    """Of the scan, with nothing left under what is transparent, and of the mask."""
    height, width = pixels.shape[:2]
    covered = np.zeros((height, width), np.uint8)
    for cutout in cutouts:
        window = cutout.box.within(covered)
        np.maximum(window, cutout.alpha, out=window)
    zoom = min(JUDGED_PX / max(height, width), 1)
    size = (max(round(width * zoom), 1), max(round(height * zoom), 1))
    colours = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    if colours.shape[2] == 4:
        colours = cv2.cvtColor(colours, cv2.COLOR_RGBA2mRGBA)
    return colours, above(cv2.resize(covered, size, interpolation=cv2.INTER_AREA), HALF_COVERED)


def _is_backing(colours: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Whatever is like most of what the mask leaves out."""
    distances = np.abs(colours - np.median(colours[outside], axis=0).astype(np.float32)).max(2)
    return distances <= max(BACKING_SPREADS * np.median(distances[outside]), LEAST_BACKING_LEVELS)
