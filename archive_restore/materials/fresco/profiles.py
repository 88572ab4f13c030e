"""Fresco pieces as Funkhouser et al. hold them, in millimetres: a contour, and for a slab the ribbon below it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from archive_restore.geometry.curves import inward_normals, signed_area
from archive_restore.geometry.relief import CONTOUR_ROW, ROWS_MM
from archive_restore.materials.fresco.details import unpack_detail


class Profiles(NamedTuple):
    starts: np.ndarray  # (fragments + 1,): each fragment's first point
    contours: np.ndarray  # (points,), evenly spaced round each fragment
    ribbons: np.ndarray  # (points, rows), a row each millimetre; NaN below a slab's back, and all over for a picture
    spacings: np.ndarray  # (fragments,)
    areas: np.ndarray
    thicknesses: np.ndarray  # NaN for a picture
    colours: np.ndarray  # (fragments, 12): see `front_colours`
    mm_per_px: float


def gather_profiles(outlines: Sequence[np.ndarray], details: Sequence[np.ndarray], mm_per_px: float) -> Profiles:
    colours, reliefs = zip(*map(unpack_detail, details), strict=True)
    contours, ribbons = [outline * mm_per_px for outline in outlines], []
    for contour, relief in zip(contours, reliefs, strict=True):
        offsets = relief * mm_per_px if len(relief) else np.full((len(contour), len(ROWS_MM)), np.nan)
        ribbons.append((contour[:, None] - inward_normals(contour, 2)[:, None] * offsets).astype(np.complex64))
    return Profiles(
        starts=np.cumsum([0, *map(len, contours)]),
        contours=np.concatenate(contours),
        ribbons=np.concatenate(ribbons),
        spacings=np.array([np.abs(contour - np.roll(contour, 1)).mean() for contour in contours]),
        areas=np.array([signed_area(contour) for contour in contours]),
        thicknesses=np.array([np.isfinite(relief).sum(1).mean() if len(relief) else np.nan for relief in reliefs]),
        colours=np.array(colours, float),
        mm_per_px=mm_per_px,
    )


@njit(cache=True)
def faces(profiles: Profiles, fragment: int, with_ribbon: bool) -> np.ndarray:
    """(points, rows): a fragment's ribbon, or its contour as a ribbon of one row."""
    first, end = profiles.starts[fragment], profiles.starts[fragment + 1]
    if with_ribbon:
        return profiles.ribbons[first:end].astype(np.complex128)
    return profiles.contours[first:end].copy().reshape(-1, 1)


@njit(cache=True)
def are_slabs(profiles: Profiles, a: int, b: int) -> bool:
    return profiles.thicknesses[a] > CONTOUR_ROW and profiles.thicknesses[b] > CONTOUR_ROW
