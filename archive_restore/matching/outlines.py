"""The described outlines of one cluster, and where they lie, in flat arrays that compiled code can walk."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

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
    twins: np.ndarray  # (fragments,): the other side of the same piece, or -1
    mirrors: np.ndarray  # (fragments, 2): the pose that takes the conjugate of a fragment's frame to its twin's


class Layout(NamedTuple):
    """The part that changes as assemblies grow. A pose takes a fragment into its assembly's frame."""

    owners: np.ndarray  # (fragments,): the assembly, named by one of its fragments
    turns: np.ndarray
    shifts: np.ndarray
    wear_px: np.ndarray  # how much the fragment has lost all round
    seam_quality: np.ndarray  # (fragments, 3): nodes in its closed seams, their total similarity and misfit
    free: np.ndarray  # (nodes,): not yet part of a seam


@njit(cache=True)
def _fill_grid(cells: np.ndarray, points: np.ndarray) -> None:
    """Spreads each point's number over the cells nearest to it, in three sweeps. `points` are in cell units."""
    rows, columns = cells.shape
    best = np.full((rows, columns), np.float32(1e12))
    for k in range(len(points)):
        row, column = int(points[k].imag + 0.5), int(points[k].real + 0.5)
        distance = (points[k].real - column) ** 2 + (points[k].imag - row) ** 2
        if distance < best[row, column]:
            best[row, column], cells[row, column] = distance, k
    for step in (1, -1, 1):
        for i in range(rows):
            for j in range(columns):
                row, column = (i, j) if step > 0 else (rows - 1 - i, columns - 1 - j)
                for y, x in ((row - step, column), (row, column - step)):
                    if 0 <= y < rows and 0 <= x < columns and cells[y, x] >= 0 and cells[y, x] != cells[row, column]:
                        point = points[cells[y, x]]
                        distance = (point.real - column) ** 2 + (point.imag - row) ** 2
                        if distance < best[row, column]:
                            best[row, column], cells[row, column] = distance, cells[y, x]


@njit(cache=True)
def _fill(outlines: Outlines) -> None:
    for f in range(len(outlines.centres)):
        first, end = POINTS_PER_NODE * outlines.starts[f], POINTS_PER_NODE * outlines.starts[f + 1]
        points = outlines.points[first:end]
        for k in range(len(points)):
            chord = points[(k + 1) % len(points)] - points[k - 1]
            outlines.normals[first + k] = 1j * chord / max(abs(chord), 1e-9)
            outlines.radii[f] = max(outlines.radii[f], abs(points[k] - outlines.centres[f]))
        cell, rows, columns = outlines.grids[f]
        grid = outlines.cells[cell : cell + rows * columns].reshape(rows, columns)
        _fill_grid(grid, (points - outlines.corners[f]) / CELL_PX)


def gather_outlines(described: Sequence[np.ndarray], twins: np.ndarray, mirrors: np.ndarray) -> Outlines:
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
        twins=twins,
        mirrors=mirrors,
    )
    _fill(outlines)
    return outlines


def loose_layout(outlines: Outlines) -> Layout:
    """Every fragment on its own."""
    count = len(outlines.centres)
    turns, shifts = np.ones(count, complex), np.zeros(count, complex)
    free = np.ones(outlines.starts[-1], bool)
    return Layout(np.arange(count), turns, shifts, np.zeros(count), np.zeros((count, 3)), free)
