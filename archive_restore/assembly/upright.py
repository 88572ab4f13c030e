"""Lays an assembly on its canvas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.geometry.curves import as_xy
from archive_restore.geometry.poses import Pose

MARGIN_PX = 3.0
# A hull runs along the bounding box where it is within this share of the box's size, and a pixel more.
NEAR_SIDE_SHARE = 0.012
NEAR_SIDE_PX = 1
LEAST_SIDE_SHARE = 0.3  # of a side of the box, that hulls must run along for it to be the side of a sheet
QUARTER_TURNS = 1j ** np.arange(4)


class OnCanvas(NamedTuple):
    pose: Pose  # from the assembly's frame to the canvas
    room_px: float  # the area that it lacks if it has all four sides of a sheet, and otherwise infinity


def _squaring_rotation(points: np.ndarray, rotations: np.ndarray) -> complex:
    """Of the four that square the smallest rectangle with the axes, the one that leaves fragments most as scanned."""
    _, _, degrees = cv2.minAreaRect(as_xy(points - points.mean()).astype(np.float32))
    choices = np.exp(-1j * np.radians(degrees)) * QUARTER_TURNS
    return choices[np.argmax((choices * rotations.sum()).real)]


def _has_all_sides(starts: np.ndarray, ends: np.ndarray, box_area_px: float) -> bool:
    """Whether the hulls' edges, from `starts` to `ends`, run along every side of their bounding box."""
    lengths_px = np.abs(ends - starts)
    for turn in QUARTER_TURNS:  # which brings each side to the left in turn
        turned_ends = turn * ends
        limit = turned_ends.real.min() + NEAR_SIDE_SHARE * box_area_px**0.5 + NEAR_SIDE_PX
        along_side = np.maximum(turned_ends.real, (turn * starts).real) < limit
        if lengths_px[along_side].sum() <= LEAST_SIDE_SHARE * np.ptp(turned_ends.imag):
            return False
    return True


def upright(hulls: Sequence[np.ndarray], rotations: np.ndarray, area_px: float, squared: bool) -> OnCanvas:
    """Squares an assembly with the axes, unless it is `squared` already, and moves it to the canvas's corner.

    `hulls` are those of its fragments in its frame, `rotations` their poses' and `area_px` their total area.
    """
    points = np.concatenate(hulls)
    previous_points = np.concatenate([np.roll(hull, 1) for hull in hulls])
    rotation = 1 + 0j if squared else _squaring_rotation(points, rotations)
    points = rotation * points
    translation = complex(MARGIN_PX - points.real.min(), MARGIN_PX - points.imag.min())
    box_area_px = np.ptp(points.real) * np.ptp(points.imag)
    is_sheet = _has_all_sides(rotation * previous_points, points, box_area_px)
    return OnCanvas((rotation, translation), box_area_px - area_px if is_sheet else np.inf)
