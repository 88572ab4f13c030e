"""The ribbon-matcher of Brown et al.: every window of one edge against every window of another, by shape alone."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.spatial import cKDTree

from archive_restore.assembly.found_joins import earlier_appearances
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.materials.fresco.profiles import Profiles, are_slabs, contour_of, ribbon_of

WINDOW_MM = 50.0
WINDOWS_PER_CONTOUR = 3  # a window is narrowed until the shorter contour holds this many
THICKNESS_WEIGHT = 0.05  # millimetres of error for each millimetre between two thicknesses
SEARCHED_ROWS = np.array([3, 5, 7, 10, 13, 16])  # of a ribbon, as far down as the thinner slab goes

PLAIN_VARIANCE = 0.06**2  # of the front's luminance; a piece this even has little but its shape to go by
PARTNERS_TRIED = 24
PARTNERS_KEPT = 3
# In choosing whom to try, a twentieth of the range of a colour counts as much as 2 mm of thickness.
COLOUR_STEPS = 20
THICKNESS_STEP_MM = 2


class BestWindows(NamedTuple):
    rmsd_mm: float  # after alignment
    middle_a: int  # the point in the middle of each window
    middle_b: int


class ShapeProposals(NamedTuple):
    pairs: np.ndarray  # (pairs, 2)
    start_nodes: np.ndarray  # (pairs, 2): how many nodes along each outline the fit is centred


@njit(cache=True)
def matcher_error(rmsd_mm: float, thickness_step_mm: float) -> float:
    if np.isnan(thickness_step_mm):
        return rmsd_mm
    return rmsd_mm + THICKNESS_WEIGHT * abs(thickness_step_mm)


@njit(cache=True)
def _searched_rows(profiles: Profiles, fragment: int, rows: np.ndarray) -> np.ndarray:
    """Those rows of a slab's ribbon. Where the back has broken away, the row above stands in."""
    ribbon = ribbon_of(profiles, fragment)[:, rows].copy()
    for point in range(len(ribbon)):
        above = profiles.contours[profiles.starts[fragment] + point]
        for row in range(len(rows)):
            if np.isnan(ribbon[point, row]):
                ribbon[point, row] = above
            above = ribbon[point, row]
    return ribbon


