"""The 64 match properties of Funkhouser et al. docs/frescoes.md says how we read the paper where it is unclear."""

from __future__ import annotations

import numpy as np
from numba import njit

from archive_restore.geometry.relief import CONTOUR_ROW
from archive_restore.matching import feature_schema as features
from archive_restore.materials.fresco.contour_operations import (
    CONTACT_MM,
    alignment,
    contact_region,
    correspond,
    facing_points,
    horizontal_curvature,
    hull_area,
    junction_angles,
    nearest_points,
    off_line,
    rms,
    vertical_curvature,
    window,
)
from archive_restore.materials.fresco.profiles import Profiles, are_slabs, faces
from archive_restore.materials.fresco.ribbon_matcher import WINDOW_MM, matcher_error

WIDEST_GAP_MM = 6.0
ICP_STEPS = 10
CURVATURE_SCALES_MM, WINDOWS_MM = (1, 2, 4, 8), (4, 8, 16)
SWATH_ROWS = 5
_RIBBON = len(features.CONTOUR_PROPERTIES)
_MATCHER = _RIBBON + len(features.RIBBON_PROPERTIES)
_FRAGMENT, _ALL = _MATCHER + len(features.RIBBON_MATCHER_PROPERTIES), len(features.PROPERTIES)


@njit(cache=True)
def _refitted(a: np.ndarray, b: np.ndarray, near: tuple, reach_mm: float) -> tuple[complex, complex]:
    """One step of ICP that moves `b`."""
    places, _, touching = correspond(a, b, near[0], reach_mm)
    pairs = facing_points(a, b, places, touching)
    return alignment(pairs[:, 0], pairs[:, 1])


@njit(cache=True)
def _curvature_misfits(a: np.ndarray, b: np.ndarray, found: tuple, spacings: np.ndarray) -> np.ndarray:
    """Horizontal at four scales, then vertical and mean at two. Where two faces fit, their curvatures cancel."""
    squares, counts, misfits = np.zeros(8), np.zeros(8), np.empty(8)
    for side, (one, other) in enumerate(((a, b), (b, a))):
        places, _, touching = found[side]
        points, rows = np.nonzero(touching)
        for k in range(len(points)):
            point, row, place = float(points[k]), rows[k], places[points[k], rows[k]]
            for i, scale in enumerate(CURVATURE_SCALES_MM):
                misfits[i] = horizontal_curvature(one, point, row, scale / spacings[side])
                misfits[i] += horizontal_curvature(other, place, row, scale / spacings[1 - side])
            for i in range(2):
                misfits[4 + i] = vertical_curvature(one, point, row, i + 1) + vertical_curvature(
                    other, place, row, i + 1
                )
                misfits[6 + i] = (misfits[i] + misfits[4 + i]) / 2
            for i in range(8):
                if not np.isnan(misfits[i]):
                    squares[i], counts[i] = squares[i] + misfits[i] ** 2, counts[i] + 1
    return np.sqrt(squares / np.where(counts > 0, counts, np.nan))


