"""Tears a rectangle into polygons, one tear at a time, as hands or scissors would."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numba import njit

from archive_restore.geometry.curves import resampled, signed_area

ATTEMPTS_PER_PIECE = 40


@dataclass(frozen=True)
class TearStyle:
    waviness: float = 0.06  # how far a tear wanders, as a share of its length
    roughness_px: float = 0.6  # the height of its small teeth
    straight_share: float = 0.15  # the share of the tears' length that is dead straight
    squareness: float = 0.0  # the chance that a tear halves its piece along an axis
    stacking: float = 0.0  # the chance that a tear follows the last one, as when pieces are torn in a stack


def noise_profile(rng: np.random.Generator, count: int, wavelength: float) -> np.ndarray:
    """Periodic noise of unit spread that holds mostly waves longer than `wavelength` samples."""
    frequencies = np.fft.rfftfreq(count)
    gains = 1 / (1 + (frequencies * wavelength) ** 2)
    gains[0] = 0
    profile = np.fft.irfft(np.fft.rfft(rng.standard_normal(count)) * gains, count)
    return profile / (profile.std() + 1e-9)


@njit(cache=True)
def _stays_inside(tear: np.ndarray, polygon: np.ndarray) -> bool:
    """Whether a tear between two points of a polygon keeps clear of its edge, so that it leaves no sliver."""
    stride = max(len(tear) // 60, 1)
    for i in range(3, len(tear) - 3, stride):
        z, clearance, inside = tear[i], min(0.3 * min(i, len(tear) - 1 - i), max(9.0, 0.05 * len(tear))), False
        for j in range(len(polygon)):
            a, b = polygon[j - 1] - z, polygon[j] - z
            if b.real**2 + b.imag**2 < clearance**2:
                return False
            if (a.imag > 0) != (b.imag > 0) and a.real - a.imag / (b.imag - a.imag) * (b.real - a.real) > 0:
                inside = not inside
        if not inside:
            return False
    return True


def _wander(rng: np.random.Generator, style: TearStyle) -> np.ndarray:
    """A tear's large shape: its sideways offset at 256 steps, as a share of its length."""
    wavelength = 512 / rng.uniform(1, 5)
    return (
        noise_profile(rng, 512, wavelength)[:256] * style.waviness * rng.uniform(0.4, 1.3) * (wavelength / 300) ** 0.5
    )


def _tear_between(rng: np.random.Generator, a: complex, b: complex, wander: np.ndarray, style: TearStyle) -> np.ndarray:
    length = abs(b - a)
    along = np.linspace(0, 1, max(int(length), 8))
    offset = np.interp(along, np.linspace(0, 1, len(wander)), wander) * length
    offset += noise_profile(rng, len(along), rng.uniform(12, 45)) * style.roughness_px * rng.uniform(0.5, 1.5)
    knots = np.sort(np.r_[0, len(along) - 1, rng.integers(len(along), size=rng.integers(3))])
    for start, end in pairwise(knots):
        if rng.random() < style.straight_share:
            offset[start : end + 1] = np.linspace(offset[start], offset[end], end + 1 - start)
    offset -= offset[0] + along * (offset[-1] - offset[0])
    return a + (b - a) * (along + 1j * offset / length)


def _ends(rng: np.random.Generator, polygon: np.ndarray, style: TearStyle) -> tuple[int, int]:
    """Where on the polygon a tear starts and ends."""
    if rng.random() >= style.squareness:
        start = int(rng.integers(len(polygon)))
        return start, (start + int(len(polygon) * rng.uniform(0.3, 0.7))) % len(polygon)
    across = (1j if np.ptp(polygon.real) > np.ptp(polygon.imag) else 1) * np.exp(1j * rng.normal(0, 0.08))
    local = (polygon - polygon.mean()) / across
    miss = np.abs(local.imag - rng.normal(0, 0.06) * np.ptp(local.imag))
    return int(np.argmin(miss + 1e6 * (local.real > 0))), int(np.argmin(miss + 1e6 * (local.real < 0)))


def tear(rng: np.random.Generator, height: int, width: int, pieces: int, style: TearStyle) -> list[np.ndarray]:
    """Up to `pieces` polygons, with points about a pixel apart, that tile a picture exactly."""
    corners = np.array([0, width, width + 1j * height, 1j * height]) - (0.5 + 0.5j)
    polygons, areas = [resampled(corners, 1.0)], [float(height * width)]
    smallest = 0.27 * areas[0] / pieces
    wander = _wander(rng, style)
    for _ in range(ATTEMPTS_PER_PIECE * pieces):
        if len(polygons) == pieces:
            break
        odds = (np.array(areas) / max(areas)) ** (2 + 6 * style.squareness)
        chosen = rng.choice(len(polygons), p=odds / odds.sum())
        start, end = _ends(rng, polygons[chosen], style)
        polygon, end = np.roll(polygons[chosen], -start), (end - start) % len(polygons[chosen])
        if abs(polygon[end] - polygon[0]) < 8:
            continue
        wander = wander + 0.25 * _wander(rng, style) if rng.random() < style.stacking else _wander(rng, style)
        path = _tear_between(rng, polygon[0], polygon[end], wander, style)
        halves = [np.r_[polygon[:end], path[:0:-1]], np.r_[polygon[end:], path[:-1]]]
        half_areas = [signed_area(half) for half in halves]
        roundness = min(4 * np.pi * area / len(half) ** 2 for area, half in zip(half_areas, halves, strict=True))
        if min(half_areas) >= smallest and roundness > rng.uniform(0.3, 0.62) and _stays_inside(path, polygon):
            polygons[chosen : chosen + 1], areas[chosen : chosen + 1] = halves, half_areas
    return polygons
