"""The outlines of some pieces as they were photographed, ready to be laid against each other.

Distances along and across them are in *units*: about a hundredth of a typical piece's side.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from archive_restore.geometry.curves import inward_normals, resampled
from archive_restore.geometry.ribbon import POINT_STEP_PX, trace_ribbon

UNITS_PER_SIDE = 100
NORMAL_REACH_UNITS = 2
APART_UNITS = 1e6  # the pieces lie this far apart in the tree, so that a point finds only its own

PIECE = np.dtype(
    [
        ("photograph", "i8"),  # its number among those that are fitted together
        ("origin", "c16"),  # of its mask, in the photograph
        ("centre", "c16"),
        ("area_px", "f8"),
        ("scale", "f8"),  # reference pixels to each of the photograph's, before any perspective
    ]
)


class Nearest(NamedTuple):
    """For each of some places, the point of an outline that is nearest to it."""

    points: np.ndarray  # their numbers
    depths: np.ndarray  # of the places inside the outline
    distances: np.ndarray  # like the size of the depth, except beyond a corner


def _unit_px(pieces: np.ndarray) -> float:
    """In reference pixels. Crumbs have little say in it, and it is never finer than a pixel."""
    areas_px = pieces["area_px"] * pieces["scale"] ** 2
    typical_px = np.quantile(areas_px, 0.5, weights=areas_px, method="inverted_cdf")
    return max(float(typical_px) ** 0.5 / UNITS_PER_SIDE, 1)


def _traced(mask: np.ndarray, units_per_px: float) -> np.ndarray:
    """Points a unit apart. A speck is given a square, which is too short for any seam."""
    zoom = min(POINT_STEP_PX * units_per_px, 1)
    ribbon = trace_ribbon(mask[..., None].repeat(4, axis=2), zoom)
    points = ribbon.points.astype(complex) / zoom if ribbon else 1j ** np.arange(4)
    return resampled(points, 1 / units_per_px)


class PieceOutlines:
    """All the outlines end to end, each in the pixels of its photograph."""

    def __init__(self, pieces: np.ndarray, masks: Iterable[np.ndarray]) -> None:
        """`pieces` are of `PIECE`."""
        self.pieces = pieces
        self.units_per_px = pieces["scale"] / _unit_px(pieces)
        curves = [_traced(mask, scale) for mask, scale in zip(masks, self.units_per_px, strict=True)]
        self.counts = np.array([len(curve) for curve in curves])
        self.firsts = np.cumsum(self.counts) - self.counts
        owners = np.repeat(np.arange(len(pieces)), self.counts)
        self.points = np.concatenate(curves) + pieces["origin"][owners]
        self.normals = np.concatenate([inward_normals(curve, NORMAL_REACH_UNITS) for curve in curves])
        self._tree = cKDTree(self._in_tree(self.points, owners))

    def nearest(self, pixels: np.ndarray, pieces: np.ndarray) -> Nearest:
        """On the outline of the piece that is given for each pixel."""
        _, points = self._tree.query(self._in_tree(pixels, pieces))
        offsets = (pixels - self.points[points]) * self.normals[points].conj() * self.units_per_px[pieces]
        beyond = np.maximum(np.abs(offsets.imag) - 1, 0)
        return Nearest(points, offsets.real, np.hypot(offsets.real, beyond))

    def _in_tree(self, pixels: np.ndarray, pieces: np.ndarray) -> np.ndarray:
        places = (pixels - self.pieces["centre"][pieces]) * self.units_per_px[pieces]
        return np.stack([places.real + APART_UNITS * pieces, places.imag], axis=1)
