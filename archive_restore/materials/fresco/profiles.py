"""Fresco pieces as Funkhouser et al. hold them, in millimetres: a contour, and for a slab the ribbon below it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from archive_restore.geometry.curves import inward_normals, signed_area
from archive_restore.geometry.relief import CONTOUR_ROW, ROWS_MM
from archive_restore.materials.fresco.details import unpack_detail
from archive_restore.materials.fresco.fresco_schema import FRONT_STATISTICS

FRONT = np.dtype([(statistic, "f8") for statistic in FRONT_STATISTICS], align=True)
NORMAL_REACH_POINTS = 2  # as for the normals that the relief was measured along


class Profiles(NamedTuple):
    starts: np.ndarray  # (fragments + 1,): each fragment's first point
    contours: np.ndarray  # (points,), evenly spaced round each fragment
    ribbons: np.ndarray  # (points, rows), a row each millimetre; NaN below a slab's back, and all over for a picture
    spacings_mm: np.ndarray  # (fragments,): between the points of the contour
    areas_mm2: np.ndarray
    thicknesses_mm: np.ndarray  # NaN for a picture
    fronts: np.ndarray  # (fragments,) of `FRONT`
    mm_per_px: float


def _ribbon(contour: np.ndarray, relief_mm: np.ndarray) -> np.ndarray:
    if not len(relief_mm):
        return np.full((len(contour), len(ROWS_MM)), complex(np.nan, np.nan), np.complex64)
    normals = inward_normals(contour, NORMAL_REACH_POINTS)
    return (contour[:, None] - normals[:, None] * relief_mm).astype(np.complex64)


def _thickness_mm(relief: np.ndarray) -> float:
    """The mean number of rows that have a surface."""
    return np.isfinite(relief).sum(1).mean() if len(relief) else np.nan


def gather_profiles(outlines: Sequence[np.ndarray], details: Sequence[np.ndarray], mm_per_px: float) -> Profiles:
    """From each piece's outline at the working scale, and its stored detail."""
    fronts, reliefs_px = zip(*map(unpack_detail, details), strict=True)
    contours = [outline * mm_per_px for outline in outlines]
    ribbons = [_ribbon(contour, relief * mm_per_px) for contour, relief in zip(contours, reliefs_px, strict=True)]
    return Profiles(
        starts=np.cumsum([0, *map(len, contours)]),
        contours=np.concatenate(contours),
        ribbons=np.concatenate(ribbons),
        spacings_mm=np.array([np.abs(contour - np.roll(contour, 1)).mean() for contour in contours]),
        areas_mm2=np.array([signed_area(contour) for contour in contours]),
        thicknesses_mm=np.array([_thickness_mm(relief) for relief in reliefs_px]),
        fronts=np.concatenate(fronts, dtype=float).view(FRONT),
        mm_per_px=mm_per_px,
    )


@njit(cache=True)
def contour_of(profiles: Profiles, fragment: int) -> np.ndarray:
    """(points, 1): a fragment's contour, as a ribbon of one row."""
    return profiles.contours[profiles.starts[fragment] : profiles.starts[fragment + 1]].copy().reshape(-1, 1)


@njit(cache=True)
def ribbon_of(profiles: Profiles, fragment: int) -> np.ndarray:
    """(points, rows)."""
    return profiles.ribbons[profiles.starts[fragment] : profiles.starts[fragment + 1]].astype(np.complex128)


@njit(cache=True)
def are_slabs(profiles: Profiles, a: int, b: int) -> bool:
    """Whether both have a ribbon that reaches down to the contour."""
    return profiles.thicknesses_mm[a] > CONTOUR_ROW and profiles.thicknesses_mm[b] > CONTOUR_ROW
