"""Finds the table under the pieces of a 3D scan: a plane, at any tilt, that reaches out beyond what lies on it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from archive_restore.segmentation.slab_fronts import FLAT_MM, THINNEST_MM, Plane, dominant_plane

PLANES_TRIED = 4  # a small patch of table may come after a piece's front and back, and its own underside
LEAST_TOLERANCE_MM = 0.5
TOLERANCE_PER_MISS = 6  # times the median miss: four standard deviations
CELL_PER_SPACING = 1.5  # so that few cells of the plan are empty by chance
REACH_MM = 3  # a piece's own edge may thin out this far beyond its body
LEAST_TOP_MM2 = 25  # of what lies on a table, after `REACH_MM` is taken off all round; sides alone leave nothing
LEAST_EXPOSED_SHARE = 0.1  # of the area that is covered
UNDERSIDE_PERCENTILE = 1  # of the heights, which leaves out stray points
BLOCK_MISS_MM = 0.2  # a support as thick as a slab is known by being smoother than mortar,
BLOCK_FILL = 0.92  # and by filling this much of a rectangle or a circle
_CELL_CORNERS = np.array([[-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]])
_NEIGHBOURS = np.ones((3, 3), bool)


class Table(NamedTuple):
    plane: Plane  # its normal points to the pieces
    tolerance_mm: float
    exposed: np.ndarray  # for each point: whether it is of the table, and clear of the pieces

    def is_above(self, points: np.ndarray) -> np.ndarray:
        return self.plane.heights(points) > self.tolerance_mm


class _Plan:
    """The points as seen from above a plane, on a grid."""

    def __init__(self, points: np.ndarray, plane: Plane, spacing_mm: float) -> None:
        self.cell_mm = max(CELL_PER_SPACING * spacing_mm, 1)
        self.reach = max(round(REACH_MM / self.cell_mm), 1)
        places = points @ plane.axes[:2].T / self.cell_mm
        self._cells = (places - places.min(0)).astype(int) + 2  # a margin, for the closing
        self._shape = self._cells.max(0) + 3

    def cover(self, chosen: np.ndarray) -> np.ndarray:
        grid = np.zeros(self._shape, bool)
        grid[tuple(self._cells[chosen].T)] = True
        return ndimage.binary_closing(grid, _NEIGHBOURS)

    def lie_in(self, grid: np.ndarray) -> np.ndarray:
        return grid[tuple(self._cells.T)]


def find_table(points: np.ndarray, spacing_mm: float) -> Table | None:
    """`points` are spread evenly over the scan, about `spacing_mm` apart."""
    for plane in _large_planes(points):
        for side in (plane, plane.flipped()):
            if table := _as_table(points, side, spacing_mm):
                return table
    return None


def _large_planes(points: np.ndarray) -> Iterator[Plane]:
    rng = np.random.default_rng(0)
    left = points[rng.permutation(len(points))]
    for _ in range(PLANES_TRIED):
        plane = dominant_plane(left, rng)
        if plane is None:
            return
        yield plane
        left = left[np.abs(plane.heights(left)) > FLAT_MM]


def _as_table(points: np.ndarray, plane: Plane, spacing_mm: float) -> Table | None:
    """A slab's own face is no table: its body covers it, or else lies under it."""
    heights_mm = plane.heights(points)
    miss_mm = float(np.median(np.abs(heights_mm[np.abs(heights_mm) < 2 * FLAT_MM])))
    is_sheet = -np.percentile(heights_mm, UNDERSIDE_PERCENTILE) < THINNEST_MM
    if heights_mm.max() < THINNEST_MM or not (is_sheet or miss_mm < BLOCK_MISS_MM):
        return None
    tolerance_mm = max(TOLERANCE_PER_MISS * miss_mm, LEAST_TOLERANCE_MM)
    if tolerance_mm >= THINNEST_MM:  # so uneven that a slab could hide in it: it is a slab's own back
        return None
    level = np.abs(heights_mm) <= tolerance_mm
    plan = _Plan(points, plane, spacing_mm)
    covered = _footprints(plan.cover(heights_mm > tolerance_mm), plan)
    exposed = level & ~plan.lie_in(ndimage.binary_dilation(covered, _NEIGHBOURS, plan.reach))
    if not covered.any() or plan.cover(exposed).sum() < LEAST_EXPOSED_SHARE * covered.sum():
        return None
    if is_sheet or _is_regular(plan.cover(level) | covered):
        return Table(plane, tolerance_mm, exposed)
    return None


def _footprints(standing: np.ndarray, plan: _Plan) -> np.ndarray:
    """The hull of each thing that stands above the plane, but for the rim of a tray. Nothing if none has a top."""
    labels, _ = ndimage.label(standing, _NEIGHBOURS)
    tops = ndimage.binary_erosion(standing, _NEIGHBOURS, plan.reach)
    covered = np.zeros_like(standing)
    if tops.sum() * plan.cell_mm**2 < LEAST_TOP_MM2:
        return covered
    for label, window in enumerate(ndimage.find_objects(labels), 1):
        own = labels[window] == label
        hull = _filled_hull(own)
        is_rim = not tops[window][own].any() and tops[window][hull].any()
        if own.sum() > _NEIGHBOURS.size and not is_rim:  # less is noise
            covered[window] |= hull
    return covered


def _hull_of(grid: np.ndarray) -> ConvexHull:
    border = np.argwhere(grid & ~ndimage.binary_erosion(grid))
    return ConvexHull((border[:, None] + _CELL_CORNERS).reshape(-1, 2))


def _filled_hull(grid: np.ndarray) -> np.ndarray:
    rows = np.arange(grid.shape[0])[:, None]
    columns = np.arange(grid.shape[1])
    inside = np.ones_like(grid)
    for down, right, offset in _hull_of(grid).equations:
        inside &= down * rows + right * columns + offset <= 0
    return inside


def _is_regular(grid: np.ndarray) -> bool:
    """Whether it is a rectangle or a disc, as a block or a turntable is."""
    cells = np.argwhere(grid & ~ndimage.binary_erosion(grid)) @ np.array([1, 1j])
    turned = cells[:, None] * np.exp(1j * np.radians(np.arange(90)))
    heights = np.ptp(turned.real, axis=0) + 1
    widths = np.ptp(turned.imag, axis=0) + 1
    rectangle = (heights * widths).min()
    disc = np.pi / 4 * max(heights.max(), widths.max()) ** 2
    return bool(grid.sum() >= BLOCK_FILL * min(rectangle, disc))
