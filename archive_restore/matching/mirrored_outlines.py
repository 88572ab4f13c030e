"""Pairs the pieces of a recto scan with those of its verso, by their mirrored outlines.

Outlines are brought to an area of one, so lengths here are shares of the root of a piece's area.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from archive_restore.geometry.curves import as_xy, resampled, signed_area, smoothed
from archive_restore.geometry.poses import Pose

POINTS = 256  # the same for every outline, so that their spectra can be multiplied
SMOOTHING_STEPS_PER_SIZE = 150
SMOOTHING_SIGMA_STEPS = 1.5
SIZE_RATIO = 1.12  # between the two sides, beyond what their scans' resolutions explain
PIECES_TRIED = 4
POSES_TRIED = 3

ICP_STEPS = 12
ICP_SPACING = 0.004  # of the points that are fitted to
WORST_MISFIT = 0.02  # for two sides of one piece
MOST_COUNTED_MISFIT = 4 * WORST_MISFIT  # at one point
LEAST_MISFIT = 0.001  # added to each, so that neither of two perfect fits has a clear lead
CLEAR_LEAD = 1.5  # the next best pose or piece must fit this much worse; a plain rectangle pairs with nothing
OTHER_POSE_RADIANS = 0.3  # two fits of one pair that differ by less are the same fit


class SidePair(NamedTuple):
    front: int
    back: int
    mirror: Pose  # `z -> rotation * conj(z) + translation` takes the front to the back


class _Shape(NamedTuple):
    curve: np.ndarray  # about its centre, with an area of one
    centre: complex
    size: float


class _Fit(NamedTuple):
    misfit: float
    front: int
    back: int
    rotation: complex
    translation: complex


def _shape_of(outline: np.ndarray) -> _Shape:
    size = np.sqrt(signed_area(outline))
    curve = smoothed(resampled(outline, size / SMOOTHING_STEPS_PER_SIZE), SMOOTHING_SIGMA_STEPS)
    perimeter = np.abs(curve - np.roll(curve, 1)).sum()
    curve = resampled(curve, perimeter / POINTS)
    centre = curve.mean()
    return _Shape((curve - centre) / size, centre, size)


def _of_like_size(back_sizes: np.ndarray, size: float, scale: float | None) -> np.ndarray:
    if not scale:
        return np.arange(len(back_sizes))
    return np.flatnonzero(np.abs(np.log(back_sizes / size / scale)) < np.log(SIZE_RATIO))


def _likely_rotations(front: _Shape, back_spectra: np.ndarray) -> Iterator[tuple[int, complex]]:
    """Rows of `back_spectra` and rotations to try: the peaks of the circular correlation of the outlines."""
    correlations = np.fft.ifft(back_spectra * np.fft.fft(front.curve).conj())
    strengths = np.abs(correlations) / np.linalg.norm(back_spectra, axis=1, keepdims=True)
    for row in np.argsort(-strengths.max(1))[:PIECES_TRIED]:
        strength = strengths[row]
        peaks = np.flatnonzero((strength >= np.roll(strength, 1)) & (strength > np.roll(strength, -1)))
        for peak in peaks[np.argsort(-strength[peaks])[:POSES_TRIED]]:
            yield row, correlations[row, peak] / abs(correlations[row, peak])


def _align(front: np.ndarray, back: np.ndarray, rotation: complex) -> tuple[float, Pose]:
    """Robust ICP of the curve `front` onto the curve `back`, with scaling: the mean misfit, and the pose."""
    dense = resampled(back, ICP_SPACING)
    tree = cKDTree(as_xy(dense))
    translation = 0j
    for _ in range(ICP_STEPS):
        distances, nearest = tree.query(as_xy(rotation * front + translation))
        weights = 1 / (1 + (distances / WORST_MISFIT) ** 2)
        front_centre = np.average(front, weights=weights)
        back_centre = np.average(dense[nearest], weights=weights)
        covariance = (weights * (dense[nearest] - back_centre) * (front - front_centre).conj()).sum()
        variance = (weights * np.abs(front - front_centre) ** 2).sum()
        rotation = covariance / variance
        translation = back_centre - rotation * front_centre
    misfit = float(np.minimum(distances, MOST_COUNTED_MISFIT).mean()) + LEAST_MISFIT
    return misfit, (rotation, translation)


def _fits(fronts: Sequence[_Shape], backs: Sequence[_Shape], scale: float | None) -> Iterator[_Fit]:
    """A few fits of each front, in the pixels of the two scans."""
    spectra = np.fft.fft([back.curve for back in backs])
    sizes = np.array([back.size for back in backs])
    for front_number, front in enumerate(fronts):
        eligible = _of_like_size(sizes, front.size, scale)
        for row, start in _likely_rotations(front, spectra[eligible]):
            back_number = int(eligible[row])
            back = backs[back_number]
            misfit, (rotation, translation) = _align(front.curve, back.curve, start)
            rotation *= back.size / front.size
            translation = translation * back.size + back.centre - rotation * front.centre
            yield _Fit(misfit, front_number, back_number, rotation, translation)


def _are_rivals(fit: _Fit, other: _Fit) -> bool:
    """Whether they give one piece two partners, or one pair two poses."""
    same_front = other.front == fit.front
    same_back = other.back == fit.back
    if same_front and same_back:
        return abs(other.rotation / fit.rotation - 1) > OTHER_POSE_RADIANS
    return same_front or same_back


def pair_sides(fronts: Sequence[np.ndarray], backs: Sequence[np.ndarray], scale: float | None) -> list[SidePair]:
    """The pieces that are seen from both sides, given the outlines on each.

    `scale` is the size of a piece in the back's pixels over that in the front's, where the resolutions are known.
    """
    if not fronts or not backs:
        return []
    mirrored_fronts = [_shape_of(front.conj()[::-1]) for front in fronts]
    back_shapes = [_shape_of(back) for back in backs]
    fits = sorted(_fits(mirrored_fronts, back_shapes, scale), key=lambda fit: (fit.misfit, fit.front, fit.back))

    pairs = []
    taken_fronts: set[int] = set()
    taken_backs: set[int] = set()
    for rank, fit in enumerate(fits):
        if fit.misfit < WORST_MISFIT and fit.front not in taken_fronts and fit.back not in taken_backs:
            taken_fronts.add(fit.front)
            taken_backs.add(fit.back)
            rival_misfits = (other.misfit for other in fits[rank + 1 :] if _are_rivals(fit, other))
            if next(rival_misfits, np.inf) > CLEAR_LEAD * fit.misfit:
                pairs.append(SidePair(fit.front, fit.back, (fit.rotation, fit.translation)))
    return pairs
