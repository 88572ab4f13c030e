"""Where two sets of posed fragments meet. Fitting, the seam features and refinement all read these contacts."""

from __future__ import annotations

import numpy as np
from numba import njit

from archive_restore.geometry.poses import Pose, compose, invert
from archive_restore.geometry.ribbon import POINT_STEP_PX, POINTS_PER_NODE
from archive_restore.matching.outlines import CELL_PX, REACH_PX, Layout, Outlines, along

NODE_STEP_PX = POINT_STEP_PX * POINTS_PER_NODE
SEAM_PX = 6.0  # two edges that face each other within this distance form a seam
FACING_SQUARED = 2.6  # of the difference between two unit normals: they are opposite to within about 73 degrees
INSIDE_COSINE = 0.7  # beyond `REACH_PX`, a node is inside if it lies within about 45 degrees of the inward normal
BESIDE_PX = 1.5  # a node further than this along the edge from its nearest point is not straight across from it
LEAST_PEAK_CURVATURE = 0.02  # keeps a flat run of similarities from putting their peak anywhere

CONTACT = np.dtype(
    [
        ("pair", "i4"),  # which of the pairs (a, b) it belongs to
        ("a", "i4"),
        ("b", "i4"),
        ("node", "i4"),  # a node of b
        ("point", "i4"),  # the nearest point of a
        ("partner", "i4"),  # the nearest node of a
        ("place", "c16"),  # the node, in the frame of a's assembly
        ("normal", "c16"),  # pointing into a
        ("depth", "f8"),  # how many pixels the node lies inside a, with their wear made good; below zero, a gap
        ("slip", "f8"),  # how many pixels along the seam the descriptors would move it
        ("sharpness", "f8"),  # how sure they are of that
        ("similarity", "f8"),
        ("facing", "?"),  # the two edges run against each other here
        ("seam", "?"),  # and lie within `SEAM_PX`. Only then are the descriptors compared
    ],
    align=True,
)


@njit(cache=True, fastmath=True, inline="always")
def similarity(descriptors: np.ndarray, signs: np.ndarray, node: int, other: int) -> float:
    """How nearly one node's descriptor is what the other expects across a seam, from -1 to 1."""
    total = np.float32(0)
    for k in range(len(signs)):
        total += descriptors[node, k] * descriptors[other, k] * signs[k]
    return float(total)