@njit(cache=True)
def _window_sums(ribbon: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """For the window that starts at each point: the sum of its vertices, and their squared spread about their mean."""
    point_sums = ribbon.sum(1)
    point_squares = (ribbon.real**2 + ribbon.imag**2).sum(1)
    sums = np.zeros(len(ribbon), np.complex128)
    squares = np.zeros(len(ribbon))
    for point in range(len(ribbon)):
        for step in range(width):
            sums[point] += point_sums[(point + step) % len(ribbon)]
            squares[point] += point_squares[(point + step) % len(ribbon)]
    return sums, squares - np.abs(sums) ** 2 / (width * ribbon.shape[1])


@njit(cache=True, fastmath=True)
def best_windows(a: np.ndarray, b: np.ndarray, width: int) -> BestWindows:
    """The windows of two ribbons, each `width` points wide, that fit best against each other.

    Sliding both windows on by a point changes their sum of products by two terms, so each alignment costs the same
    whatever the width.
    """
    b = b[::-1].copy()  # so that both run the same way along a seam
    sums_a, spreads_a = _window_sums(a, width)
    sums_b, spreads_b = _window_sums(b, width)
    products = a @ np.conj(b).T
    vertices = width * a.shape[1]

    window_products = np.zeros(len(b), np.complex128)  # for each diagonal of `products`
    for diagonal in range(len(b)):
        for step in range(width):
            window_products[diagonal] += products[step, (diagonal + step) % len(b)]

    least_squares = np.inf
    best_a = best_b = 0
    for first_a in range(len(a)):
        entering = products[(first_a + width) % len(a)]
        for diagonal in range(len(b)):
            first_b = (diagonal + first_a) % len(b)
            covariance = window_products[diagonal] - sums_a[first_a] * sums_b[first_b].conjugate() * (1 / vertices)
            squares = spreads_a[first_a] + spreads_b[first_b] - 2 * np.sqrt(covariance.real**2 + covariance.imag**2)
            if squares < least_squares:
                least_squares = squares
                best_a = first_a
                best_b = first_b
            window_products[diagonal] += entering[(first_b + width) % len(b)] - products[first_a, first_b]

    middle_a = (best_a + width // 2) % len(a)
    middle_b = (len(b) - 1 - best_b - width // 2) % len(b)
    return BestWindows(np.sqrt(max(least_squares, 0) / vertices), middle_a, middle_b)


@njit(cache=True)
def _search(profiles: Profiles, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The error of each pair's best windows, and (pairs, 2) their middle points."""
    errors = np.empty(len(pairs))
    middles = np.empty((len(pairs), 2), np.int64)
    thicknesses_mm = profiles.thicknesses_mm
    for k in range(len(pairs)):
        a = pairs[k, 0]
        b = pairs[k, 1]
        if are_slabs(profiles, a, b):
            rows = SEARCHED_ROWS[min(thicknesses_mm[a], thicknesses_mm[b]) > SEARCHED_ROWS]
            ribbon_a = _searched_rows(profiles, a, rows)
            ribbon_b = _searched_rows(profiles, b, rows)
        else:
            ribbon_a = contour_of(profiles, a)
            ribbon_b = contour_of(profiles, b)
        widest = min(len(ribbon_a), len(ribbon_b)) // WINDOWS_PER_CONTOUR
        width = min(int(WINDOW_MM / profiles.spacings_mm[a]), widest) | 1  # odd, so that it has a middle point
        best = best_windows(ribbon_a - ribbon_a.mean(), ribbon_b - ribbon_b.mean(), width)
        errors[k] = matcher_error(best.rmsd_mm, thicknesses_mm[a] - thicknesses_mm[b])
        middles[k, 0] = best.middle_a
        middles[k, 1] = best.middle_b
    return errors, middles


def look_alike_pairs(profiles: Profiles, fragments: np.ndarray, partners: int) -> np.ndarray:
    """(pairs, 2), each once: these fragments with those most like them in colour and thickness."""
    colours = [profiles.fronts[name] * COLOUR_STEPS for name in ("median_red", "median_green", "median_blue")]
    looks = np.column_stack([*colours, np.nan_to_num(profiles.thicknesses_mm) / THICKNESS_STEP_MM])
    count = min(partners + 1, len(looks))  # each finds itself too
    _, alike = cKDTree(looks).query(looks[fragments], count)
    pairs = np.column_stack([fragments.repeat(count), alike.ravel()])
    pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    return pairs[pairs[:, 0] != pairs[:, 1]]


def best_few(pairs: np.ndarray, errors: np.ndarray, fragments: np.ndarray) -> np.ndarray:
    """The rows of the pairs that are among the best for one of these fragments."""
    best_first = np.argsort(errors, kind="stable")
    ordered = pairs[best_first]
    is_among_best = (earlier_appearances(ordered) < PARTNERS_KEPT) & np.isin(ordered, fragments)
    return np.sort(best_first[is_among_best.any(1)])


def propose_by_shape(profiles: Profiles, lone: np.ndarray) -> ShapeProposals:
    """For the plain pieces among `lone`, the best few fits of those that look most like them."""
    plain = lone[profiles.fronts["variance_luminance"][lone] < PLAIN_VARIANCE]
    pairs = look_alike_pairs(profiles, plain, PARTNERS_TRIED)
    errors, middles = _search(profiles, pairs)  # even for no pairs, so that any heap will do to compile it
    kept = best_few(pairs, errors, plain)
    return ShapeProposals(pairs[kept], middles[kept] // POINTS_PER_NODE)
