"""The described outlines of a batch, and where they lie, in flat arrays that compiled code can walk.

An outline is a closed run of points. Every `POINTS_PER_NODE`th of them is a node, which has a descriptor. Points and
nodes are numbered through the whole batch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numba.extending import register_jitable

from archive_restore.geometry.poses import Pose, compose, invert
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.models.descriptors import QUANTUM, codes_of, outline_of, partner_signs

CELL_PX = 3.0  # the side of a grid's cell
REACH_PX = 12.0  # how far outside an outline its nearest point can be looked up

# `Outlines.colours` holds red, green and blue at the edge, and then the same further in.
RED, GREEN, BLUE = range(3)
CHANNELS = 3
EDGE = 0
INNER = CHANNELS
EDGE_DEPTH_PX = 0.6
INNER_DEPTH_PX = 3.0

# Each fragment has a grid over it, whose cells name a point of its outline that is nearest, or nearly.
GRID = np.dtype([("corner", "c16"), ("first_cell", "i8"), ("rows", "i8"), ("columns", "i8")], align=True)
# Totals over the nodes in a fragment's closed seams.
SEAM_QUALITY = np.dtype([("nodes", "f8"), ("similarity", "f8"), ("misfit_px", "f8")], align=True)


class Outlines(NamedTuple):
    """The part that never changes. Places are in each fragment's own frame."""

    starts: np.ndarray  # (fragments + 1,): each fragment's first node
    points: np.ndarray  # (points,)
    normals: np.ndarray  # (points,), inward
    colours: np.ndarray  # (points, 2 * CHANNELS)
    descriptors: np.ndarray  # (nodes, width)
    signs: np.ndarray  # (width,): see `partner_signs`
    centres: np.ndarray  # (fragments,): with the radius, a circle that holds the outline
    radii: np.ndarray
    grids: np.ndarray  # (fragments,) of `GRID`
    cells: np.ndarray  # the cells of all the grids; each counts points from its fragment's first
    reverse_sides: np.ndarray  # as in `FragmentBatch`
    mirrors: np.ndarray
    gap_spread_px: float  # how far a seam's gap may differ from what the wear of its two sides explains

    def points_of(self, fragment: int) -> np.ndarray:
        first, end = POINTS_PER_NODE * self.starts[fragment : fragment + 2]
        return self.points[first:end]

    def fragments_of(self, nodes: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, nodes, "right") - 1

    def any_two_sided(self) -> bool:
        return bool((self.reverse_sides >= 0).any())


class Layout(NamedTuple):
    """The part that changes as assemblies grow."""

    assembly_of: np.ndarray  # (fragments,): the assembly, named by one of its fragments
    rotations: np.ndarray  # (fragments,): with the translation, takes the fragment into its assembly's frame
    translations: np.ndarray
    wear_px: np.ndarray  # (fragments,): how much the fragment has lost all round
    seam_quality: np.ndarray  # (fragments,) of `SEAM_QUALITY`
    free: np.ndarray  # (nodes,): not yet part of a seam

    def members(self, fragment: int) -> np.ndarray:
        """The fragments of this one's assembly."""
        return np.flatnonzero(self.assembly_of == self.assembly_of[fragment])

    def assembly_sizes(self) -> np.ndarray:
        """For each fragment, how many its assembly holds."""
        return np.bincount(self.assembly_of)[self.assembly_of]

    def apart(self, pairs: np.ndarray) -> np.ndarray:
        """The rows of a table whose fragments `a` and `b` are in different assemblies."""
        return pairs[self.assembly_of[pairs["a"]] != self.assembly_of[pairs["b"]]]

    def move(self, moving: np.ndarray, onto: int, pose: Pose) -> None:
        """Adds a whole assembly to that of `onto`. `pose` takes the one's frame into the other's."""
        before = (self.rotations[moving], self.translations[moving])
        self.rotations[moving], self.translations[moving] = compose(pose, before)
        self.assembly_of[moving] = self.assembly_of[onto]

    def lay_against(self, a: int, b: int, pose: Pose) -> None:
        """Adds the assembly of `b` to that of `a`, given the pose of fragment `b` in the frame of fragment `a`."""
        self.move(self.members(b), a, assembly_pose(self, a, b, pose))


@register_jitable
def assembly_pose(layout: Layout, a: int, b: int, pose: Pose) -> Pose:
    """The pose that takes the assembly of `b` into that of `a`, given the one that takes `b` itself into `a`."""
    pose_a = (layout.rotations[a], layout.translations[a])
    pose_b = (layout.rotations[b], layout.translations[b])
    return compose(pose_a, compose(pose, invert(pose_b)))


