"""Closed curves, held as arrays of points with the inside towards `1j * tangent`."""

from __future__ import annotations

import numpy as np
from numba import njit

GAUSSIAN_REACH = 4  # in sigmas
FEWEST_POINTS = 4  # of a resampled curve, in units of `multiple_of`


@njit(cache=True)
def signed_area(curve: np.ndarray) -> float:
    """Positive if the curve runs the way that this module expects."""
    area = 0.0
    for k in range(len(curve)):
        area += (curve[k - 1].conjugate() * curve[k]).imag / 2
    return area


def unit(vectors: np.ndarray) -> np.ndarray:
    """Of length 1, except that zero stays zero."""
    return vectors / np.maximum(np.abs(vectors), 1e-9)


@njit(cache=True)
def inward_normals(curve: np.ndarray, reach: int) -> np.ndarray:
    """Unit normals to the chords that run from `reach` points behind to `reach` points ahead."""
    normals = np.empty(len(curve), np.complex128)
    for k in range(len(curve)):
        chord = curve[(k + reach) % len(curve)] - curve[(k - reach) % len(curve)]
        normals[k] = chord * (1j / max(np.sqrt(chord.real**2 + chord.imag**2), 1e-9))
    return normals


@njit(cache=True, fastmath=True)
def smoothed(curve: np.ndarray, sigma: float) -> np.ndarray:
    """Under a Gaussian of `sigma` points."""
    reach = int(GAUSSIAN_REACH * sigma + 0.5)
    total_weight = 0.0
    result = np.zeros(len(curve), np.complex128)
    for step in range(-reach, reach + 1):
        weight = np.exp(-0.5 * (step / sigma) ** 2)
        other = step % len(curve)
        for k in range(len(curve)):
            result[k] += complex(weight * curve[other].real, weight * curve[other].imag)
            other = other + 1 if other + 1 < len(curve) else 0
        total_weight += weight
    return result * (1 / total_weight)


@njit(cache=True)
def resampled(curve: np.ndarray, step: float, multiple_of: int = 1) -> np.ndarray:
    """Evenly spaced points about `step` apart."""
    arc = np.zeros(len(curve) + 1)  # the length up to each point, and last the whole way round
    for k in range(len(curve)):
        chord = curve[(k + 1) % len(curve)] - curve[k]
        arc[k + 1] = arc[k] + np.sqrt(chord.real**2 + chord.imag**2)
    count = max(round(arc[-1] / step / multiple_of), FEWEST_POINTS) * multiple_of
    points = np.empty(count, np.complex128)
    k = 0
    for number in range(count):
        place = number * (arc[-1] / count)
        while k + 1 < len(curve) and arc[k + 1] <= place:
            k += 1
        share = (place - arc[k]) / max(arc[k + 1] - arc[k], 1e-12)
        points[number] = curve[k] + share * (curve[(k + 1) % len(curve)] - curve[k])
    return points


def as_xy(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=-1)


def diameter(points: np.ndarray) -> float:
    return float(np.abs(points[:, None] - points).max(initial=0))
