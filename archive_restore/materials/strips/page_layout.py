"""Lays the strips of a page edge to edge, each straightened, so that its lines of text run on. A locked gap is kept.

The work is done in the page's frame, in which strips run downwards. A rotation takes that frame to the canvas.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from archive_restore.geometry.curves import unit
from archive_restore.geometry.poses import Pose
from archive_restore.geometry.remapping import remap_rows
from archive_restore.materials.drawing import Reshaped
from archive_restore.materials.strips.straightening import Straight, straighten

SMOOTHING = 1 / 100  # of a strip's length: a gap shorter than this is a loss, and is not closed by bending the strip
# Of a strip's width. The assembler's own poses leave under a hundredth, so more was put there by a person.
LEAST_KEPT_GAP_SHARE = 1 / 25
MARGIN_PX = 2  # beside each strip, for the pixels that its edges partly cover


class _Reaches(NamedTuple):
    """How far the paper reaches from the spine. Each array is (strips, rows of the page)."""

    left_px: np.ndarray
    right_px: np.ndarray


def lay_strips(fragments: Sequence[np.ndarray], poses: Sequence[Pose]) -> Reshaped:
    """New pixels and poses for the same strips. The poses give their order, their way up, their slip and any gaps."""
    straightened = [straighten(rgba, abs(rotation)) for rgba, (rotation, _) in zip(fragments, poses, strict=True)]
    strips = [strip for strip in straightened if strip]
    if len(strips) < len(fragments):  # a speck cannot be straightened
        return Reshaped(list(fragments), list(poses))
    spines = [_posed_spine(strip, pose) for strip, pose in zip(strips, poses, strict=True)]
    to_canvas = _page_rotation(spines[0])
    strips = [_downwards(strip, spine, to_canvas) for strip, spine in zip(strips, spines, strict=True)]
    middles = np.array([spine.mean() for spine in spines]) / to_canvas
    lengths_px = np.array([len(strip.spine) for strip in strips])
    tops = np.rint(middles.imag - lengths_px / 2).astype(int)
    page_rows = np.arange(tops.min(), (tops + lengths_px).max())
    reaches = _reaches(strips, tops, page_rows)
    left_to_right = np.argsort(middles.real)
    gaps_px = _kept_gaps_px([strips[place] for place in left_to_right], middles.real[left_to_right])
    columns = _spine_columns(reaches, left_to_right, gaps_px)
    pixels = []
    corners = []
    for place, strip in enumerate(strips):
        first_row = tops[place] - page_rows[0]
        own = np.s_[place, first_row : first_row + lengths_px[place]]
        left = int((columns[own] - reaches.left_px[own]).min()) - MARGIN_PX
        right = int((columns[own] + reaches.right_px[own]).max()) + MARGIN_PX
        pixels.append(_bent(strip, columns[own], left, right))
        corners.append(complex(left, tops[place]))
    return Reshaped(pixels, _poses_on_canvas(pixels, corners, to_canvas))


def _posed_spine(strip: Straight, pose: Pose) -> np.ndarray:
    """The pose's zoom is in the straightened strip already."""
    rotation, translation = pose
    return unit(np.array(rotation)) * strip.spine + translation


def _page_rotation(spine: np.ndarray) -> complex:
    """From the page's frame to a canvas on which a strip has this spine."""
    run = spine[-1] - spine[0]
    return 1 + 0j if abs(run.imag) >= abs(run.real) else -1j


def _downwards(strip: Straight, spine: np.ndarray, to_canvas: complex) -> Straight:
    run = (spine[-1] - spine[0]) / to_canvas
    return strip if run.imag > 0 else strip.turned()


def _reaches(strips: Sequence[Straight], tops: np.ndarray, page_rows: np.ndarray) -> _Reaches:
    """Above and below a strip, its ends' values go on."""
    left_px = []
    right_px = []
    for strip, top in zip(strips, tops, strict=True):
        own_rows = np.arange(len(strip.spine))
        left_px.append(np.interp(page_rows - top, own_rows, strip.turned().reach_px()[::-1]))
        right_px.append(np.interp(page_rows - top, own_rows, strip.reach_px()))
    return _Reaches(np.array(left_px), np.array(right_px))


def _kept_gaps_px(strips: Sequence[Straight], columns: np.ndarray) -> np.ndarray:
    """What the poses leave between each strip and the next, from left to right, where that is more than a rounding."""
    right_px = np.array([strip.reach_px().mean() for strip in strips[:-1]])
    left_px = np.array([strip.turned().reach_px().mean() for strip in strips[1:]])
    touching_px = right_px + left_px
    gaps_px = np.diff(columns) - touching_px
    return np.where(np.abs(gaps_px) > LEAST_KEPT_GAP_SHARE * touching_px, gaps_px, 0)


def _spine_columns(reaches: _Reaches, left_to_right: np.ndarray, gaps_px: np.ndarray) -> np.ndarray:
    """(strips, rows of the page): where each spine must run for its strip to touch the next, or to keep its gap."""
    row_count = reaches.left_px.shape[1]
    steps = reaches.right_px[left_to_right[:-1]] + reaches.left_px[left_to_right[1:]]
    steps = gaussian_filter1d(steps, SMOOTHING * row_count, mode="nearest") + gaps_px[:, None]
    columns = np.empty(reaches.left_px.shape)
    columns[left_to_right] = np.cumsum(np.r_[np.zeros((1, row_count)), steps], axis=0)
    return columns - columns.mean(0)  # the blades run straight, on average


def _bent(strip: Straight, spine_columns: np.ndarray, left: int, right: int) -> np.ndarray:
    """RGBA of the page's columns `left` to `right`, with each row of the strip slid to put its spine in its column."""
    x = (np.arange(left, right + 1) - spine_columns[:, None] + strip.middle).astype(np.float32)
    return cv2.cvtColor(remap_rows(strip.image, x), cv2.COLOR_mRGBA2RGBA)


def _poses_on_canvas(pixels: Sequence[np.ndarray], corners: Sequence[complex], to_canvas: complex) -> list[Pose]:
    """From each picture's top left corner in the page's frame. The page begins at the canvas's origin."""
    far_corners = [corner + complex(rgba.shape[1], len(rgba)) for rgba, corner in zip(pixels, corners, strict=True)]
    reached = to_canvas * np.array([*corners, *far_corners])
    origin = complex(reached.real.min(), reached.imag.min())
    return [(to_canvas, to_canvas * corner - origin) for corner in corners]
