"""The measurements that Funkhouser et al. take alike on two contours in contact and on two ribbons."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from archive_restore.materials.fresco.contour_operations import (
    Correspondences,
    Region,
    contact_region,
    correspond,
    distance_from_line,
    horizontal_curvatures,
    interior_angle,
    point_at,
    rms,
    touching_points,
    vertical_curvatures,
)

CONTACT_MM = 1.0  # two surfaces that face each other within this distance touch
JUNCTION_REACH_MM = 5.0  # the length of the chords that a junction's angles lie between
LEAST_WINDOW_STEPS = 2  # either way


class Side(NamedTuple):
    """One of two pieces in contact. The last five arrays list its touching vertices."""

    ribbon: np.ndarray
    spacing_mm: float
    region: Region  # of the contact; empty unless each side touches the other
    depths_mm: np.ndarray  # of every vertex: see `Correspondences`
    rows: np.ndarray
    own_places: np.ndarray
    other_places: np.ndarray  # of the closest point on the other side
    on_own: np.ndarray  # where the vertex is
    on_other: np.ndarray  # and where that closest point is


class Fit(NamedTuple):
    density: float  # the share of the contact regions' vertices that touch
    rmsd_mm: float
    off_line_mm: float


class Junctions(NamedTuple):
    """In radians, over both ends of a contact: the angles inside each piece, and those left outside both."""

    min_interior: float
    max_interior: float
    min_exterior: float
    max_exterior: float


class Intersection(NamedTuple):
    size: float  # the area, or for ribbons the volume
    mean_depth_mm: float
    max_depth_mm: float


@njit(cache=True)
def _side(own: np.ndarray, other: np.ndarray, spacing_mm: float, found: Correspondences, is_mutual: bool) -> Side:
    region = contact_region(found.touching) if is_mutual else Region(0, 0)
    points, rows = np.nonzero(found.touching)
    own_places = points.astype(np.float64)
    other_places = np.array([found.places[points[k], rows[k]] for k in range(len(points))])
    on_own, on_other = touching_points(own, other, found)
    return Side(own, spacing_mm, region, found.depths_mm, rows, own_places, other_places, on_own, on_other)


@njit(cache=True)
def find_sides(
    a: np.ndarray, b: np.ndarray, guesses_a: np.ndarray, guesses_b: np.ndarray, spacings_mm: np.ndarray
) -> tuple[Side, Side]:
    """Where two ribbons touch as they lie. `guesses_a` names, for each point of `a`, a near one of `b`."""
    found_a = correspond(a, b, guesses_a, CONTACT_MM)
    found_b = correspond(b, a, guesses_b, CONTACT_MM)
    is_mutual = found_a.touching.any() and found_b.touching.any()
    return _side(a, b, spacings_mm[0], found_a, is_mutual), _side(b, a, spacings_mm[1], found_b, is_mutual)


@njit(cache=True)
def region_vertices(side: Side) -> float:
    """How many vertices the contact region has, whether they touch or not."""
    ribbon = side.ribbon
    count = 0.0
    for point in range(side.region.first, side.region.first + side.region.length):
        for row in range(ribbon.shape[1]):
            if np.isfinite(ribbon[point % len(ribbon), row]):
                count += 1
    return count


@njit(cache=True)
def region_middle(side: Side) -> float:
    return side.region.first + (side.region.length - 1) / 2


@njit(cache=True)
def measure_fit(a: Side, b: Side) -> Fit:
    density = (len(a.rows) / region_vertices(a) + len(b.rows) / region_vertices(b)) / 2
    vertices = np.concatenate((a.on_own, b.on_own))
    closest = np.concatenate((a.on_other, b.on_other))
    return Fit(density, rms(vertices - closest), distance_from_line(vertices))


@njit(cache=True)
def horizontal_misfits(a: Side, b: Side, reach_mm: float) -> np.ndarray:
    """At each touching vertex of both sides, the sum of the two curvatures. Where two faces fit, they cancel."""
    misfits = []
    for own, other in ((a, b), (b, a)):
        here = horizontal_curvatures(own.ribbon, own.own_places, own.rows, reach_mm / own.spacing_mm)
        there = horizontal_curvatures(other.ribbon, own.other_places, own.rows, reach_mm / other.spacing_mm)
        misfits.append(here + there)
    return np.concatenate((misfits[0], misfits[1]))


@njit(cache=True)
def vertical_misfits(a: Side, b: Side, reach_mm: float) -> np.ndarray:
    """The same, down the ribbons, which have a row each millimetre."""
    misfits = []
    for own, other in ((a, b), (b, a)):
        here = vertical_curvatures(own.ribbon, own.own_places, own.rows, int(reach_mm))
        there = vertical_curvatures(other.ribbon, own.other_places, own.rows, int(reach_mm))
        misfits.append(here + there)
    return np.concatenate((misfits[0], misfits[1]))


@njit(cache=True)
def rms_of_known(misfits: np.ndarray) -> float:
    """The root mean square of those that are not NaN, or NaN if all are."""
    squares = count = 0.0
    for misfit in misfits:
        if not np.isnan(misfit):
            squares += misfit**2
            count += 1
    return np.sqrt(squares / count) if count else np.nan


@njit(cache=True)
def facing_windows(
    a: Side, b: Side, middles: tuple[float, float], reach_mm: float, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points of these rows out to `reach_mm` either way from the two `middles`: a's forwards, b's backwards."""
    middle_a, middle_b = middles
    reach_a = reach_mm / a.spacing_mm
    reach_b = reach_mm / b.spacing_mm
    steps = max(int(max(reach_a, reach_b)), LEAST_WINDOW_STEPS)
    on_a = np.empty((2 * steps + 1) * len(rows), np.complex128)
    on_b = np.empty(len(on_a), np.complex128)
    ribbon_a = a.ribbon
    ribbon_b = b.ribbon
    count = 0
    for step in range(-steps, steps + 1):
        for row in rows:
            on_a[count] = point_at(ribbon_a, middle_a + reach_a * step / steps, row)
            on_b[count] = point_at(ribbon_b, middle_b - reach_b * step / steps, row)
            if not np.isnan(on_a[count] + on_b[count]):
                count += 1
    return on_a[:count], on_b[:count]


