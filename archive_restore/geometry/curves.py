"""Closed curves, held as arrays of points with the inside towards `1j * tangent`."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter1d


def signed_area(curve: np.ndarray) -> float:
    return float((curve.conj() * np.roll(curve, -1)).imag.sum() / 2)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.abs(vectors), 1e-9)


def inward_normals(curve: np.ndarray, reach: int = 1) -> np.ndarray:
    """Unit normals to the chords that run from `reach` points behind to `reach` points ahead."""
    index = np.arange(len(curve))
    return 1j * unit(curve.take(index + reach, mode="wrap") - curve.take(index - reach, mode="wrap"))


def smoothed(values: np.ndarray, sigma: float) -> np.ndarray:
    return gaussian_filter1d(values, sigma, axis=0, mode="wrap")


def resampled(curve: np.ndarray, step: float, multiple_of: int = 1) -> np.ndarray:
    """Evenly spaced points about `step` apart."""
    closed = np.append(curve, curve[0])
    arc = np.append(0, np.cumsum(np.abs(np.diff(closed))))
    count = max(round(arc[-1] / step / multiple_of), 4) * multiple_of
    return np.interp(np.arange(count) * (arc[-1] / count), arc, closed)


def as_xy(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=-1)


def diameter(points: np.ndarray) -> float:
    return float(np.abs(points[:, None] - points).max(initial=0))
