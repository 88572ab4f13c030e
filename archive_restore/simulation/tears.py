"""Tears a rectangle into polygons: one tear at a time, as hands or scissors would, or in a pattern of `cells.py`."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from numba import njit

from archive_restore.geometry.curves import resampled, signed_area
from archive_restore.simulation.cells import cells, displaced, grid

ATTEMPTS_PER_PIECE = 40
SHORTEST_TEAR_PX = 8
LEAST_AREA_SHARE = 0.27  # of the mean piece's area
LEAST_ROUNDNESS = (0.3, 0.62)  # drawn for each tear; a disc has 1
WANDER_STEPS = 256
CLEARANCE_CHECKS = 60  # points along a tear
CLEARANCE_SLOPE = 0.3  # near its ends, a tear must draw away from the edge at least this fast
CLEARANCE_PX = 9.0  # further along, it keeps this far from the edge,
CLEARANCE_SHARE = 0.05  # or this share of its own length if that is more
OUT_OF_REACH_PX = 1e6
# The straight sides of a pattern are bent at these wavelengths, given as shares of a piece's side, by this share of
# their waviness.
BEND_BY_WAVELENGTH = {1.5: 0.8, 0.5: 0.25}
TEETH_WAVELENGTHS_PX = (10, 30)
OWN_WAVELENGTHS_PX = (8, 80)


@dataclass(frozen=True)
class TearStyle:
    waviness: float = 0.06  # how far a tear wanders, as a share of its length
    roughness_px: float = 0.6  # the height of its small teeth
    straight_share: float = 0.15  # the share of the tears' length that is dead straight
    squareness: float = 0.0  # the chance that a tear halves its piece along an axis
    stacking: float = 0.0  # the chance that a tear follows the last one, as when a stack of pieces is halved
    seed: int | None = None  # sheets of one size that share a seed get the same tears, as if torn together
    own_px: float = 0.0  # how far the tears of each of those sheets stray from the others'
    pattern: Literal["tears", "cells", "grid"] = "tears"


def noise_profile(rng: np.random.Generator, count: int, wavelength: float) -> np.ndarray:
    """Periodic noise of unit spread that holds mostly waves longer than `wavelength` samples."""
    frequencies = np.fft.rfftfreq(count)
    gains = 1 / (1 + (frequencies * wavelength) ** 2)
    gains[0] = 0
    profile = np.fft.irfft(np.fft.rfft(rng.standard_normal(count)) * gains, count)
    return profile / (profile.std() + 1e-9)


@njit(cache=True)
def _is_well_inside(point: complex, polygon: np.ndarray, clearance_px: float) -> bool:
    """By counting how often the polygon crosses a ray from the point to the right."""
    inside = False
    for corner in range(len(polygon)):
        a = polygon[corner - 1] - point
        b = polygon[corner] - point
        if b.real**2 + b.imag**2 < clearance_px**2:
            return False
        if (a.imag > 0) != (b.imag > 0) and a.real - a.imag / (b.imag - a.imag) * (b.real - a.real) > 0:
            inside = not inside
    return inside


@njit(cache=True)
def _stays_inside(path: np.ndarray, polygon: np.ndarray) -> bool:
    """Whether a tear between two points of a polygon keeps clear of its edge, so that it leaves no sliver."""
    full_clearance_px = max(CLEARANCE_PX, CLEARANCE_SHARE * len(path))
    for along in range(3, len(path) - 3, max(len(path) // CLEARANCE_CHECKS, 1)):
        from_end_px = min(along, len(path) - 1 - along)
        if not _is_well_inside(path[along], polygon, min(CLEARANCE_SLOPE * from_end_px, full_clearance_px)):
            return False
    return True


def _wander(rng: np.random.Generator, style: TearStyle) -> np.ndarray:
    """A tear's large shape: its sideways offset at each step, as a share of its length."""
    wavelength = 2 * WANDER_STEPS / rng.uniform(1, 5)
    shape = noise_profile(rng, 2 * WANDER_STEPS, wavelength)[:WANDER_STEPS]  # half, so that it is not periodic
    return shape * style.waviness * rng.uniform(0.4, 1.3) * (wavelength / 300) ** 0.5


def _next_wander(rng: np.random.Generator, last: np.ndarray, style: TearStyle) -> np.ndarray:
    if rng.random() < style.stacking:
        return last + 0.25 * _wander(rng, style)
    return _wander(rng, style)


def _tear_between(rng: np.random.Generator, a: complex, b: complex, wander: np.ndarray, style: TearStyle) -> np.ndarray:
    """The path of a tear: its large shape, its teeth, and perhaps some straight stretches."""
    length_px = abs(b - a)
    along = np.linspace(0, 1, max(int(length_px), SHORTEST_TEAR_PX))
    offset_px = np.interp(along, np.linspace(0, 1, len(wander)), wander) * length_px
    offset_px += noise_profile(rng, len(along), rng.uniform(12, 45)) * style.roughness_px * rng.uniform(0.5, 1.5)
    knots = np.sort(np.r_[0, len(along) - 1, rng.integers(len(along), size=rng.integers(3))])
    for start, end in pairwise(knots):
        if rng.random() < style.straight_share:
            offset_px[start : end + 1] = np.linspace(offset_px[start], offset_px[end], end + 1 - start)
    offset_px -= offset_px[0] + along * (offset_px[-1] - offset_px[0])  # so that it meets both ends
    return a + (b - a) * (along + 1j * offset_px / length_px)


