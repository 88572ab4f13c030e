"""Reads a photograph's scale from the ticks of a ruler. The pattern of long and short ticks says what the unit is."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.segmentation.detections import Box, Note

WITH_A_SCALE = ("ruler", "colour chart")
CANNY_LEVELS = (40, 120)
ANGLE_STEP = np.radians(0.2)
LEAST_LINE_VOTES = 50
ROWS_TRIED = 200  # across the region, at most
ROW_THICKNESS_PX = 3
LEAST_TICK_LEVELS = 15  # of contrast with the ground between the ticks
LEAST_PITCH_PX = 3  # finer ticks run together
MOST_PITCH_CHANGE = 0.3  # from one gap to the next. A tick that is missed doubles its gap
FEWEST_TICKS = 31
FADED_SHARE = 0.4  # a tick ends where its contrast falls to this share
LEAST_STEP_PITCHES = 0.3  # one rank of ticks is at least this much longer than the next
LEAST_REGULAR_SHARE = 0.85  # of the ticks, that are as long as the others of their rank


class _Graduation(NamedTuple):
    ticks: int  # from one of the longest to the next
    mm: float  # over that distance
    ranks: tuple[int, ...]  # every so many ticks there is one of a longer rank, which may be left out except the last


GRADUATIONS = (
    _Graduation(10, 10, (5, 10)),
    _Graduation(16, 25.4, (2, 4, 8, 16)),
    _Graduation(32, 25.4, (2, 4, 8, 16, 32)),
)


class RulerReading(NamedTuple):
    start: complex  # two ticks, in the scan's pixels
    end: complex
    mm: float  # between them


NO_RULER = RulerReading(complex("nan"), complex("nan"), math.nan)


def _levelled(grey: np.ndarray) -> tuple[np.ndarray, complex, complex] | None:
    """The picture with its longest straight line level, and the rotation and translation that lead back from there."""
    lines = cv2.HoughLines(cv2.Canny(grey, *CANNY_LEVELS), 1, ANGLE_STEP, LEAST_LINE_VOTES)
    if lines is None or not lines.size:  # OpenCV 4 gives the one, and 5 the other
        return None
    offset_px, normal_angle = lines.reshape(-1, 2)[0].tolist()
    rotation = -1j * np.exp(1j * normal_angle)
    height, width = grey.shape
    corners = np.array([0, width, 1j * height, width + 1j * height]) / rotation
    length_px = math.ceil(np.ptp(corners.real))
    top = max(corners.imag.min(), offset_px - length_px / 3)  # no ruler is wider than a third of its length
    bottom = min(corners.imag.max(), offset_px + length_px / 3)
    translation = rotation * complex(corners.real.min(), top)
    matrix = np.array(
        [[rotation.real, -rotation.imag, translation.real], [rotation.imag, rotation.real, translation.imag]]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    level = cv2.warpAffine(
        grey, matrix, (length_px, math.ceil(bottom - top)), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return cv2.blur(level.astype(np.float32), (1, ROW_THICKNESS_PX)), rotation, translation


def _even_ticks(row: np.ndarray) -> np.ndarray:
    """The columns of the longest run of evenly spaced peaks."""
    from scipy.signal import find_peaks

    peaks, shapes = find_peaks(row, prominence=LEAST_TICK_LEVELS, distance=LEAST_PITCH_PX, width=0)
    if len(peaks) < FEWEST_TICKS:
        return np.empty(0)
    columns = (shapes["left_ips"] + shapes["right_ips"]) / 2
    gaps = np.diff(columns)
    breaks = np.flatnonzero(np.abs(np.diff(gaps)) > MOST_PITCH_CHANGE * gaps[1:]) + 1
    longest = max(np.split(np.arange(len(gaps)), breaks), key=len)
    return columns[longest[0] : longest[-1] + 2]


def _tick_lengths(picture: np.ndarray, row: int, ticks: np.ndarray) -> np.ndarray:
    """Of all but the first and the last, in pitches. Each is followed a little to the side, since it may slant."""
    pitch_px = float(np.median(np.diff(ticks)))
    across = np.ones((1, 2 * int(pitch_px / 3) + 1), np.uint8)
    on_ticks = cv2.dilate(picture, across)[:, ticks[1:-1].round().astype(int)]
    between = cv2.erode(picture, across)[:, ((ticks[1:] + ticks[:-1]) / 2).round().astype(int)]
    contrasts = on_ticks - np.maximum(between[:, 1:], between[:, :-1])
    shows = contrasts > FADED_SHARE * np.median(contrasts[row])
    lengths_px = np.cumprod(shows[row:], axis=0).sum(0) + np.cumprod(shows[row::-1], axis=0).sum(0)
    return lengths_px / pitch_px


def _has_graduation(lengths: np.ndarray, graduation: _Graduation) -> bool:
    """Whether the ticks repeat its pattern, and one in each round is clearly the longest."""
    numbers = np.arange(len(lengths))
    if len(lengths) < 2 * graduation.ticks:
        return False
    by_phase = np.array([np.median(lengths[phase :: graduation.ticks]) for phase in range(graduation.ticks)])
    from_longest = numbers - by_phase.argmax()
    ranks = sum(from_longest % every == 0 for every in graduation.ranks) + np.zeros(len(lengths), int)
    by_rank = np.array([np.median(lengths[ranks == rank]) for rank in range(len(graduation.ranks) + 1)])
    steps = np.diff(by_rank)
    is_regular = np.abs(lengths - by_rank[ranks]) < (by_rank[-1] - by_rank[0]) / 3
    rises = steps[-1] >= LEAST_STEP_PITCHES and steps.min() > -LEAST_STEP_PITCHES
    return bool(rises and is_regular.mean() >= LEAST_REGULAR_SHARE and is_regular[ranks == ranks.max()].mean() > 0.5)


def _readings(picture: np.ndarray) -> Iterator[RulerReading]:
    """On a level picture in which the ticks are bright."""
    for row in range(0, len(picture), len(picture) // ROWS_TRIED + 1):
        ticks = _even_ticks(picture[row])
        if len(ticks) >= FEWEST_TICKS and np.median(np.diff(ticks)) > 0:  # peaks on one plateau share their middle
            lengths = _tick_lengths(picture, row, ticks)
            for graduation in GRADUATIONS:
                if _has_graduation(lengths, graduation):
                    mm = (len(ticks) - 3) * graduation.mm / graduation.ticks
                    yield RulerReading(complex(ticks[1], row), complex(ticks[-2], row), mm)


def read_ruler(pixels: np.ndarray, region: Box) -> RulerReading | None:
    """The longest scale in a region of a scan. None if there is none, or its unit cannot be told."""
    grey = cv2.cvtColor(np.ascontiguousarray(region.within(pixels)[..., :3]), cv2.COLOR_RGB2GRAY)
    levelled = _levelled(grey)
    if not levelled:
        return None
    picture, rotation, translation = levelled
    readings = [*_readings(-picture)] or [*_readings(picture)]
    if not readings:
        return None
    start, end, mm = max(readings, key=lambda reading: reading.mm)
    origin = translation + complex(region.left, region.top)
    return RulerReading(rotation * start + origin, rotation * end + origin, mm)


def longest_ruler(pixels: np.ndarray, notes: Sequence[Note]) -> RulerReading:
    """Among the things that were set aside from a plate. A scale may be printed on a chart as well."""
    regions = [note.box for note in notes if note.set_aside and note.what in WITH_A_SCALE]
    readings = filter(None, (read_ruler(pixels, region) for region in regions))
    return max(readings, key=lambda reading: reading.mm, default=NO_RULER)
