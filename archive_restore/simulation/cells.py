"""Breaks a rectangle all at once: into cells, as plaster or dry leather cracks, or along a grid, as a page is cut."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial import Voronoi

from archive_restore.geometry.curves import as_xy, resampled, signed_area

SPLINE_GAIN = 2  # brings a cubic B-spline through unit noise back to about unit spread
STILL_BORDER_PX = 12  # a displacement fades out over this distance, so that the sheet's border stays straight
CANDIDATES_PER_CENTRE = 3  # each cell's centre is the loneliest of so many, which leaves few tiny cells
GRID_SKEWS = (0.01, 0.15)  # how far each end of a cut may miss its even place, as a share of a cell


def displaced(
    rng: np.random.Generator, polygons: list[np.ndarray], size: complex, spread_px: float, wavelength_px: float
) -> list[np.ndarray]:
    """The polygons of a sheet of this `size`, all moved by one smooth field, so that they still tile it."""
    points = np.concatenate(polygons)
    cell_px = wavelength_px / 2
    noise = rng.standard_normal((2, int(size.real / cell_px) + 2, int(size.imag / cell_px) + 2))
    x, y = (map_coordinates(field, as_xy(points).T / cell_px, prefilter=False, mode="nearest") for field in noise)
    inside = points + (0.5 + 0.5j)
    from_border_px = np.minimum(as_xy(inside), as_xy(size - inside)).min(axis=1)
    strength = np.clip(from_border_px / max(STILL_BORDER_PX, 4 * spread_px), 0, 1)
    moved = points + SPLINE_GAIN * spread_px * strength * (x + 1j * y)
    return np.split(moved, np.cumsum([len(polygon) for polygon in polygons])[:-1])


def _traced(corners: np.ndarray) -> np.ndarray:
    """A convex polygon in a picture's pixels, with points a pixel apart, from its corners in any order."""
    in_order = corners[np.argsort(np.angle(corners - corners.mean()))]
    polygon = resampled(in_order - (0.5 + 0.5j), 1.0)
    return polygon if signed_area(polygon) > 0 else polygon[::-1].copy()


def _spread_centres(rng: np.random.Generator, size: complex, count: int) -> np.ndarray:
    shape = (count, CANDIDATES_PER_CENTRE)
    candidates = rng.uniform(0.02, 0.98, shape) * size.real + 1j * rng.uniform(0.02, 0.98, shape) * size.imag
    centres = candidates[:, 0].copy()
    for number in range(1, count):
        loneliness_px = np.abs(candidates[number, :, None] - centres[:number]).min(axis=1)
        centres[number] = candidates[number, loneliness_px.argmax()]
    return centres


def cells(rng: np.random.Generator, size: complex, count: int) -> list[np.ndarray]:
    """Voronoi cells. The centres are mirrored in each side of the sheet, so that its border bounds them."""
    centres = _spread_centres(rng, size, count)
    mirrored = [-centres.conj(), centres.conj(), 2 * size.real - centres.conj(), 2j * size.imag + centres.conj()]
    diagram = Voronoi(as_xy(np.concatenate([centres, *mirrored])))
    corners = diagram.vertices @ [1, 1j]
    return [_traced(corners[diagram.regions[region]]) for region in diagram.point_region[:count]]


def _cut_ends(rng: np.random.Generator, parts: int, skew: float) -> np.ndarray:
    """(parts + 1, 2): where each cut, and each border, meets the two sides that it runs between, from 0 to 1."""
    ends = np.linspace(0, 1, parts + 1)[:, None].repeat(2, axis=1)
    ends[1:-1] += rng.uniform(-2, 2, (parts - 1, 2)) * skew / parts
    return ends


def grid(rng: np.random.Generator, size: complex, count: int) -> list[np.ndarray]:
    """About `count` four-sided pieces, from straight cuts that cross the whole sheet."""
    columns = max(round((count * size.real / size.imag) ** 0.5 * rng.uniform(0.8, 1.25)), 1)
    rows = max(round(count / columns), 1)
    skew = rng.uniform(*GRID_SKEWS)
    top, bottom = _cut_ends(rng, columns, skew).T[:, None, :]
    left, right = _cut_ends(rng, rows, skew).T[:, :, None]
    x = (top + (bottom - top) * left) / (1 - (bottom - top) * (right - left))
    y = left + (right - left) * x
    crossings = x * size.real + 1j * y * size.imag
    return [_traced(crossings[row : row + 2, column : column + 2].ravel()) for row, column in np.ndindex(rows, columns)]
