"""Parts a 3D scan into its pieces, without the table that they lie on.

A shell is a connected stretch of surface. One piece may be several, as when its two sides were scanned in turn.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from archive_restore.readers.meshes import Solid, sample_surface
from archive_restore.segmentation.slab_fronts import THINNEST_MM, principal_axes
from archive_restore.segmentation.slab_tables import Table, find_table

SURVEY_POINTS_PER_MM2 = 1
MOST_SURVEY_POINTS = 150_000
SPACING_NEIGHBOURS = 8  # that give a cloud its density
JUDGED_POINTS = 500  # enough for a median or a share
VOXEL_PER_SPACING = 1.5  # a cloud's surface then hangs together, though its points lie at random
LEAST_VOXEL_MM = 0.5  # a scanner's noise would part finer ones
SAME_VERTEX_MM = 1e-3  # STL and textured meshes repeat their vertices
LEAST_SHELL_MM2 = 100  # a smaller one is a speck, and no piece of its own
NAMED_SPECKS_MM2 = 20  # less is the bubbles that meshing leaves
LEAST_SHELL_POINTS = 10
OPEN_EDGE_SHARE = 0.5  # of the root of its area, is the most open edge that a closed shell has; a half has about 3
TOUCHING_MM = 3
THICKEST_MM = 40  # the farthest that a piece's back, or a speck of its surface, lies from the rest of it
OVERLAP_SHARE = 0.5  # a shell with more of itself over or under another is part of it
TABLE_SHARE = 0.02  # of a shell: with more than this exposed on the table's plane, it is or includes the table
_LEFT_OUT = -1


class Pieces(NamedTuple):
    solids: list[Solid]  # the largest first
    had_table: bool
    had_specks: bool  # that were left out


class _Survey(NamedTuple):
    """Points spread evenly over a solid."""

    points: np.ndarray
    elements: np.ndarray  # that on which each lies
    spacing_mm: float  # each stands for a square with this side


def find_pieces_in(solid: Solid, mm: float) -> Pieces:
    """`mm` is the length of the file's unit. A scan of one clean piece comes back as it is."""
    in_mm = replace(solid, vertices=solid.vertices * mm)
    survey = _survey(in_mm)
    shells = _shells(in_mm, survey)
    kept = np.arange(len(shells))
    table = find_table(survey.points, survey.spacing_mm)
    if table:
        kept = np.flatnonzero(_clear_of_table(in_mm, survey, shells, table))
        in_mm = in_mm.only(kept)
        survey = _survey(in_mm)
        shells = _shells(in_mm, survey)
    owners = _owners(in_mm, survey, shells)
    pieces = [kept[owners == owner] for owner in np.unique(owners[owners != _LEFT_OUT])]
    if not table and len(pieces[0]) == len(kept):
        return Pieces([solid], had_table=False, had_specks=False)
    left_out_mm2 = int(np.sum(owners[survey.elements] == _LEFT_OUT)) * survey.spacing_mm**2
    return Pieces([solid.only(elements) for elements in pieces], bool(table), left_out_mm2 >= NAMED_SPECKS_MM2)


def _survey(solid: Solid) -> _Survey:
    sample = sample_surface(solid, SURVEY_POINTS_PER_MM2, MOST_SURVEY_POINTS)
    points = sample.interpolate(solid.vertices)
    if solid.is_cloud:
        neighbours = min(SPACING_NEIGHBOURS, len(points) - 1)
        radii_mm, _ = cKDTree(points, balanced_tree=False).query(points[:JUDGED_POINTS], [neighbours + 1])
        mm2_per_point = np.pi * np.median(radii_mm) ** 2 / SPACING_NEIGHBOURS
    else:
        mm2_per_point = np.linalg.norm(solid.face_vectors(), axis=1).sum() / len(points)
    return _Survey(points, sample.elements, float(np.sqrt(mm2_per_point)))


def _connect(count: int, pairs: np.ndarray) -> np.ndarray:
    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _voxels(points: np.ndarray, side_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """The (n, 3) voxels that hold a point, and which of them each point is in."""
    cells = np.rint((points - points.min(0)) / side_mm).astype(np.int64)
    _, firsts, places = np.unique(np.ravel_multi_index(cells.T, cells.max(0) + 1), True, True)
    return cells[firsts], places


def _edges(faces: np.ndarray) -> np.ndarray:
    return faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)


def _shells(solid: Solid, survey: _Survey) -> np.ndarray:
    """Each element's shell. A mesh says what is connected, so its pieces may lie as close as they like."""
    if solid.is_cloud:
        spacing_mm = survey.spacing_mm * np.sqrt(len(survey.points) / len(solid.vertices))
        voxels, places = _voxels(solid.vertices, max(VOXEL_PER_SPACING * spacing_mm, LEAST_VOXEL_MM))
        pairs = cKDTree(voxels, balanced_tree=False).query_pairs(1, p=np.inf, output_type="ndarray")
        return _connect(len(voxels), pairs)[places]
    voxels, places = _voxels(solid.vertices, SAME_VERTEX_MM)
    faces = places[solid.faces]
    return np.unique(_connect(len(voxels), _edges(faces))[faces[:, 0]], return_inverse=True)[1]