@njit(cache=True)
def window_rmsd_mm(a: Side, b: Side, reach_mm: float, rows: np.ndarray) -> float:
    """Between the windows about the middle of each side's own contact region, as they lie."""
    on_a, on_b = facing_windows(a, b, (region_middle(a), region_middle(b)), reach_mm, rows)
    return rms(on_a - on_b)


@njit(cache=True)
def _end_angles(side: Side, row: int) -> tuple[float, float]:
    """The interior angles at the first and the last point of the contact region."""
    reach = JUNCTION_REACH_MM / side.spacing_mm
    first = float(side.region.first)
    last = first + side.region.length - 1
    return interior_angle(side.ribbon, first, row, reach), interior_angle(side.ribbon, last, row, reach)


@njit(cache=True)
def junction_angles(a: Side, b: Side, row: int) -> Junctions:
    """Where one side's region begins, the other's ends. All are NaN if the row lacks a surface at either end."""
    first_a, last_a = _end_angles(a, row)
    first_b, last_b = _end_angles(b, row)
    interior = np.array([first_a, last_b, last_a, first_b])
    exterior = 2 * np.pi - np.array([first_a + last_b, last_a + first_b])
    return Junctions(interior.min(), interior.max(), exterior.min(), exterior.max())


@njit(cache=True)
def intersection(a: Side, b: Side) -> Intersection:
    """What the two have in common. Its size is the mean of what each side's vertices make it."""
    size = total_mm = deepest_mm = count = 0.0
    for side in (a, b):
        side_total_mm = 0.0
        for depth_mm in side.depths_mm.ravel():
            if depth_mm > 0:
                side_total_mm += depth_mm
                total_mm += depth_mm
                deepest_mm = max(deepest_mm, depth_mm)
                count += 1
        size += side_total_mm * side.spacing_mm
    return Intersection(size / 2, total_mm / max(count, 1), deepest_mm)
