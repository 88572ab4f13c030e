"""Geometry of ribbons: (points, rows) of complex millimetres, closed round each row, with NaN for no surface.

A contour is a ribbon of one row. A place is a point's number, or a fraction between two, where a row is taken to run
straight.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from archive_restore.geometry.poses import IDENTITY, Pose
from archive_restore.matching.contacts import squared_length

FACING_COSINE = -0.5  # between normals that are opposite to within 60 degrees
GUESS_STRIDE = 3  # a guess is improved by walking from it, so not every point need be tried
RIBBON_REACH_MM = 8.0  # a ribbon's vertex that is further than this from its guess is not looked at
REGION_GAP_SHARE = 1 / 16  # of the contour: a shorter gap does not end a contact region


class Correspondences(NamedTuple):
    """For each vertex of one ribbon, (points, rows), its closest point in the same row of another."""

    places: np.ndarray
    depths_mm: np.ndarray  # how far inside the other the vertex lies; NaN where it was not looked at
    touching: np.ndarray  # near enough, and facing


class Region(NamedTuple):
    """A run of points round a contour."""

    first: int
    length: int


# With NumPy's error model a division cannot raise, which lets Numba drop reference counts from the loops around it.
@njit(cache=True, error_model="numpy")
def _wrapped(point: int, count: int) -> int:
    """`point % count`, without the cost of a division where it is not needed."""
    return point if 0 <= point < count else point % count


@njit(cache=True, inline="always")
def point_at(ribbon: np.ndarray, place: float, row: int) -> complex:
    first = int(np.floor(place))
    here = ribbon[_wrapped(first, len(ribbon)), row]
    return here + (place - first) * (ribbon[_wrapped(first + 1, len(ribbon)), row] - here)


@njit(cache=True, inline="always")
def normal_at(ribbon: np.ndarray, point: int, row: int) -> complex:
    """Inward."""
    chord = ribbon[_wrapped(point + 1, len(ribbon)), row] - ribbon[point - 1, row]
    return 1j * chord * (1 / np.sqrt(squared_length(chord) + 1e-12))


@njit(cache=True)
def guess_nearest(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each point of one contour, a point of the other that is about the nearest."""
    guesses = np.zeros(len(own), np.int64)
    for point in range(len(own)):
        least = np.inf
        for guess in range(0, len(other), GUESS_STRIDE):
            squared = squared_length(own[point, 0] - other[guess, 0])
            if squared < least:
                least = squared
                guesses[point] = guess
    return guesses


@njit(cache=True, error_model="numpy")
def correspond(own: np.ndarray, other: np.ndarray, guesses: np.ndarray, reach_mm: float) -> Correspondences:
    """Walks from the guess for each point to the closest. Between contours, it also improves `guesses` in place."""
    places = np.zeros(own.shape)
    depths_mm = np.full(own.shape, np.nan)
    touching = np.zeros(own.shape, np.bool_)
    count = len(other)
    is_contour = own.shape[1] == 1
    most_squared = np.inf if is_contour else RIBBON_REACH_MM**2
    for point in range(len(own)):
        for row in range(own.shape[1]):
            z = own[point, row]
            nearest = guesses[point]
            if not squared_length(z - other[nearest, row]) < most_squared:  # or either has no surface here
                continue
            for step in (1, -1):
                following = _wrapped(nearest + step, count)
                while squared_length(z - other[following, row]) < squared_length(z - other[nearest, row]):
                    nearest = following
                    following = _wrapped(nearest + step, count)
            normal = normal_at(other, nearest, row)
            if np.isnan(normal.real):
                continue

            tangent = (other[_wrapped(nearest + 1, count), row] - other[nearest - 1, row]) / 2
            points_along = ((z - other[nearest, row]) * tangent.conjugate()).real / (squared_length(tangent) + 1e-12)
            place = nearest + min(max(points_along, -0.5), 0.5)
            offset = z - point_at(other, place, row)
            depth_mm = np.sqrt(squared_length(offset)) * np.sign((offset * normal.conjugate()).real)
            places[point, row] = place
            depths_mm[point, row] = depth_mm
            if abs(depth_mm) < reach_mm:
                touching[point, row] = (normal_at(own, point, row) * normal.conjugate()).real < FACING_COSINE
            if is_contour:
                guesses[point] = nearest
    return Correspondences(places, depths_mm, touching)


