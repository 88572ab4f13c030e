"""Moves a rough outline onto the piece's true edge, to a fraction of a pixel, at the scan's full size.

The scan is sampled along a short profile across the outline at each of its points. The edge is the first step of colour
from outside that stands out, on a path that holds together from one profile to the next.
"""

from __future__ import annotations

import cv2
import numpy as np
from numba import njit

from archive_restore.geometry.curves import inward_normals, resampled, smoothed

OUTWARD = 8  # samples of each profile outside the rough outline,
INWARD = 8  # and from it inwards
SAMPLE_SPACING = 0.4  # in pixels of the small copy
ROUGH_SMOOTHING = 1.2  # in points of the outline, before it is moved,
SNAPPED_SMOOTHING = 0.7  # and after
NORMAL_REACH = 3  # points to either side
PROFILES_AT_ONCE = 4000  # OpenCV remaps at most 32,767 px a side
HUE_WEIGHT = 0.15  # of a squared step in hue, beside one in brightness
LEAD_IN = 4  # samples; a step nearer than this may be part of the same edge
SATURATION = 0.12  # a step scores as standing out at most 1 / this times
PEAK_WEIGHT = 2  # favours the steepest sample of a step
DRIFT_COST = 0.06  # for each squared sample away from the rough outline
STIFFNESS = 0.12  # the cost for each squared sample that the path moves between two profiles
LONGEST_MOVE = 3  # samples
OUT_OF_REACH = -9.0  # the score of a profile's ends, where no step can be measured
PEAK_FLOOR = 0.4  # the share of a step that its neighbours must exceed to draw the edge towards them


def snap_to_edge(
    pixels: np.ndarray, rough: np.ndarray, shrink: int, noise: float, recolouring: np.ndarray | None = None
) -> np.ndarray:
    """`rough` is a closed curve in the scan's pixels, found on a copy `shrink` times smaller.

    `recolouring` is a matrix for `cv2.transform` that brings the edge out.
    """
    spacing_px = SAMPLE_SPACING * shrink
    curve = resampled(smoothed(rough, ROUGH_SMOOTHING), max(spacing_px, 1.0))
    normals = inward_normals(curve, NORMAL_REACH)
    spots = curve[:, None] + normals[:, None] * spacing_px * np.arange(-OUTWARD, INWARD)
    profiles = [_sample_at(pixels, part) for part in np.array_split(spots, len(spots) // PROFILES_AT_ONCE + 1)]
    if recolouring is not None:
        profiles = [cv2.transform(part, recolouring) for part in profiles]
    steps = _colour_steps(cv2.blur(np.concatenate(profiles), (1, 3)))
    offsets = _refine_path(steps, _best_path(_edge_scores(steps, noise)))
    snapped = smoothed(curve + normals * offsets * spacing_px, SNAPPED_SMOOTHING)
    height, width = pixels.shape[:2]
    x = _hold_to_border(curve.real, snapped.real, width, shrink)
    y = _hold_to_border(curve.imag, snapped.imag, height, shrink)
    return x + 1j * y


def _sample_at(pixels: np.ndarray, spots: np.ndarray) -> np.ndarray:
    left = max(int(spots.real.min()), 0)
    top = max(int(spots.imag.min()), 0)
    window = pixels[top : int(spots.imag.max()) + 2, left : int(spots.real.max()) + 2]
    x = (spots.real - left).astype(np.float32)
    y = (spots.imag - top).astype(np.float32)
    return cv2.remap(window, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _hold_to_border(rough: np.ndarray, snapped: np.ndarray, side_px: int, shrink: int) -> np.ndarray:
    """Along one axis: where the piece runs off the scan, the scan's border is its edge."""
    at_start = rough < shrink
    at_end = rough > side_px - 1 - 2 * shrink
    held = np.where(at_end, side_px - 0.5, snapped)
    return np.where(at_start, -0.5, held)


@njit(cache=True, fastmath=True)
def _colour_steps(profiles: np.ndarray) -> np.ndarray:
    """(profiles, samples): how much the colour changes across each sample."""
    count, length = profiles.shape[:2]
    steps = np.zeros((count, length), np.float32)
    for i in range(count):
        for at in range(1, length - 1):
            red = np.float32(profiles[i, at + 1, 0]) - np.float32(profiles[i, at - 1, 0])
            green = np.float32(profiles[i, at + 1, 1]) - np.float32(profiles[i, at - 1, 1])
            blue = np.float32(profiles[i, at + 1, 2]) - np.float32(profiles[i, at - 1, 2])
            light = 0.3 * red + 0.59 * green + 0.11 * blue
            hue_squared = (red - light) ** 2 + (green - light) ** 2 + (blue - light) ** 2
            steps[i, at] = np.sqrt(light**2 + HUE_WEIGHT * hue_squared)
    return steps


@njit(cache=True, fastmath=True)
def _edge_scores(steps: np.ndarray, noise: float) -> np.ndarray:
    """A shadow's slope comes before the edge and ink after it, so a step counts against the steepest one before it."""
    count, length = steps.shape
    scores = np.full((count, length), OUT_OF_REACH, np.float32)
    for i in range(count):
        steepest_before = np.float32(0)
        for at in range(2, length - 2):
            if at >= LEAD_IN:
                steepest_before = max(steepest_before, steps[i, at - LEAD_IN])
            step = steps[i, at]
            stands_out = (step + noise) / (SATURATION * step + steepest_before + 2 * noise)
            peak = step / (max(steps[i, at - 1], step, steps[i, at + 1]) + 1e-3)
            scores[i, at] = np.log(stands_out) + PEAK_WEIGHT * peak - DRIFT_COST * (at - OUTWARD + 1) ** 2
    return scores


@njit(cache=True, fastmath=True)
def _best_path(scores: np.ndarray) -> np.ndarray:
    """The sample of each profile that the best path takes, by Viterbi's algorithm."""
    count, length = scores.shape
    came_from = np.zeros((count, length), np.int8)
    totals = np.zeros(length, np.float32)
    next_totals = np.empty(length, np.float32)
    for i in range(count):
        for at in range(length):
            best = np.float32(-1e30)
            for before in range(max(at - LONGEST_MOVE, 0), min(at + LONGEST_MOVE + 1, length)):
                total = totals[before] - STIFFNESS * (before - at) ** 2
                if total > best:
                    best = total
                    came_from[i, at] = before
            next_totals[at] = best + scores[i, at]
        totals[:] = next_totals - next_totals[OUTWARD]  # kept small, for float32
    path = np.empty(count, np.int64)
    at = int(totals.argmax())
    for i in range(count - 1, -1, -1):
        path[i] = at
        at = int(came_from[i, at])
    return path


@njit(cache=True, fastmath=True)
def _refine_path(steps: np.ndarray, path: np.ndarray) -> np.ndarray:
    """The centroid of the five steps round each sample of the path, in samples inward from the rough outline."""
    offsets = np.empty(len(path))
    for i in range(len(path)):
        at = path[i]
        weights = np.maximum(steps[i, at - 2 : at + 3] - PEAK_FLOOR * steps[i, at], 0) + 1e-3
        offsets[i] = at + (2 * (weights[4] - weights[0]) + weights[3] - weights[1]) / weights.sum()
    return offsets - OUTWARD
