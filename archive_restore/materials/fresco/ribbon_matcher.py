"""The ribbon-matcher of Brown et al.: every window of one edge against every window of another, by shape alone."""

from __future__ import annotations

import numpy as np
from numba import njit
from scipy.spatial import cKDTree

from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.materials.fresco.profiles import Profiles, are_slabs, faces

WINDOW_MM = 50.0  # or a third of the shorter contour
THICKNESS_WEIGHT = 0.05  # millimetres of error for each millimetre between two thicknesses
SEARCHED_ROWS = np.array([3, 5, 7, 10, 13, 16])
PARTNERS_TRIED, PARTNERS_KEPT = 24, 3
PLAIN_VARIANCE = 0.06**2  # of the front's luminance; a piece this even has little but its shape to go by


@njit(cache=True)
def matcher_error(rmsd_mm: float, thickness_step_mm: float) -> float:
    return rmsd_mm + (0 if np.isnan(thickness_step_mm) else THICKNESS_WEIGHT * abs(thickness_step_mm))


@njit(cache=True)
def _searched(profiles: Profiles, fragment: int, rows: np.ndarray) -> np.ndarray:
    """The rows to compare, about their centre. Where the back has broken away, the row above stands in."""
    ribbon = faces(profiles, fragment, rows[0] > 0)[:, rows].copy()
    for point in range(len(ribbon)):
        last = profiles.contours[profiles.starts[fragment] + point]
        for row in range(len(rows)):
            last = ribbon[point, row] = last if np.isnan(ribbon[point, row]) else ribbon[point, row]
    return ribbon - ribbon.mean()


@njit(cache=True)
def _window_sums(ribbon: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """For the window that starts at each point: the sum of its vertices, and their squared spread about their mean."""
    sums, squares = np.zeros(len(ribbon), np.complex128), np.zeros(len(ribbon))
    own, own_squares = ribbon.sum(1), (ribbon.real**2 + ribbon.imag**2).sum(1)
    for point in range(len(ribbon)):
        for step in range(width):
            sums[point] += own[(point + step) % len(ribbon)]
            squares[point] += own_squares[(point + step) % len(ribbon)]
    return sums, squares - np.abs(sums) ** 2 / (width * ribbon.shape[1])


@njit(cache=True, fastmath=True)
def best_window(a: np.ndarray, b: np.ndarray, width: int) -> tuple[float, int, int]:
    """The least RMSD after alignment, and the middle points of those two windows.

    Sliding both windows on by a point changes their sum of products by two terms, so each alignment costs the same
    whatever the width.
    """
    b = b[::-1].copy()
    (sums_a, spread_a), (sums_b, spread_b) = _window_sums(a, width), _window_sums(b, width)
    products, vertices, best = a @ np.conj(b).T, width * a.shape[1], (np.inf, 0, 0)
    running = np.zeros(len(b), np.complex128)
    for j in range(len(b)):
        for step in range(width):
            running[j] += products[step, (j + step) % len(b)]
    for i in range(len(a)):
        entering = products[(i + width) % len(a)]
        for diagonal in range(len(b)):
            j = (diagonal + i) % len(b)
            cross = running[diagonal] - sums_a[i] * sums_b[j].conjugate() * (1 / vertices)
            error = spread_a[i] + spread_b[j] - 2 * np.sqrt(cross.real**2 + cross.imag**2)
            if error < best[0]:
                best = error, i, j
            running[diagonal] += entering[(j + width) % len(b)] - products[i, j]
    middle_b = len(b) - 1 - best[2] - width // 2
    return np.sqrt(max(best[0], 0) / vertices), (best[1] + width // 2) % len(a), middle_b % len(b)


@njit(cache=True)
def _search(profiles: Profiles, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    errors, points = np.empty(len(pairs)), np.empty((len(pairs), 2), np.int64)
    for k in range(len(pairs)):
        a, b = pairs[k, 0], pairs[k, 1]
        rows = np.zeros(1, np.int64)
        if are_slabs(profiles, a, b):
            rows = SEARCHED_ROWS[min(profiles.thicknesses[a], profiles.thicknesses[b]) > SEARCHED_ROWS]
        one, other = _searched(profiles, a, rows), _searched(profiles, b, rows)
        width = min(int(WINDOW_MM / profiles.spacings[a]), len(one) // 3, len(other) // 3) | 1
        rmsd, points[k, 0], points[k, 1] = best_window(one, other, width)
        errors[k] = matcher_error(rmsd, profiles.thicknesses[a] - profiles.thicknesses[b])
    return errors, points


def propose_by_shape(profiles: Profiles, lone: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For plain pieces among `lone`, the best fits of those most like them in colour and thickness.

    Returns pairs of fragments, and the node of each that the fit is centred on.
    """
    plain = lone[profiles.colours[lone, -1] < PLAIN_VARIANCE]
    looks = np.c_[profiles.colours[:, 4:7] * 20, np.nan_to_num(profiles.thicknesses) / 2]
    tried = min(PARTNERS_TRIED, len(looks) - 1)
    if not len(plain) or not tried:
        return np.empty((0, 2), int), np.empty((0, 2), int)
    alike = cKDTree(looks).query(looks[plain], tried + 1)[1]
    pairs = np.unique(np.sort(np.c_[plain.repeat(tried + 1), alike.ravel()], axis=1), axis=0)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    errors, points = _search(profiles, pairs)
    order = np.lexsort((errors.repeat(2), pairs.ravel()))
    ends = pairs.ravel()[order]
    kept = np.unique(
        order[(np.arange(len(ends)) - np.searchsorted(ends, ends) < PARTNERS_KEPT) & np.isin(ends, plain)] // 2
    )
    return pairs[kept], points[kept] // POINTS_PER_NODE
