"""Finds the painted front of a slab among the points of its 3D scan."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from archive_restore.errors import ScanError

THINNEST_MM = 4.5  # a slab must reach past its contour
SAMPLE_POINTS = 6000  # that the faces are fitted to
LEAST_POINTS = 500
TRIAL_PLANES = 400  # each through three random points
VOTING_POINTS = 1500
FLAT_MM = 1.0  # points this near a plane lie on it
LEAST_FRONT_SHARE = 0.08  # of the whole surface
HEIGHT_PERCENTILES = (2, 98)  # the slab's two faces, without stray points
FACE_DEPTH_SHARE = 0.35  # of the slab's thickness, within which a face's points are sought
LEAST_KEPT_PERCENT = 25  # of those points, however rough the face
ROUGHNESS_PERCENTILE = 45  # roughness is judged on the flatter half of them


class _FitRound(NamedTuple):
    tolerance_mm: float  # points that miss by more are left out of the next round
    stiffness: float  # for each point, against bowing


_FLAT = 1e7
_BOWED = 1e3
_FIT_ROUNDS = (
    _FitRound(3, _FLAT),
    _FitRound(2, _FLAT),
    _FitRound(1.2, _BOWED),
    _FitRound(0.8, _BOWED),
    _FitRound(0.5, _BOWED),
    _FitRound(0.5, _BOWED),
)


class Plane(NamedTuple):
    axes: np.ndarray  # (3, 3): two that lie in it, and its normal
    origin: np.ndarray

    def heights(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ self.axes[2]

    def flipped(self) -> Plane:
        return Plane(-self.axes, self.origin)


@dataclass(frozen=True)
class Face:
    axes: np.ndarray  # (3, 3): right, down, and into the slab
    origin: np.ndarray
    bow: np.ndarray  # the quadric that the face follows, since no wall is quite flat
    roughness_mm: float

    @property
    def inward(self) -> np.ndarray:
        return self.axes[2]

    def local(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's place in the plane, and its depth below the face."""
        x, y, z = ((points - self.origin) @ self.axes.T).T
        return x + 1j * y, z - _quadric_terms(x, y) @ self.bow


def find_front(points: np.ndarray) -> Face:
    """The plane with the most points gives the slab's lie. Of its two faces, the painted one is the smoother."""
    rng = np.random.default_rng(0)
    sample = points[rng.permutation(len(points))[:SAMPLE_POINTS]]
    plane = dominant_plane(sample, rng)
    if plane is None:
        raise ScanError("it has no flat face, or too few points to show one")
    normal = plane.axes[2]
    faces = [_fit_face(sample, inward) for inward in (normal, -normal)]
    return min(faces, key=lambda face: face.roughness_mm)


def dominant_plane(sample: np.ndarray, rng: np.random.Generator) -> Plane | None:
    """By RANSAC, among points in random order."""
    if len(sample) < LEAST_POINTS:
        return None
    first, second, third = sample[rng.integers(len(sample), size=(TRIAL_PLANES, 3))].swapaxes(0, 1)
    normals = np.cross(second - first, third - first)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    voters = sample[:VOTING_POINTS]
    on_plane = np.abs(voters @ normals.T - (first * normals).sum(1)) < FLAT_MM
    is_plane = np.linalg.norm(normals, axis=1) > 0.5  # three points in a line span none
    shares = np.where(is_plane, on_plane.mean(0), 0)
    if shares.max() < LEAST_FRONT_SHARE:
        return None
    inliers = voters[on_plane[:, shares.argmax()]]
    return Plane(principal_axes(inliers - inliers.mean(0)), inliers.mean(0))


def principal_axes(centred: np.ndarray) -> np.ndarray:
    """(3, 3), from the widest spread to the narrowest."""
    return np.linalg.svd(centred, full_matrices=False).Vh


def _quadric_terms(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], 1)


def _fit_face(points: np.ndarray, inward: np.ndarray) -> Face:
    """The face that looks away from `inward`."""
    heights_mm = points @ inward
    low_mm, high_mm = np.percentile(heights_mm, HEIGHT_PERCENTILES)
    near_face = points[heights_mm < low_mm + FACE_DEPTH_SHARE * (high_mm - low_mm)]
    kept = np.ones(len(near_face), bool)
    for fit_round in _FIT_ROUNDS:
        origin = near_face[kept].mean(0)
        axes = _face_axes(near_face[kept] - origin, inward)
        x, y, z = ((near_face - origin) @ axes.T).T
        terms = _quadric_terms(x, y)
        bow = _fit_bow(terms, z, kept, fit_round.stiffness)
        misses_mm = np.abs(z - terms @ bow)
        kept = misses_mm <= max(fit_round.tolerance_mm, np.percentile(misses_mm, LEAST_KEPT_PERCENT))
    return Face(axes, origin, bow, float(np.percentile(misses_mm, ROUGHNESS_PERCENTILE)))


def _face_axes(centred: np.ndarray, inward: np.ndarray) -> np.ndarray:
    right, _, normal = principal_axes(centred)
    if normal @ inward < 0:
        normal = -normal
    return np.array([right, np.cross(normal, right), normal])


def _fit_bow(terms: np.ndarray, depths_mm: np.ndarray, kept: np.ndarray, stiffness: float) -> np.ndarray:
    """Least squares, with a penalty on the three curved terms."""
    penalty = np.diag([0, 0, 0, 1, 1, 1]) * kept.sum() * stiffness
    normal_matrix = terms[kept].T @ terms[kept] + penalty + 1e-9 * np.eye(6)
    return np.linalg.solve(normal_matrix, terms[kept].T @ depths_mm[kept])