def _clear_of_table(solid: Solid, survey: _Survey, shells: np.ndarray, table: Table) -> np.ndarray:
    """For each element. A piece that is a shell of its own stays whole, with the face that it lies on."""
    count = shells.max() + 1
    surveyed = shells[survey.elements]
    exposed = np.bincount(surveyed, table.exposed, count)
    includes_table = exposed > TABLE_SHARE * np.bincount(surveyed, minlength=count)
    is_above = table.is_above(solid.centres())
    stands_up = np.bincount(shells, is_above, count) > 0
    return is_above | (stands_up & ~includes_table)[shells]


def _closed_shells(solid: Solid, shells: np.ndarray) -> np.ndarray:
    """For each shell, whether it has next to no open edge. A cloud cannot tell."""
    count = shells.max() + 1
    if solid.is_cloud:
        return np.zeros(count, bool)
    voxels, places = _voxels(solid.vertices, SAME_VERTEX_MM)
    edges = np.sort(_edges(places[solid.faces]), axis=1)
    _, firsts, uses = np.unique(edges[:, 0] * len(voxels) + edges[:, 1], return_index=True, return_counts=True)
    open_edges = firsts[uses == 1]
    starts, ends = voxels[edges[open_edges].T]
    open_mm = np.bincount(shells[open_edges // 3], np.linalg.norm(ends - starts, axis=1) * SAME_VERTEX_MM, count)
    areas_mm2 = np.bincount(shells, np.linalg.norm(solid.face_vectors(), axis=1), count)
    return open_mm < OPEN_EDGE_SHARE * np.sqrt(areas_mm2)


class _OpenShell:
    def __init__(self, points: np.ndarray, spacing_mm: float) -> None:
        self.points = points
        self._reach_mm = max(TOUCHING_MM, 2 * spacing_mm)
        self._judged = points[:: len(points) // JUDGED_POINTS + 1]
        self._axes = principal_axes(self._judged - self._judged.mean(0))
        self._is_sheet = np.ptp(self._judged @ self._axes[2]) < THINNEST_MM
        self._lowest = points.min(0)
        self._highest = points.max(0)

    @cached_property
    def _in_space(self) -> cKDTree:
        return cKDTree(self.points)

    @cached_property
    def _in_plan(self) -> cKDTree:
        return cKDTree(self.points @ self._axes[:2].T)

    def claim_on(self, smaller: _OpenShell) -> float:
        """Over 0 if the two are of one piece: they lie over each other, or they touch and one is a mere sheet."""
        if np.maximum(self._lowest - smaller._highest, smaller._lowest - self._highest).max() > THICKEST_MM:
            return 0
        gap_mm = self._in_space.query(smaller._judged)[0].min()
        overlap = np.mean(self._in_plan.query(smaller._judged @ self._axes[:2].T)[0] < self._reach_mm)
        lies_over = overlap > OVERLAP_SHARE and gap_mm < THICKEST_MM
        completes = gap_mm < self._reach_mm and (self._is_sheet or smaller._is_sheet)
        return 1 + overlap if lies_over or completes else 0


def _owners(solid: Solid, survey: _Survey, shells: np.ndarray) -> np.ndarray:
    """Each element's piece, numbered from the largest, or `_LEFT_OUT`."""
    count = shells.max() + 1
    surveyed = shells[survey.elements]
    sizes = np.bincount(surveyed, minlength=count)
    is_large = (sizes * survey.spacing_mm**2 >= LEAST_SHELL_MM2) & (sizes >= LEAST_SHELL_POINTS)
    if count == 1 or not is_large.any():
        return np.zeros_like(shells)
    is_closed = _closed_shells(solid, shells)
    owner_of = np.full(count, _LEFT_OUT)
    hosts: dict[int, _OpenShell] = {}
    for rank, shell in enumerate(sorted(np.flatnonzero(is_large).tolist(), key=lambda shell: -sizes[shell])):
        owner_of[shell] = rank
        if is_closed[shell]:
            continue
        opened = _OpenShell(survey.points[surveyed == shell], survey.spacing_mm)
        claims = {number: claim for number, host in hosts.items() if (claim := host.claim_on(opened))}
        if claims:
            owner_of[shell] = owner_of[max(claims, key=claims.__getitem__)]
        hosts[shell] = opened

    owners = owner_of[shells]
    stray = ~(is_large | is_closed)[shells]  # where a cloud is sparse, a piece's surface falls into specks
    if stray.any():
        owned = survey.elements[is_large[surveyed]]
        gaps_mm, nearest = cKDTree(survey.points[is_large[surveyed]]).query(solid.centres()[stray])
        owners[stray] = np.where(gaps_mm < THICKEST_MM, owners[owned[nearest]], _LEFT_OUT)
    return owners
