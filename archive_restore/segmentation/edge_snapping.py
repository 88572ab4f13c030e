"""Moves a rough outline onto the piece's true edge, to a fraction of a pixel, at the scan's full size."""

from __future__ import annotations

import cv2
import numpy as np
from numba import njit

from archive_restore.geometry.curves import inward_normals, resampled, smoothed

OUTWARD, INWARD = 8, 8  # samples of each profile across the edge
STIFFNESS = 0.12


@njit(cache=True, fastmath=True)
def _best_offsets(profiles: np.ndarray, noise: float) -> np.ndarray:
    """For each profile, where the edge is: the first step from outside that stands out, on a path that holds together.

    A shadow's slope comes before the edge and ink after it, so a step counts against the steepest one before it.
    """
    count, depth = profiles.shape[:2]
    steps, scores = np.zeros((count, depth), np.float32), np.full((count, depth), -9.0, np.float32)
    for i in range(count):
        for t in range(1, depth - 1):
            r = np.float32(profiles[i, t + 1, 0]) - np.float32(profiles[i, t - 1, 0])
            g = np.float32(profiles[i, t + 1, 1]) - np.float32(profiles[i, t - 1, 1])
            b = np.float32(profiles[i, t + 1, 2]) - np.float32(profiles[i, t - 1, 2])
            light = 0.3 * r + 0.59 * g + 0.11 * b
            steps[i, t] = np.sqrt(light**2 + 0.15 * ((r - light) ** 2 + (g - light) ** 2 + (b - light) ** 2))
        before = np.float32(0)
        for t in range(2, depth - 2):
            before = max(before, steps[i, t - 4]) if t >= 4 else before
            stands_out = (steps[i, t] + noise) / (0.12 * steps[i, t] + before + 2 * noise)
            peak = steps[i, t] / (max(steps[i, t - 1], steps[i, t], steps[i, t + 1]) + 1e-3)
            scores[i, t] = np.log(stands_out) + 2 * peak - 0.06 * (t - OUTWARD + 1) ** 2
    came, totals, following = (
        np.zeros((count, depth), np.int8),
        np.zeros(depth, np.float32),
        np.empty(depth, np.float32),
    )
    for i in range(count):
        for t in range(depth):
            best = np.float32(-1e30)
            for s in range(max(t - 3, 0), min(t + 4, depth)):
                if totals[s] - STIFFNESS * (s - t) ** 2 > best:
                    best, came[i, t] = totals[s] - STIFFNESS * (s - t) ** 2, s
            following[t] = best + scores[i, t]
        totals[:] = following - following[OUTWARD]
    offsets, t = np.empty(count), int(totals.argmax())
    for i in range(count - 1, -1, -1):
        weights = np.maximum(steps[i, t - 2 : t + 3] - 0.4 * steps[i, t], 0) + 1e-3
        offsets[i] = t + (2 * (weights[4] - weights[0]) + weights[3] - weights[1]) / weights.sum()
        t = int(came[i, t])
    return offsets - OUTWARD


def snap_to_edge(pixels: np.ndarray, rough: np.ndarray, shrink: int, noise: float) -> np.ndarray:
    """`rough` is a closed curve in the scan's pixels, found on a copy `shrink` times smaller."""
    spacing_px = 0.4 * shrink
    curve = resampled(smoothed(rough, 1.2), max(spacing_px, 1.0))
    normals = inward_normals(curve, 3)
    spots = curve[:, None] + normals[:, None] * spacing_px * np.arange(-OUTWARD, INWARD)
    profiles = []
    for part in np.array_split(spots, len(spots) // 4000 + 1):  # OpenCV remaps at most 32,767 px a side
        left, top = (max(int(axis.min()), 0) for axis in (part.real, part.imag))
        window = pixels[top : int(part.imag.max()) + 2, left : int(part.real.max()) + 2]
        x, y = (part.real - left).astype(np.float32), (part.imag - top).astype(np.float32)
        profiles.append(cv2.remap(window, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
    offsets = _best_offsets(cv2.blur(np.concatenate(profiles), (1, 3)), noise)
    snapped = smoothed(curve + normals * offsets * spacing_px, 0.7)
    height, width = pixels.shape[:2]
    x = np.where(curve.real < shrink, -0.5, np.where(curve.real > width - 1 - 2 * shrink, width - 0.5, snapped.real))
    y = np.where(curve.imag < shrink, -0.5, np.where(curve.imag > height - 1 - 2 * shrink, height - 0.5, snapped.imag))
    return x + 1j * y  # where the piece runs off the scan, the scan's border is its edge