@njit(cache=True, inline="always")
def squared_length(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@njit(cache=True)
def near_pairs(outlines: Outlines, layout: Layout, fixed: np.ndarray, moving: np.ndarray, pose: Pose) -> np.ndarray:
    """(pairs, 2): the fragments (a, b) that may touch when `pose` takes `moving` into the frame of `fixed`."""
    rotation, translation = pose
    centres = outlines.centres
    radii = outlines.radii
    fixed_centres = layout.rotations[fixed] * centres[fixed] + layout.translations[fixed]
    found = []
    for b in moving:
        centre = rotation * (layout.rotations[b] * centres[b] + layout.translations[b]) + translation
        for k in range(len(fixed)):
            a = fixed[k]
            if a != b and squared_length(fixed_centres[k] - centre) < (radii[a] + radii[b] + SEAM_PX) ** 2:
                found.append(a)
                found.append(b)
    return np.array(found).reshape(-1, 2)


@njit(cache=True, inline="always")
def _cell_at(grid: np.record, z: complex) -> int:
    """The cell that a place lies in, or -1 if it is off the grid."""
    x = (z.real - grid.corner.real) / CELL_PX + 0.5
    y = (z.imag - grid.corner.imag) / CELL_PX + 0.5
    if 0 <= x < grid.columns and 0 <= y < grid.rows:
        return grid.first_cell + int(y) * grid.columns + int(x)
    return -1


@njit(cache=True, inline="always")
def _nearest_point(points: np.ndarray, z: complex, guess: int, first: int, end: int) -> tuple[int, float]:
    """Walks round an outline from the grid's guess while that comes nearer to `z`. Also returns the squared distance.

    Far from the outline, the guess will do.
    """
    point = guess
    squared = squared_length(z - points[point])
    if squared < (REACH_PX + CELL_PX) ** 2:
        for step in (1, -1):
            while squared_length(z - points[along(point, step, first, end)]) < squared:
                point = along(point, step, first, end)
                squared = squared_length(z - points[point])
    return point, squared


@njit(cache=True, inline="always")
def _depth_px(offset: complex, squared: float) -> float:
    """How far inside an outline a place lies, from its offset from the nearest point and the square of that."""
    if abs(offset.imag) < BESIDE_PX:
        return offset.real
    return np.sign(offset.real) * np.sqrt(squared)


@njit(cache=True, fastmath=True)
def count_inside(outlines: Outlines, fragment: int, places: np.ndarray) -> int:
    """How many of these places, in a fragment's own frame, lie inside its outline."""
    points = outlines.points
    grid = outlines.grids[fragment]
    first_point = POINTS_PER_NODE * outlines.starts[fragment]
    end_point = POINTS_PER_NODE * outlines.starts[fragment + 1]
    count = 0
    for z in places:
        cell = _cell_at(grid, z)
        if cell >= 0:
            point, squared = _nearest_point(points, z, first_point + outlines.cells[cell], first_point, end_point)
            offset = (z - points[point]) * outlines.normals[point].conjugate()
            count += offset.real > INSIDE_COSINE * np.sqrt(squared)
    return count


@njit(cache=True, inline="always")
def _peak_nodes(behind: float, here: float, ahead: float) -> float:
    """Where the parabola through the similarities of three nodes in a row has its top, from -1 to 1."""
    curvature = max(2 * here - ahead - behind, LEAST_PEAK_CURVATURE)
    return min(max((ahead - behind) / (2 * curvature), -1.0), 1.0)


@njit(cache=True, fastmath=True)
def find_contacts(
    outlines: Outlines, layout: Layout, pairs: np.ndarray, pose: Pose, gap_px: float, free_only: bool
) -> np.ndarray:
    """Of `CONTACT`: the nodes of each b that lie near or inside its a, in order along b.

    `pose` takes the assembly of each b into that of its a, and `gap_px` counts as more wear. With `free_only`, the
    nodes of closed seams are left out on b and face nothing on a.
    """
    # This is the innermost loop of all matching, so the arrays are taken out of their tuples once.
    starts = outlines.starts
    points = outlines.points
    normals = outlines.normals
    cells = outlines.cells
    descriptors = outlines.descriptors
    signs = outlines.signs
    free = layout.free

    most_contacts = 0
    for pair in range(len(pairs)):
        b = pairs[pair, 1]
        most_contacts += starts[b + 1] - starts[b]
    contacts = np.empty(most_contacts, CONTACT)
    count = 0

    for pair in range(len(pairs)):
        a = pairs[pair, 0]
        b = pairs[pair, 1]
        pose_a = (layout.rotations[a], layout.translations[a])
        pose_b = (layout.rotations[b], layout.translations[b])
        rotation_a, translation_a = pose_a
        rotation, translation = compose(invert(pose_a), compose(pose, pose_b))
        wear_px = layout.wear_px[a] + layout.wear_px[b] + gap_px
        grid = outlines.grids[a]
        first_node = starts[a]
        end_node = starts[a + 1]
        first_point = POINTS_PER_NODE * first_node
        end_point = POINTS_PER_NODE * end_node

        for node in range(starts[b], starts[b + 1]):
            if free_only and not free[node]:
                continue
            z = rotation * points[POINTS_PER_NODE * node] + translation  # in a's own frame
            cell = _cell_at(grid, z)
            if cell < 0:
                continue
            point, squared = _nearest_point(points, z, first_point + cells[cell], first_point, end_point)
            offset = (z - points[point]) * normals[point].conjugate()  # real: inward; imaginary: backward along a
            if squared > REACH_PX**2 and offset.real < INSIDE_COSINE * np.sqrt(squared):
                continue
            normal = normals[point] - rotation * normals[POINTS_PER_NODE * node]
            points_along = point - first_point - offset.imag / POINT_STEP_PX
            partner = along(first_node, int(points_along / POINTS_PER_NODE + 0.5), first_node, end_node)

            contact = contacts[count]
            count += 1
            contact.pair = pair
            contact.a = a
            contact.b = b
            contact.node = node
            contact.point = point
            contact.partner = partner
            contact.place = rotation_a * z + translation_a
            contact.facing = squared_length(normal) > FACING_SQUARED and (free[partner] or not free_only)
            contact.depth = wear_px + _depth_px(offset, squared)
            contact.seam = contact.facing and abs(contact.depth) < SEAM_PX
            contact.similarity = contact.slip = contact.sharpness = 0
            contact.normal = rotation_a * normal / np.sqrt(squared_length(normal) + 1e-9)
            if contact.seam:
                behind = similarity(descriptors, signs, node, along(partner, -1, first_node, end_node))
                here = similarity(descriptors, signs, node, partner)
                ahead = similarity(descriptors, signs, node, along(partner, 1, first_node, end_node))
                from_partner = (z - points[POINTS_PER_NODE * partner]) * normals[point].conjugate()
                contact.similarity = here
                contact.sharpness = max(max(here, ahead, behind) - min(ahead, behind), 0.0)
                contact.slip = NODE_STEP_PX * _peak_nodes(behind, here, ahead) + from_partner.imag
    return contacts[:count]