@njit(cache=True)
def _contact(a: np.ndarray, b: np.ndarray, near: tuple, spacings: np.ndarray, middle: int) -> tuple:
    """What contours and ribbons share. Returns each side's contact region (first point, length) and its vertices;
    then density, RMSD, distance from a line, 8 curvature misfits, 3 windows and 4 junction angles; then the depths."""
    found = correspond(a, b, near[0], CONTACT_MM), correspond(b, a, near[1], CONTACT_MM)
    regions, vertices, values = np.zeros((2, 2), np.int64), np.zeros(2), np.full(18, np.nan)
    both = facing_points(a, b, found[0][0], found[0][2]), facing_points(b, a, found[1][0], found[1][2])
    if len(both[0]) and len(both[1]):
        for side, ribbon in enumerate((a, b)):
            regions[side, 0], regions[side, 1] = contact_region(found[side][2])
            for point in range(regions[side, 0], regions[side].sum()):
                vertices[side] += np.isfinite(ribbon[point % len(ribbon)]).sum()
        pairs = np.concatenate(both)
        values[0] = (len(both[0]) / vertices[0] + len(both[1]) / vertices[1]) / 2
        values[1], values[2] = rms(pairs[:, 0] - pairs[:, 1]), off_line(pairs[:, 0])
        values[3:11] = _curvature_misfits(a, b, found, spacings)
        swath = np.arange(max(middle - SWATH_ROWS // 2, 0), min(middle + SWATH_ROWS // 2 + 1, a.shape[1]))
        for i, reach_mm in enumerate(WINDOWS_MM):
            pairs = window(a, b, regions[:, 0] + (regions[:, 1] - 1) / 2, reach_mm / spacings, swath)
            values[11 + i] = rms(pairs[:, 0] - pairs[:, 1])
        values[14:] = junction_angles(a, b, regions, spacings, min(CONTOUR_ROW, middle))
    return regions, vertices, values, (found[0][1], found[1][1])


@njit(cache=True)
def _overlap(depths: tuple, spacings: np.ndarray) -> tuple[float, float, float]:
    """The area (for ribbons, the volume) that the two have in common, and its mean and greatest depth."""
    inside = [side.ravel()[side.ravel() > 0] for side in depths]
    both = np.concatenate((inside[0], inside[1], np.zeros(int(len(inside[0]) + len(inside[1]) == 0))))
    return (inside[0].sum() * spacings[0] + inside[1].sum() * spacings[1]) / 2, both.mean(), both.max()


@njit(cache=True)
def _measure(profiles: Profiles, ends: np.ndarray, rotation: complex, translation: complex, out: np.ndarray) -> None:
    spacings, areas, slabs = profiles.spacings[ends], profiles.areas[ends], are_slabs(profiles, ends[0], ends[1])
    a, own = faces(profiles, ends[0], False), faces(profiles, ends[1], False)
    b = rotation * own + translation
    near = nearest_points(a, b), nearest_points(b, a)
    for step in range(ICP_STEPS + 2):  # the pose leaves the eroded gap open, so two wider steps close it first
        more = _refitted(a, b, near, max(WIDEST_GAP_MM / (1 + 2 * step) * (step < 2), CONTACT_MM))
        rotation, translation = more[0] * rotation, more[0] * translation + more[1]
        b = rotation * own + translation
    regions, _, shared, depths = _contact(a, b, near, spacings, 0)
    lengths, perimeters = regions[:, 1] * spacings, np.array([len(a), len(b)]) * spacings
    out[0], out[1:8], out[12:19] = lengths.mean(), shared[:7], shared[11:]
    out[8], out[9] = (lengths / perimeters).min(), (lengths / perimeters).max()
    out[10], out[11] = (lengths / np.sqrt(areas)).min(), (lengths / np.sqrt(areas)).max()
    out[22], out[23], out[24] = _overlap(depths, spacings)
    out[19] = (areas.sum() - out[22]) / hull_area(np.concatenate((a[:, 0], b[:, 0])))
    convexities = areas / np.array([hull_area(a[:, 0]), hull_area(b[:, 0])]) / out[19]
    out[20], out[21] = convexities.min(), convexities.max()

    thicknesses, centres, touches = profiles.thicknesses[ends], regions[:, 0] + (regions[:, 1] - 1) / 2, out[0] > 0
    if slabs:
        a, b = faces(profiles, ends[0], True), rotation * faces(profiles, ends[1], True) + translation
        rotation, translation = _refitted(a, b, near, CONTACT_MM)
        b = rotation * b + translation
        regions, vertices, shared, depths = _contact(a, b, near, spacings, int(thicknesses.min() / 2))
        ribbon, shares = out[_RIBBON:], vertices * spacings / (perimeters * thicknesses)
        ribbon[0], ribbon[1], ribbon[2] = (vertices * spacings).mean(), shared[0], (regions[:, 1] * spacings).mean()
        ribbon[3:5], ribbon[5], ribbon[6], ribbon[7:22] = shared[1:3], shares.min(), shares.max(), shared[3:]
        out[_MATCHER + 1] = _overlap(depths, spacings)[0]
    if touches:
        pairs = window(a, b, centres, min(WINDOW_MM, perimeters.min() / 3) / 2 / spacings, np.arange(a.shape[1]))
        rotation, translation = alignment(pairs[:, 0], pairs[:, 1])
        out[_MATCHER] = rms(pairs[:, 0] - rotation * pairs[:, 1] - translation)
        out[_MATCHER + 2] = matcher_error(out[_MATCHER], thicknesses[0] - thicknesses[1])
    out[_FRAGMENT], out[_FRAGMENT + 1] = (thicknesses[0] - thicknesses[1]) ** 2, areas.min() / areas.max()
    out[_FRAGMENT + 2 :] = (profiles.colours[ends[0]] - profiles.colours[ends[1]]) ** 2


@njit(cache=True)
def _measure_all(profiles: Profiles, ends: np.ndarray, rotations: np.ndarray, translations: np.ndarray) -> np.ndarray:
    values = np.full((len(ends), _ALL), np.nan)
    for k in range(len(ends)):
        _measure(profiles, ends[k], rotations[k], translations[k], values[k])
    return values


def match_properties(profiles: Profiles, seeds: np.ndarray) -> np.ndarray:
    """(seeds, 64): the values of `PROPERTIES`. Those that a pair lacks, as pictures do the 3D ones, are NaN."""
    ends = np.stack([seeds["a"], seeds["b"]], axis=1)
    return _measure_all(profiles, ends, seeds["rotation"].copy(), seeds["translation"] * profiles.mm_per_px)
