"""The described outlines of one cluster, and where they lie, in flat arrays that compiled code can walk."""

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

CELL_PX = 3.0
REACH_PX = 12.0  # how far outside an outline its nearest point can be looked up


class Outlines(NamedTuple):
    starts: np.ndarray  # (fragments + 1,): each fragment's first node
    points: np.ndarray  # (POINTS_PER_NODE * nodes,), in the fragment's own frame
    normals: np.ndarray  # inward
    colours: np.ndarray  # (points, 6)
    descriptors: np.ndarray  # (nodes, width)
    signs: np.ndarray  # (width,): see `partner_signs`
    centres: np.ndarray  # (fragments,)
    radii: np.ndarray
    corners: np.ndarray  # (fragments,): where each grid begins
    grids: np.ndarray  # (fragments, 3): first cell, rows, columns
    cells: np.ndarray  # for each cell, the nearest point of its fragment
    reverse_sides: np.ndarray  # (fragments,): the other side of the same piece, or -1
    mirrors: np.ndarray  # (fragments, 2): the pose that takes the conjugate of a fragment's frame to its twin's
    gap_spread_px: float  # how far a seam's gap may differ from what the wear of its two sides explains


class Layout(NamedTuple):
    """The part that changes as assemblies grow. A pose takes a fragment into its assembly's frame."""

    assembly_of: np.ndarray  # (fragments,): the assembly, named by one of its fragments
    rotations: np.ndarray
    translations: np.ndarray
    wear_px: np.ndarray  # how much the fragment has lost all round
    seam_quality: np.ndarray  # (fragments, 3): nodes in its closed seams, their total similarity and misfit
    free: np.ndarray  # (nodes,): not yet part of a seam

    def members(self, fragment: int) -> np.ndarray:
        return np.flatnonzero(self.assembly_of == self.assembly_of[fragment])

    def move(self, moving: np.ndarray, onto: int, pose: Pose) -> None:
        """Adds a whole assembly to that of `onto`. `pose` takes the one's frame into the other's."""
        self.rotations[moving], self.translations[moving] = compose(
            pose, (self.rotations[moving], self.translations[moving])
        )
        self.assembly_of[moving] = self.assembly_of[onto]

    def lay_against(self, a: int, b: int, pose: Pose) -> None:
        """The same, given the pose of fragment `b` in the frame of fragment `a`."""
        self.move(self.members(b), a, assembly_pose(self, a, b, pose))


@register_jitable
def assembly_pose(layout: Layout, a: int, b: int, pose: Pose) -> Pose:
    """The pose that takes the assembly of `b` into that of `a`, given the one that takes `b` itself into `a`."""
    return compose(
        (layout.rotations[a], layout.translations[a]),
        compose(pose, invert((layout.rotations[b], layout.translations[b]))),
    )


@register_jitable
def pair_pose(layout: Layout, a: int, b: int, pose: Pose) -> Pose:
    """The other way round."""
    return compose(
        invert((layout.rotations[a], layout.translations[a])),
        compose(pose, (layout.rotations[b], layout.translations[b])),
    )


@njit(cache=True)
def _fill(outlines: Outlines) -> None:
    """The normals and radii, and each point's number in its own cell."""
    for f in range(len(outlines.centres)):
        first, end = POINTS_PER_NODE * outlines.starts[f], POINTS_PER_NODE * outlines.starts[f + 1]
        points, (cell, _, columns) = outlines.points[first:end], outlines.grids[f]
        for k in range(len(points)):
            chord, place = points[(k + 1) % len(points)] - points[k - 1], (points[k] - outlines.corners[f]) / CELL_PX
            outlines.normals[first + k] = 1j * chord / max(abs(chord), 1e-9)
            outlines.radii[f] = max(outlines.radii[f], abs(points[k] - outlines.centres[f]))
            outlines.cells[cell + int(place.imag + 0.5) * columns + int(place.real + 0.5)] = k


def _spread(grid: np.ndarray) -> None:
    """Gives each empty cell the number in the nearest cell that has one."""
    empty = grid < 0
    nearest = cv2.distanceTransformWithLabels(empty.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1]
    grid[:] = grid[~empty].take(nearest - 1)


def gather_outlines(
    described: Sequence[np.ndarray], reverse_sides: np.ndarray, mirrors: np.ndarray, gap_spread_px: float = 0
) -> Outlines:
    """`described` holds each fragment's packed nodes; none may be empty."""
    starts = np.append(0, np.cumsum([len(nodes) for nodes in described]))
    nodes = np.concatenate(described)
    points, colours = outline_of(nodes)
    points = points.astype(complex)
    low, high = (
        extreme.reduceat(points.real, POINTS_PER_NODE * starts[:-1])
        + 1j * extreme.reduceat(points.imag, POINTS_PER_NODE * starts[:-1])
        for extreme in (np.minimum, np.maximum)
    )
    rows, columns = (
        ((side + 2 * REACH_PX) / CELL_PX).astype(int) + 2 for side in ((high - low).imag, (high - low).real)
    )
    sizes, descriptors = rows * columns, codes_of(nodes) * np.float32(QUANTUM)
    outlines = Outlines(
        starts=starts,
        points=points,
        normals=np.empty_like(points),
        colours=np.ascontiguousarray(colours),
        descriptors=descriptors,
        signs=partner_signs(descriptors.shape[1]),
        centres=(low + high) / 2,
        radii=np.zeros(len(described)),
        corners=low - REACH_PX * (1 + 1j),
        grids=np.stack([np.cumsum(sizes) - sizes, rows, columns], axis=1),
        cells=np.full(sizes.sum(), -1, np.int32),
        reverse_sides=reverse_sides,
        mirrors=mirrors,
        gap_spread_px=float(gap_spread_px),
    )
    _fill(outlines)
    for cell, height, width in outlines.grids.tolist():
        _spread(outlines.cells[cell : cell + height * width].reshape(height, width))
    return outlines


def loose_layout(node_counts: np.ndarray) -> Layout:
    """Every fragment on its own."""
    count = len(node_counts)
    rotations, translations = np.ones(count, complex), np.zeros(count, complex)
    free = np.ones(node_counts.sum(), bool)
    return Layout(np.arange(count), rotations, translations, np.zeros(count), np.zeros((count, 3)), free)
