"""Pairs the pieces of a recto scan with those of its verso, by their mirrored outlines."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from archive_restore.geometry.curves import as_xy, resampled, signed_area, smoothed
from archive_restore.geometry.poses import Pose

POINTS = 256
SIZE_RATIO = 1.12  # between the two sides, beyond what their scans' resolutions explain
WORST_MISFIT = 0.02  # as a share of the root of the piece's area
CLEAR_LEAD = 1.5  # the next best pose or piece must fit this much worse; a plain rectangle pairs with nothing
POSES_TRIED = 3
PIECES_TRIED = 4


def _normalised(outline: np.ndarray) -> tuple[np.ndarray, complex, float]:
    """The outline about its centre, with an area of one; and that centre and size."""
    size = np.sqrt(signed_area(outline))
    curve = smoothed(resampled(outline, size / 150), 1.5)
    curve = resampled(curve, np.abs(curve - np.roll(curve, 1)).sum() / POINTS)
    return (curve - curve.mean()) / size, curve.mean(), size


def _fitted(front: np.ndarray, back: np.ndarray, rotation: complex) -> tuple[float, Pose]:
    """Robust ICP of `front` onto `back`: the mean misfit, and the pose."""
    dense = resampled(back, 0.004)
    tree, translation = cKDTree(as_xy(dense)), 0j
    for _ in range(12):
        distances, nearest = tree.query(as_xy(rotation * front + translation))
        weights = 1 / (1 + (distances / WORST_MISFIT) ** 2)
        here, there = np.average(front, weights=weights), np.average(dense[nearest], weights=weights)
        rotation = (weights * (dense[nearest] - there) * (front - here).conj()).sum() / (
            weights * np.abs(front - here) ** 2
        ).sum()
        translation = there - rotation * here
    return float(np.minimum(distances, 4 * WORST_MISFIT).mean()) + 0.001, (rotation, translation)


def pair_sides(
    fronts: Sequence[np.ndarray], backs: Sequence[np.ndarray], scale: float | None
) -> list[tuple[int, int, Pose]]:
    """(front, back, mirror) for each piece seen from both sides: `z -> turn * conj(z) + shift` takes front to back.

    `scale` is the size of a piece in the back's pixels over that in the front's, where the resolutions are known.
    """
    if not fronts or not backs:
        return []
    left, right = [_normalised(front.conj()[::-1]) for front in fronts], [_normalised(back) for back in backs]
    spectra, sizes, fits = np.fft.fft([curve for curve, *_ in right]), np.array([size for *_, size in right]), []
    for i, (curve, centre, size) in enumerate(left):
        near = (
            np.flatnonzero(np.abs(np.log(sizes / size / scale)) < np.log(SIZE_RATIO))
            if scale
            else np.arange(len(sizes))
        )
        agreement = np.fft.ifft(spectra[near] * np.fft.fft(curve).conj())
        strength = np.abs(agreement) / np.linalg.norm(spectra[near], axis=1, keepdims=True)
        for k in np.argsort(-strength.max(1))[:PIECES_TRIED]:
            peaks = np.flatnonzero((strength[k] >= np.roll(strength[k], 1)) & (strength[k] > np.roll(strength[k], -1)))
            for peak in peaks[np.argsort(-strength[k, peaks])[:POSES_TRIED]]:
                back, back_centre, back_size = right[near[k]]
                misfit, (rotation, translation) = _fitted(curve, back, agreement[k, peak] / abs(agreement[k, peak]))
                rotation *= back_size / size
                fits.append(
                    (misfit, i, int(near[k]), (rotation, translation * back_size + back_centre - rotation * centre))
                )
    fits.sort(key=lambda fit: fit[:3])
    pairs, taken = [], set[tuple[bool, int]]()
    for place, (misfit, i, j, mirror) in enumerate(fits):
        if misfit < WORST_MISFIT and not taken & {(False, i), (True, j)}:
            taken |= {(False, i), (True, j)}
            rivals = (
                m
                for m, a, b, (t, _) in fits[place + 1 :]
                if (a == i) != (b == j) or (a == i and abs(t / mirror[0] - 1) > 0.3)
            )
            if next(rivals, np.inf) > CLEAR_LEAD * misfit:
                pairs.append((i, j, mirror))
    return pairs
