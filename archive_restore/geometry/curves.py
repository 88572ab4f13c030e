"""Closed curves, held as arrays of points with the inside towards `1j * tangent`."""

from __future__ import annotations

import numpy as np
from numba import njit


@njit(cache=True)
def signed_area(curve: np.ndarray) -> float:
    area = 0.0
    for k in range(len(curve)):
        area += (curve[k - 1].conjugate() * curve[k]).imag / 2
    return area


def unit(vectors: np.ndarray) -> np.ndarray:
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
    reach, total, result = int(4 * sigma + 0.5), 0.0, np.zeros(len(curve), np.complex128)
    for step in range(-reach, reach + 1):
        weight, other = np.exp(-0.5 * (step / sigma) ** 2), step % len(curve)
        for k in range(len(curve)):
            result[k] += complex(weight * curve[other].real, weight * curve[other].imag)
            other = other + 1 if other + 1 < len(curve) else 0
        total += weight
    return result * (1 / total)


@njit(cache=True)
def resampled(curve: np.ndarray, step: float, multiple_of: int = 1) -> np.ndarray:
    """Evenly spaced points about `step` apart."""
    arc = np.zeros(len(curve) + 1)
    for k in range(len(curve)):
        chord = curve[(k + 1) % len(curve)] - curve[k]
        arc[k + 1] = arc[k] + np.sqrt(chord.real**2 + chord.imag**2)
    points, k = np.empty(max(round(arc[-1] / step / multiple_of), 4) * multiple_of, np.complex128), 0
    for number in range(len(points)):
        place = number * (arc[-1] / len(points))
        while k + 1 < len(curve) and arc[k + 1] <= place:
            k += 1
        share = (place - arc[k]) / max(arc[k + 1] - arc[k], 1e-12)
        points[number] = curve[k] + share * (curve[(k + 1) % len(curve)] - curve[k])
    return points


def as_xy(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=-1)


def diameter(points: np.ndarray) -> float:
    return float(np.abs(points[:, None] - points).max(initial=0))
