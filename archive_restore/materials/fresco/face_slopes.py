"""The slopes of fracture faces, and `FACE_FEATURES`: whether one face leans out just where the other leans in.

Erosion moves a whole stretch of face inward, which spoils any distance between two ribbons but leaves their slopes.
These numbers define the features, so trained trees hold only for the values that they were trained with.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from archive_restore.geometry.relief import CONTOUR_ROW
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.feature_table import blank_records, record_type
from archive_restore.matching.seams import Seams
from archive_restore.materials.fresco.fresco_schema import FACE_FEATURES

FACE_RECORD = record_type(FACE_FEATURES)

BAND_EDGES = [0, 3, 6, 9, 12, 16, 20]  # rows of the relief; a slope is taken over each band between two
BANDS = len(BAND_EDGES) - 1
ROUNDED_ROWS = 3  # above the back, which each piece has lost in its own way
NOISE_SIGMA_POINTS = 0.75  # along the outline; what is finer than this is noise,
FINE_SIGMA_POINTS = 3.0  # and what is finer than this is fine detail
LEAST_SPREAD_PX = 0.02  # it divides, so a smoother face counts as this
STEEPEST = 2.5  # in spreads, so that one chip cannot decide a seam
MOST_COUNTED_STEP_MM = 4  # a greater step in thickness is a flaked back


class _Detail(NamedTuple):
    """The slopes at one scale. The numbers were measured on scans of simulated slabs."""

    columns: slice
    correlation: float  # between the two sides of a true seam
    weight: float  # of one node, since its neighbours repeat much of what it says


FINE = _Detail(slice(0, BANDS), correlation=0.4, weight=0.45)
COARSE = _Detail(slice(BANDS, 2 * BANDS), correlation=0.6, weight=0.12)


class Faces(NamedTuple):
    """Each array has a row for each node."""

    slopes: np.ndarray  # (nodes, 2 * BANDS), in the spreads of their own slab; 0 where there is no face
    is_seen: np.ndarray  # (nodes, BANDS)
    thickness_mm: np.ndarray  # 0 for a picture


def _in_spreads(slopes: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    seen = slopes * is_seen
    spreads = np.sqrt((seen**2).sum(0) / np.maximum(is_seen.sum(0), 1))
    return STEEPEST * np.tanh(seen / np.maximum(spreads, LEAST_SPREAD_PX) / STEEPEST)


def _face_of_slab(relief_px: np.ndarray) -> Faces:
    rows_seen = np.isfinite(relief_px).sum(1)
    sound_rows = np.maximum(rows_seen - ROUNDED_ROWS, CONTOUR_ROW + 1)
    slopes = np.diff(relief_px[:, BAND_EDGES], axis=1)
    is_seen = np.isfinite(slopes) & (sound_rows[:, None] > BAND_EDGES[1:])
    usual = slopes.sum(0, where=is_seen) / np.maximum(is_seen.sum(0), 1)  # the rounding that every edge has
    slopes = np.where(is_seen, slopes - usual, 0)

    coarse = gaussian_filter1d(slopes, FINE_SIGMA_POINTS, axis=0, mode="wrap")
    fine = gaussian_filter1d(slopes, NOISE_SIGMA_POINTS, axis=0, mode="wrap") - coarse
    both = np.hstack([_in_spreads(fine, is_seen), _in_spreads(coarse, is_seen)])
    return Faces(both[::POINTS_PER_NODE], is_seen[::POINTS_PER_NODE], rows_seen[::POINTS_PER_NODE])


def gather_faces(reliefs_px: Sequence[np.ndarray], starts: np.ndarray) -> Faces:
    """From each fragment's relief, which is empty for a picture, and its first node."""
    nodes = starts[-1]
    faces = Faces(np.zeros((nodes, 2 * BANDS), np.float32), np.zeros((nodes, BANDS), bool), np.zeros(nodes, np.float32))
    for fragment, relief_px in enumerate(reliefs_px):
        if len(relief_px):
            for whole, part in zip(faces, _face_of_slab(relief_px), strict=True):
                whole[starts[fragment] : starts[fragment + 1]] = part
    return faces


class _Totals(NamedTuple):
    """For each seam, over the slopes at one scale that both sides have."""

    opposition: np.ndarray  # minus the products of the two sides
    squares: np.ndarray  # of both sides
    compared: np.ndarray  # how many there are

    def agreement(self) -> np.ndarray:
        return 2 * self.opposition / (self.squares + 1)

    def evidence(self, detail: _Detail) -> np.ndarray:
        """The log-likelihood ratio of normal slopes with that correlation, against unrelated ones."""
        correlation = detail.correlation
        own_share = 1 - correlation**2
        fit = (correlation * self.opposition - correlation**2 * self.squares / 2) / own_share
        return detail.weight * (fit - self.compared * np.log(own_share) / 2)


def _totals(faces: Faces, nodes: np.ndarray, firsts: np.ndarray, detail: _Detail) -> _Totals:
    nodes_a, nodes_b = nodes.T
    is_shared = faces.is_seen[nodes_a] & faces.is_seen[nodes_b]
    a = faces.slopes[nodes_a, detail.columns] * is_shared
    b = faces.slopes[nodes_b, detail.columns] * is_shared
    return _Totals._make(np.add.reduceat(terms.sum(1), firsts) for terms in (-a * b, a**2 + b**2, is_shared))


def measure_faces(faces: Faces, seams: Seams) -> np.ndarray:
    """Of `FACE_RECORD`, one for each seam. All are NaN for a seam that nowhere runs between two slabs."""
    firsts = np.cumsum(seams.lengths) - seams.lengths
    fine = _totals(faces, seams.nodes, firsts, FINE)
    coarse = _totals(faces, seams.nodes, firsts, COARSE)
    thickness_a_mm, thickness_b_mm = faces.thickness_mm[seams.nodes.T]
    steps_mm = np.minimum(np.abs(thickness_a_mm - thickness_b_mm), MOST_COUNTED_STEP_MM)

    features = blank_records(len(firsts), FACE_RECORD)
    features["face_evidence"] = fine.evidence(FINE) + coarse.evidence(COARSE)
    features["face_fine_agreement"] = fine.agreement()
    features["face_coarse_agreement"] = coarse.agreement()
    features["thickness_step_mm"] = np.add.reduceat(steps_mm, firsts) / seams.lengths
    features[fine.compared == 0] = np.nan
    return features
