"""Strips laid side by side have one width, which shows where two of them touch, and where ink cuts one across.

The work is done on a mask in which they stand upright.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.segmentation.regions import LEAST_REGION_PX, Region, connected_regions

ROW_STEP = 8  # between the rows on which the strips' width is measured
LEAST_WIDTH_PX = 6
NARROWEST = 0.7  # in strips' widths: a row of one strip is no narrower than this,
WIDEST = 1.3  # and no wider
CLUMP = 1.5  # what is nowhere this wide is one strip
LONG_STRETCH = 12  # widths
LEAST_SHRED_SHARE = 0.3  # of the mask lies in stretches that long, on a sheet of strips
LEAST_SHREDS = 3
LEAST_STRETCH = 2  # widths; a shorter stretch shows no direction
LONGEST_INK = 1.5  # widths: a headline or a black bar across a strip
IN_LINE = 0.4  # widths: a stretch this near a strip's course is more of that strip
LEAST_COURSE = 6  # widths that a strip must run alone, to be followed
END_ROWS = 8  # widths: a course runs on in the direction of so much of its end
EDGE_ROOM_PX = 1.5  # beside a strip that is parted from others
MOST_LEFT_OVER = 0.25  # of a clump; if more lies along no course, it is left as it is


class _Course(NamedTuple):
    """The middle of a strip, in the rows where it lies alone."""

    rows: np.ndarray  # ascending
    columns: np.ndarray

    def at(self, rows: np.ndarray, width_px: float) -> np.ndarray:
        end = round(END_ROWS * width_px)
        above = np.polyval(np.polyfit(self.rows[:end], self.columns[:end], 1), rows)
        below = np.polyval(np.polyfit(self.rows[-end:], self.columns[-end:], 1), rows)
        within = np.interp(rows, self.rows, self.columns)
        return np.select([rows < self.rows[0], rows > self.rows[-1]], [above, below], within)


def _usual_width_px(mask: np.ndarray) -> float:
    """Of the run along a row that the median pixel lies in."""
    steps = np.flatnonzero(np.diff(np.pad(mask[::ROW_STEP] > 0, [(0, 0), (1, 1)]).ravel()))
    runs_px = np.sort(steps[1::2] - steps[::2])
    return float(runs_px[np.searchsorted(runs_px.cumsum(), runs_px.sum() / 2)]) if len(runs_px) else 0


def _at_least_as_wide(mask: np.ndarray, width_px: float) -> np.ndarray:
    row = np.ones((1, round(width_px) | 1), np.uint8)
    return cv2.morphologyEx(mask, cv2.MORPH_OPEN, row, borderType=cv2.BORDER_CONSTANT, borderValue=0)


def _lone_stretches(mask: np.ndarray, width_px: float, least_widths: float) -> list[Region]:
    """Where a strip lies alone, the longest first."""
    alone = _at_least_as_wide(mask, NARROWEST * width_px) & ~_at_least_as_wide(mask, WIDEST * width_px)
    least_px = least_widths * width_px
    stretches = [part for part in connected_regions(alone, least_px) if len(part.mask) >= least_px]
    return sorted(stretches, key=lambda stretch: -len(stretch.mask))


def _is_sheet_of_shreds(mask: np.ndarray, width_px: float) -> bool:
    if not LEAST_WIDTH_PX <= width_px <= len(mask) / LONG_STRETCH:
        return False
    stretches = _lone_stretches(mask, width_px, LONG_STRETCH)
    area_px = sum(stretch.area_px for stretch in stretches)
    return len(stretches) >= LEAST_SHREDS and area_px > LEAST_SHRED_SHARE * cv2.countNonZero(mask)


def _course_of(stretch: Region) -> _Course:
    inside = stretch.mask[1:-1] > 0
    columns = inside @ np.arange(inside.shape[1]) / inside.sum(1)
    return _Course(np.arange(len(inside)) + stretch.top + 1, columns + stretch.left)


def _runs_on(course: _Course, stretch: _Course, width_px: float) -> bool:
    if np.isin(stretch.rows, course.rows).any():
        return False
    nearest = np.abs(stretch.rows[:, None] - course.rows[[0, -1]]).min(1).argmin()
    return bool(abs(course.at(stretch.rows, width_px)[nearest] - stretch.columns[nearest]) < IN_LINE * width_px)


def _courses(mask: np.ndarray, width_px: float) -> list[_Course]:
    courses: list[_Course] = []
    for stretch in map(_course_of, _lone_stretches(mask, width_px, LEAST_STRETCH)):
        number = next((number for number, course in enumerate(courses) if _runs_on(course, stretch, width_px)), None)
        if number is None:
            courses.append(stretch)
            continue
        rows = np.r_[courses[number].rows, stretch.rows]
        columns = np.r_[courses[number].columns, stretch.columns]
        courses[number] = _Course(np.sort(rows), columns[np.argsort(rows)])
    return [course for course in courses if len(course.rows) >= LEAST_COURSE * width_px]


def _combed(clump: Region, width_px: float) -> list[Region]:
    """The strips that it is made of, without any stain or tape that clings to them."""
    if not _at_least_as_wide(clump.mask, CLUMP * width_px).any():
        return [clump]
    courses = _courses(clump.mask, width_px)
    if not courses:
        return [clump]
    height, width = clump.mask.shape
    middles = np.array([course.at(np.arange(height), width_px) for course in courses], np.float32)
    off_course_px = np.abs(np.arange(width, dtype=np.float32) - middles[..., None])
    is_near = off_course_px.min(0) < width_px / 2 + EDGE_ROOM_PX
    if np.count_nonzero(clump.mask[~is_near]) > MOST_LEFT_OVER * clump.area_px:
        return [clump]
    nearest = off_course_px.argmin(0)
    shreds = []
    for number in range(len(courses)):
        own = np.where(is_near & (nearest == number), clump.mask, 0)
        parts = sorted(connected_regions(own, LEAST_REGION_PX, clump.left, clump.top), key=lambda part: part.area_px)
        shreds += [replace(part, parted=len(courses) > 1) for part in parts[-1:]]
    return shreds


def _overhangs(mask: np.ndarray, surround: np.ndarray, width_px: float) -> np.ndarray:
    """A strip's side cannot be seen where it hangs over its card onto a white lid. It lies a width from the other."""
    width = round(width_px)
    unseen = cv2.dilate(surround, np.ones((1, width | 1), np.uint8))
    long_sides = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((LEAST_STRETCH * width + 1, 1), np.uint8))
    row = np.ones((1, width), np.uint8)
    right_sides = long_sides & ~np.roll(long_sides, -1, axis=1) & ~unseen
    left_sides = long_sides & ~np.roll(long_sides, 1, axis=1) & ~unseen
    return unseen & (cv2.dilate(right_sides, row, anchor=(0, 0)) | cv2.dilate(left_sides, row, anchor=(width - 1, 0)))


def _upright_shreds(mask: np.ndarray, marked: np.ndarray, surround: np.ndarray) -> list[Region] | None:
    width_px = _usual_width_px(mask)
    if not _is_sheet_of_shreds(mask, width_px):
        return None
    column = np.ones((round(LONGEST_INK * width_px) | 1, 1), np.uint8)
    bridged = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, column)
    whole = mask | (bridged & cv2.morphologyEx(marked | mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)))
    whole |= _overhangs(whole, surround, width_px)
    return [shred for clump in connected_regions(whole, LEAST_REGION_PX) for shred in _combed(clump, width_px)]


def shreds_in(mask: np.ndarray, marked: np.ndarray, surround: np.ndarray) -> list[Region] | None:
    """All that lies on a sheet of strips, or None if it is no such sheet. `marked` is what differs from the backing."""
    if upright := _upright_shreds(mask, marked, surround):
        return upright
    level = _upright_shreds(cv2.transpose(mask), cv2.transpose(marked), cv2.transpose(surround))
    return level and [Region(cv2.transpose(shred.mask), shred.top, shred.left, shred.parted) for shred in level]