@njit(cache=True)
def touching_points(own: np.ndarray, other: np.ndarray, found: Correspondences) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex of `own` that is in contact, and its closest point on `other`."""
    points, rows = np.nonzero(found.touching)
    places = found.places
    on_own = np.empty(len(points), np.complex128)
    on_other = np.empty(len(points), np.complex128)
    for k in range(len(points)):
        on_own[k] = own[points[k], rows[k]]
        on_other[k] = point_at(other, places[points[k], rows[k]], rows[k])
    return on_own, on_other


@njit(cache=True)
def alignment(fixed: np.ndarray, moving: np.ndarray) -> Pose:
    """The pose that brings the points `moving` closest to the points `fixed`."""
    if len(fixed) < 2:
        return IDENTITY
    fixed_centre = fixed.mean()
    moving_centre = moving.mean()
    covariance = ((fixed - fixed_centre) * np.conj(moving - moving_centre)).sum() + 1e-9
    rotation = covariance / abs(covariance)
    return rotation, fixed_centre - rotation * moving_centre


@njit(cache=True)
def rms(offsets: np.ndarray) -> float:
    """The root mean square length of complex offsets, or NaN if there are none."""
    if not len(offsets):
        return np.nan
    return np.sqrt((offsets.real**2 + offsets.imag**2).mean())


@njit(cache=True)
def distance_from_line(points: np.ndarray) -> float:
    """The root mean square distance from the best line, or for a ribbon from the best vertical plane."""
    centred = points - points.mean()
    sum_of_variances = rms(centred) ** 2
    difference_of_variances = abs((centred * centred).mean())  # along the line, less across it
    return np.sqrt(max(sum_of_variances - difference_of_variances, 0) / 2)


@njit(cache=True)
def contact_region(touching: np.ndarray) -> Region:
    """The longest run of points that touch in any row, over short gaps."""
    count = len(touching)
    best = Region(0, 0)
    first = 0
    last = -count
    for point in range(2 * count):  # twice round, since the run may pass point 0
        if touching[point % count].any():
            if point - last - 1 >= count * REGION_GAP_SHARE:
                first = point
            last = point
            if best.length < last - first + 1 <= count:
                best = Region(first % count, last - first + 1)
    return best


@njit(cache=True, error_model="numpy")
def horizontal_curvatures(ribbon: np.ndarray, places: np.ndarray, rows: np.ndarray, reach: float) -> np.ndarray:
    """Of the circles through the points `reach` places before and after. They are above zero where it is convex."""
    curvatures = np.empty(len(places))
    for k in range(len(places)):
        here = point_at(ribbon, places[k], rows[k])
        behind = here - point_at(ribbon, places[k] - reach, rows[k])
        ahead = point_at(ribbon, places[k] + reach, rows[k]) - here
        squared_sides = squared_length(behind) * squared_length(ahead) * squared_length(behind + ahead)
        curvatures[k] = 2 * (ahead * behind.conjugate()).imag / np.sqrt(squared_sides + 1e-12)
    return curvatures


@njit(cache=True, error_model="numpy")
def vertical_curvatures(ribbon: np.ndarray, places: np.ndarray, rows: np.ndarray, reach: int) -> np.ndarray:
    """From the rows `reach` above and below, or NaN where there are none."""
    curvatures = np.full(len(places), np.nan)
    for k in range(len(places)):
        place = places[k]
        row = rows[k]
        if reach <= row < ribbon.shape[1] - reach:
            above = point_at(ribbon, place, row - reach)
            below = point_at(ribbon, place, row + reach)
            bend = above + below - 2 * point_at(ribbon, place, row)
            normal = normal_at(ribbon, _wrapped(round(place), len(ribbon)), row)
            curvatures[k] = (bend * normal.conjugate()).real / reach**2
    return curvatures


@njit(cache=True)
def interior_angle(ribbon: np.ndarray, place: float, row: int, reach: float) -> float:
    """In radians, between the chords to the points `reach` places before and after."""
    here = point_at(ribbon, place, row)
    behind = point_at(ribbon, place - reach, row) - here
    ahead = point_at(ribbon, place + reach, row) - here
    return np.angle(behind * ahead.conjugate()) % (2 * np.pi)


@njit(cache=True)
def hull_area(points: np.ndarray) -> float:
    """The area of the convex hull, by Andrew's monotone chain."""
    left_to_right = points[np.argsort(points.real + 1e-7 * points.imag)]
    chain = np.empty(len(points), np.complex128)
    area = 0.0
    for ordered in (left_to_right, left_to_right[::-1].copy()):
        size = 0
        for z in ordered:
            while size > 1 and ((chain[size - 1] - chain[size - 2]).conjugate() * (z - chain[size - 2])).imag <= 0:
                size -= 1
            chain[size] = z
            size += 1
        area += (np.conj(chain[: size - 1]) * chain[1:size]).imag.sum() / 2
    return area
