"""Measurements on ribbons: (points, rows) of complex millimetres, closed round each row, with NaN for no surface.

A contour is a ribbon of one row. Between points, a row is taken to run straight.
"""

from __future__ import annotations

import numpy as np
from numba import njit

CONTACT_MM = 1.0
FACING = -0.5  # the cosine between normals that are opposite to within 60 degrees
JUNCTION_MM = 5.0


@njit(cache=True, inline="always")
def _squared(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@njit(cache=True, inline="always")
def point_at(ribbon: np.ndarray, place: float, row: int) -> complex:
    first = int(np.floor(place))
    here = ribbon[first % len(ribbon), row]
    return here + (place - first) * (ribbon[(first + 1) % len(ribbon), row] - here)


@njit(cache=True, inline="always")
def normal_at(ribbon: np.ndarray, point: int, row: int) -> complex:
    chord = ribbon[(point + 1) % len(ribbon), row] - ribbon[point - 1, row]
    return 1j * chord * (1 / np.sqrt(_squared(chord) + 1e-12))


@njit(cache=True)
def nearest_points(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each point of the contour `a`, the nearest of every third point of `b`: where `correspond` starts from."""
    nearest = np.zeros(len(a), np.int64)
    for i in range(len(a)):
        best = np.inf
        for j in range(0, len(b), 3):
            distance = _squared(a[i, 0] - b[j, 0])
            if distance < best:
                best, nearest[i] = distance, j
    return nearest


@njit(cache=True)
def correspond(
    a: np.ndarray, b: np.ndarray, nearest: np.ndarray, reach_mm: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each vertex of `a`: the place of the closest point in the same row of `b`, how deep inside `b` the vertex
    lies, and whether the two are in contact. `nearest` is a guess for each point, and is improved in place."""
    places, depths = np.zeros(a.shape), np.full(a.shape, np.nan)
    touching, count = np.zeros(a.shape, np.bool_), len(b)
    for i in range(len(a)):
        for row in range(a.shape[1]):
            z, j = a[i, row], nearest[i]
            if not _squared(z - b[j, row]) < (np.inf if a.shape[1] == 1 else 64.0):
                continue
            for step in (1, count - 1):
                while _squared(z - b[(j + step) % count, row]) < _squared(z - b[j, row]):
                    j = (j + step) % count
            normal, chord = normal_at(b, j, row), (b[(j + 1) % count, row] - b[j - 1, row]) / 2
            if np.isnan(normal.real):
                continue
            along = ((z - b[j, row]) * chord.conjugate()).real / (_squared(chord) + 1e-12)
            places[i, row] = j + min(max(along, -0.5), 0.5)
            offset = z - point_at(b, places[i, row], row)
            depths[i, row] = np.sqrt(_squared(offset)) * np.sign((offset * normal.conjugate()).real)
            touching[i, row] = (
                abs(depths[i, row]) < reach_mm and (normal_at(a, i, row) * normal.conjugate()).real < FACING
            )
            nearest[i] = j if a.shape[1] == 1 else nearest[i]
    return places, depths, touching


@njit(cache=True)
def facing_points(a: np.ndarray, b: np.ndarray, places: np.ndarray, touching: np.ndarray) -> np.ndarray:
    """(contacts, 2): each vertex of `a` that is in contact, and its point on `b`."""
    points, rows = np.nonzero(touching)
    pairs = np.empty((len(points), 2), np.complex128)
    for k in range(len(points)):
        pairs[k, 0], pairs[k, 1] = a[points[k], rows[k]], point_at(b, places[points[k], rows[k]], rows[k])
    return pairs


@njit(cache=True)
def alignment(fixed: np.ndarray, moving: np.ndarray) -> tuple[complex, complex]:
    """The turn and shift that bring `moving` closest to `fixed`."""
    if len(fixed) < 2:
        return 1 + 0j, 0j
    rotation = ((fixed - fixed.mean()) * np.conj(moving - moving.mean())).sum() + 1e-9
    return rotation / abs(rotation), fixed.mean() - rotation / abs(rotation) * moving.mean()


@njit(cache=True)
def rms(offsets: np.ndarray) -> float:
    return np.sqrt((offsets.real**2 + offsets.imag**2).mean()) if len(offsets) else np.nan


@njit(cache=True)
def off_line(points: np.ndarray) -> float:
    """The root mean square distance from the best line, or for a ribbon from the best vertical plane."""
    centred = points - points.mean()
    return np.sqrt(max(rms(centred) ** 2 - abs((centred * centred).mean()), 0) / 2)


@njit(cache=True)
def contact_region(touching: np.ndarray) -> tuple[int, int]:
    """The first point and the length of the longest run in contact, with gaps under a sixteenth of the contour."""
    count, best, first, last = len(touching), (0, 0), 0, -len(touching)
    for point in range(2 * count):
        if touching[point % count].any():
            first = point if point - last - 1 >= count / 16 else first
            last = point
            if best[1] < last - first + 1 <= count:
                best = first % count, last - first + 1
    return best


@njit(cache=True)
def horizontal_curvature(ribbon: np.ndarray, place: float, row: int, reach: float) -> float:
    """Of the circle through the points `reach` places before and after. It is above zero where the piece is convex."""
    here = point_at(ribbon, place, row)
    behind, ahead = here - point_at(ribbon, place - reach, row), point_at(ribbon, place + reach, row) - here
    lengths = _squared(behind) * _squared(ahead) * _squared(behind + ahead)
    return 2 * (ahead * behind.conjugate()).imag / np.sqrt(lengths + 1e-12)


@njit(cache=True)
def vertical_curvature(ribbon: np.ndarray, place: float, row: int, reach: int) -> float:
    if row < reach or row + reach >= ribbon.shape[1]:
        return np.nan
    bend = (
        point_at(ribbon, place, row - reach) + point_at(ribbon, place, row + reach) - 2 * point_at(ribbon, place, row)
    )
    return (bend * normal_at(ribbon, round(place) % len(ribbon), row).conjugate()).real / reach**2


@njit(cache=True)
def window(a: np.ndarray, b: np.ndarray, centres: np.ndarray, reaches: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(points, 2): `a` going on from its centre and `b` going back, to `reaches` places either way."""
    steps = max(int(reaches.max()), 2)
    pairs, count = np.empty(((2 * steps + 1) * len(rows), 2), np.complex128), 0
    for step in range(-steps, steps + 1):
        for row in rows:
            pairs[count, 0] = point_at(a, centres[0] + reaches[0] * step / steps, row)
            pairs[count, 1] = point_at(b, centres[1] - reaches[1] * step / steps, row)
            count += not np.isnan(pairs[count, 0] + pairs[count, 1])
    return pairs[:count]


@njit(cache=True)
def junction_angles(a: np.ndarray, b: np.ndarray, regions: np.ndarray, spacings: np.ndarray, row: int) -> np.ndarray:
    """The least and greatest interior angle, then exterior angle, at the two ends of a contact region."""
    interior = np.empty((2, 2))
    for side, ribbon in enumerate((a, b)):
        for end in range(2):
            place, reach = regions[side, 0] + (regions[side, 1] - 1.0) * (end ^ side), JUNCTION_MM / spacings[side]
            here = point_at(ribbon, place, row)
            rotation = (point_at(ribbon, place - reach, row) - here) * (
                point_at(ribbon, place + reach, row) - here
            ).conjugate()
            interior[end, side] = np.angle(rotation) % (2 * np.pi)
    exterior = 2 * np.pi - interior.sum(1)
    return np.array([interior.min(), interior.max(), exterior.min(), exterior.max()])


@njit(cache=True)
def hull_area(points: np.ndarray) -> float:
    ordered, area = points[np.argsort(points.real + 1e-7 * points.imag)], 0.0
    chain = np.empty(len(points), np.complex128)
    for run in (ordered, ordered[::-1].copy()):
        size = 0
        for z in run:
            while size > 1 and ((chain[size - 1] - chain[size - 2]).conjugate() * (z - chain[size - 2])).imag <= 0:
                size -= 1
            chain[size], size = z, size + 1
        area += (np.conj(chain[: size - 1]) * chain[1:size]).imag.sum() / 2
    return area