def _halving_ends(rng: np.random.Generator, polygon: np.ndarray) -> tuple[int, int]:
    """The ends of a tear through about the middle of the polygon, across its longer side."""
    axis = 1j if np.ptp(polygon.real) > np.ptp(polygon.imag) else 1
    direction = axis * np.exp(1j * rng.normal(0, 0.08))
    local = (polygon - polygon.mean()) / direction
    miss_px = np.abs(local.imag - rng.normal(0, 0.06) * np.ptp(local.imag))
    start = np.argmin(miss_px + np.where(local.real > 0, OUT_OF_REACH_PX, 0))
    end = np.argmin(miss_px + np.where(local.real < 0, OUT_OF_REACH_PX, 0))
    return int(start), int(end)


def _ends(rng: np.random.Generator, polygon: np.ndarray, style: TearStyle) -> tuple[int, int]:
    """Where on the polygon a tear starts and ends."""
    if rng.random() < style.squareness:
        return _halving_ends(rng, polygon)
    start = int(rng.integers(len(polygon)))
    return start, (start + int(len(polygon) * rng.uniform(0.3, 0.7))) % len(polygon)


def _next_to_tear(rng: np.random.Generator, areas_px: list[float], style: TearStyle) -> int:
    """Large pieces are likelier, and the more so when they are halved."""
    odds = (np.array(areas_px) / max(areas_px)) ** (2 + 6 * style.squareness)
    return rng.choice(len(areas_px), p=odds / odds.sum())


def _are_shapely(rng: np.random.Generator, halves: list[np.ndarray], areas_px: list[float], least_px: float) -> bool:
    roundness = min(4 * np.pi * area / len(half) ** 2 for area, half in zip(areas_px, halves, strict=True))
    return min(areas_px) >= least_px and roundness > rng.uniform(*LEAST_ROUNDNESS)


def _one_at_a_time(rng: np.random.Generator, size: complex, pieces: int, style: TearStyle) -> list[np.ndarray]:
    corners = np.array([0, size.real, size, 1j * size.imag]) - (0.5 + 0.5j)
    polygons = [resampled(corners, 1.0)]
    areas_px = [size.real * size.imag]
    least_area_px = LEAST_AREA_SHARE * areas_px[0] / pieces
    wander = _wander(rng, style)
    for _ in range(ATTEMPTS_PER_PIECE * pieces):
        if len(polygons) == pieces:
            break
        chosen = _next_to_tear(rng, areas_px, style)
        start, end = _ends(rng, polygons[chosen], style)
        polygon = np.roll(polygons[chosen], -start)
        end = (end - start) % len(polygon)
        if abs(polygon[end] - polygon[0]) < SHORTEST_TEAR_PX:
            continue
        wander = _next_wander(rng, wander, style)
        path = _tear_between(rng, polygon[0], polygon[end], wander, style)
        halves = [np.r_[polygon[:end], path[:0:-1]], np.r_[polygon[end:], path[:-1]]]
        half_areas_px = [signed_area(half) for half in halves]
        if _are_shapely(rng, halves, half_areas_px, least_area_px) and _stays_inside(path, polygon):
            polygons[chosen : chosen + 1] = halves
            areas_px[chosen : chosen + 1] = half_areas_px
    return polygons


def _in_a_pattern(rng: np.random.Generator, size: complex, pieces: int, style: TearStyle) -> list[np.ndarray]:
    polygons = cells(rng, size, pieces) if style.pattern == "cells" else grid(rng, size, pieces)
    side_px = (size.real * size.imag / len(polygons)) ** 0.5
    for wavelength, bend in BEND_BY_WAVELENGTH.items():
        polygons = displaced(rng, polygons, size, bend * style.waviness * side_px, wavelength * side_px)
    return displaced(rng, polygons, size, style.roughness_px, rng.uniform(*TEETH_WAVELENGTHS_PX))


def tear(rng: np.random.Generator, height: int, width: int, pieces: int, style: TearStyle) -> list[np.ndarray]:
    """About `pieces` polygons, with points about a pixel apart, that tile a picture exactly."""
    size = complex(width, height)
    shared = rng if style.seed is None else np.random.default_rng(style.seed)
    break_up = _one_at_a_time if style.pattern == "tears" else _in_a_pattern
    polygons = break_up(shared, size, pieces, style)
    if style.own_px:
        return displaced(rng, polygons, size, style.own_px, rng.uniform(*OWN_WAVELENGTHS_PX))
    return polygons