@register_jitable
def pair_pose(layout: Layout, a: int, b: int, pose: Pose) -> Pose:
    """The pose that takes `b` itself into `a`, given the one that takes the assembly of `b` into that of `a`."""
    pose_a = (layout.rotations[a], layout.translations[a])
    pose_b = (layout.rotations[b], layout.translations[b])
    return compose(invert(pose_a), compose(pose, pose_b))


# With NumPy's error model `%` cannot raise, which lets Numba drop reference counts from the loops around it.
@njit(cache=True, error_model="numpy")
def along(index: int, steps: int, first: int, end: int) -> int:
    """The node or point `steps` further round the outline that runs from `first` to `end`."""
    index += steps
    return index if first <= index < end else first + (index - first) % (end - first)


@njit(cache=True)
def _measure_points(outlines: Outlines) -> None:
    """Fills in the normals and the radii, and writes each point's number in the cell that it lies in."""
    for fragment in range(len(outlines.centres)):
        first = POINTS_PER_NODE * outlines.starts[fragment]
        end = POINTS_PER_NODE * outlines.starts[fragment + 1]
        points = outlines.points[first:end]
        grid = outlines.grids[fragment]
        for k in range(len(points)):
            chord = points[(k + 1) % len(points)] - points[k - 1]
            outlines.normals[first + k] = 1j * chord / max(abs(chord), 1e-9)
            outlines.radii[fragment] = max(outlines.radii[fragment], abs(points[k] - outlines.centres[fragment]))
            in_cells = (points[k] - grid.corner) / CELL_PX
            row = int(in_cells.imag + 0.5)
            column = int(in_cells.real + 0.5)
            outlines.cells[grid.first_cell + row * grid.columns + column] = k


def _fill_empty_cells(cells: np.ndarray) -> None:
    """Gives each empty cell of one grid the number in the nearest cell that has one."""
    empty = cells < 0
    _, nearest = cv2.distanceTransformWithLabels(empty.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    cells[:] = cells[~empty].take(nearest - 1)


def _corners(extreme: np.ufunc, points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The least or the greatest corner of each outline's bounding box."""
    first_points = POINTS_PER_NODE * starts[:-1]
    return extreme.reduceat(points.real, first_points) + 1j * extreme.reduceat(points.imag, first_points)


def _cells_across(side_px: np.ndarray) -> np.ndarray:
    return ((side_px + 2 * REACH_PX) / CELL_PX).astype(int) + 2


def _grids_over(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Of `GRID`: one over each bounding box, and `REACH_PX` around it."""
    grids = np.empty(len(low), GRID)
    grids["corner"] = low - REACH_PX * (1 + 1j)
    grids["rows"] = _cells_across((high - low).imag)
    grids["columns"] = _cells_across((high - low).real)
    cell_counts = grids["rows"] * grids["columns"]
    grids["first_cell"] = np.cumsum(cell_counts) - cell_counts
    return grids


def gather_outlines(
    described: Sequence[np.ndarray], reverse_sides: np.ndarray, mirrors: np.ndarray, gap_spread_px: float = 0
) -> Outlines:
    """`described` holds each fragment's packed nodes; none may be empty."""
    starts = np.append(0, np.cumsum([len(nodes) for nodes in described]))
    nodes = np.concatenate(described)
    points, colours = outline_of(nodes)
    points = points.astype(complex)
    descriptors = codes_of(nodes) * np.float32(QUANTUM)
    low = _corners(np.minimum, points, starts)
    high = _corners(np.maximum, points, starts)
    grids = _grids_over(low, high)
    outlines = Outlines(
        starts=starts,
        points=points,
        normals=np.empty_like(points),
        colours=np.ascontiguousarray(colours),
        descriptors=descriptors,
        signs=partner_signs(descriptors.shape[1]),
        centres=(low + high) / 2,
        radii=np.zeros(len(described)),
        grids=grids,
        cells=np.full((grids["rows"] * grids["columns"]).sum(), -1, np.int32),
        reverse_sides=reverse_sides,
        mirrors=mirrors,
        gap_spread_px=float(gap_spread_px),
    )
    _measure_points(outlines)
    for first_cell, rows, columns in grids[["first_cell", "rows", "columns"]].tolist():
        _fill_empty_cells(outlines.cells[first_cell : first_cell + rows * columns].reshape(rows, columns))
    return outlines


def loose_layout(node_counts: np.ndarray) -> Layout:
    """Every fragment on its own."""
    count = len(node_counts)
    return Layout(
        assembly_of=np.arange(count),
        rotations=np.ones(count, complex),
        translations=np.zeros(count, complex),
        wear_px=np.zeros(count),
        seam_quality=np.zeros(count, SEAM_QUALITY),
        free=np.ones(node_counts.sum(), bool),
    )
