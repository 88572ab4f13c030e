"""Where two sets of posed fragments meet. Fitting, evidence and refinement all read these contacts."""

from __future__ import annotations

import numpy as np
from numba import njit

from archive_restore.geometry.poses import Pose, compose, invert
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.outlines import CELL_PX, REACH_PX, Layout, Outlines

SEAM_PX = 6.0  # two edges that face each other within this distance form a seam
CONTACT = np.dtype(
    [
        ("pair", "i4"),  # which of the pairs (a, b) it belongs to
        ("node", "i4"),  # a node of b
        ("point", "i4"),  # the nearest point of a
        ("partner", "i4"),  # the nearest node of a
        ("place", "c16"),  # the node, in the frame of a's assembly
        ("normal", "c16"),  # pointing into a
        ("depth", "f8"),  # how far the node lies inside a; below zero, a gap
        ("slip", "f8"),  # how far along the seam the descriptors would move it
        ("sharpness", "f8"),  # how sure they are of that
        ("similarity", "f8"),
        ("facing", "?"),
        ("seam", "?"),
    ],
    align=True,
)


@njit(cache=True, fastmath=True, inline="always")
def similarity(descriptors: np.ndarray, signs: np.ndarray, i: int, j: int) -> float:
    total = np.float32(0)
    for k in range(len(signs)):
        total += descriptors[i, k] * descriptors[j, k] * signs[k]
    return float(total)


@njit(cache=True, inline="always")
def along(node: int, steps: int, first: int, end: int) -> int:
    """The node `steps` further round the outline that runs from `first` to `end`."""
    node += steps
    return node if first <= node < end else first + (node - first) % (end - first)


@njit(cache=True, inline="always")
def _squared(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@njit(cache=True)
def near_pairs(outlines: Outlines, layout: Layout, fixed: np.ndarray, moving: np.ndarray, pose: Pose) -> np.ndarray:
    """(pairs, 2): the fragments (a, b) that may touch when `pose` takes `moving` into the frame of `fixed`."""
    centres, radii = outlines.centres, outlines.radii
    places = layout.rotations[fixed] * centres[fixed] + layout.translations[fixed]
    found = []
    for b in moving:
        place = pose[0] * (layout.rotations[b] * centres[b] + layout.translations[b]) + pose[1]
        for k in range(len(fixed)):
            if fixed[k] != b and _squared(places[k] - place) < (radii[fixed[k]] + radii[b] + SEAM_PX) ** 2:
                found.append(fixed[k])
                found.append(b)
    return np.array(found).reshape(-1, 2)


@njit(cache=True, fastmath=True)
def find_contacts(
    outlines: Outlines, layout: Layout, pairs: np.ndarray, pose: Pose, gap_px: float, free_only: bool
) -> np.ndarray:
    """The nodes of each b that lie near or inside its a, in order along b. `gap_px` counts as more wear."""
    starts, points, normals, cells, free = (
        outlines.starts,
        outlines.points,
        outlines.normals,
        outlines.cells,
        layout.free,
    )
    descriptors, signs = outlines.descriptors, outlines.signs
    room = 0
    for pair in range(len(pairs)):
        room += starts[pairs[pair, 1] + 1] - starts[pairs[pair, 1]]
    contacts, count = np.empty(room, CONTACT), 0
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        frame = (layout.rotations[a], layout.translations[a])
        rotation, translation = compose(invert(frame), compose(pose, (layout.rotations[b], layout.translations[b])))
        cell, rows, columns, corner = (
            outlines.grids[a, 0],
            outlines.grids[a, 1],
            outlines.grids[a, 2],
            outlines.corners[a],
        )
        first, end, wear = starts[a], starts[a + 1], layout.wear_px[a] + layout.wear_px[b] + gap_px
        low, high = POINTS_PER_NODE * first, POINTS_PER_NODE * end
        for node in range(starts[b], starts[b + 1]):
            if free_only and not free[node]:
                continue
            z = rotation * points[POINTS_PER_NODE * node] + translation
            x, y = (z.real - corner.real) / CELL_PX + 0.5, (z.imag - corner.imag) / CELL_PX + 0.5
            if not (0 <= x < columns and 0 <= y < rows):
                continue
            point = low + cells[cell + int(y) * columns + int(x)]
            squared = _squared(z - points[point])
            if squared < (REACH_PX + CELL_PX) ** 2:
                for step in (1, -1):
                    while _squared(z - points[along(point, step, low, high)]) < squared:
                        point = along(point, step, low, high)
                        squared = _squared(z - points[point])
            offset = (z - points[point]) * normals[point].conjugate()  # real: inward; imaginary: backward along a
            if squared > REACH_PX**2 and offset.real < 0.7 * np.sqrt(squared):
                continue
            normal = normals[point] - rotation * normals[POINTS_PER_NODE * node]
            partner = along(first, int((point - low - offset.imag / 2) / POINTS_PER_NODE + 0.5), first, end)
            contact = contacts[count]
            count += 1
            contact.pair, contact.node, contact.point, contact.partner = pair, node, point, partner
            contact.place = frame[0] * z + frame[1]
            contact.facing = _squared(normal) > 2.6 and (free[partner] or not free_only)
            contact.depth = wear + (offset.real if abs(offset.imag) < 1.5 else np.sign(offset.real) * np.sqrt(squared))
            contact.seam = contact.facing and abs(contact.depth) < SEAM_PX
            contact.similarity = contact.slip = contact.sharpness = 0
            contact.normal = frame[0] * normal / np.sqrt(_squared(normal) + 1e-9)
            if contact.seam:
                behind = similarity(descriptors, signs, node, along(partner, -1, first, end))
                here = similarity(descriptors, signs, node, partner)
                ahead = similarity(descriptors, signs, node, along(partner, 1, first, end))
                contact.similarity = here
                contact.sharpness = max(max(here, ahead, behind) - min(ahead, behind), 0.0)
                peak = min(max((ahead - behind) / (2 * max(2 * here - ahead - behind, 0.02)), -1.0), 1.0)
                beside = (z - points[POINTS_PER_NODE * partner]) * normals[point].conjugate()
                contact.slip = 4 * peak + beside.imag
    return contacts[:count]


@njit(cache=True, inline="always")
def pull(contact: np.record, scale_px: float) -> tuple[float, float]:
    """Robust weights for closing a seam contact, across the seam and along it. Edges lose more than they gain."""
    misfit = contact.depth / (scale_px if contact.depth < 0 else 1.3 * scale_px)
    across = (0.05 + max(contact.similarity, 0.0)) / (1 + misfit * misfit) ** 2
    return across, across * (0.002 + 0.06 * contact.sharpness * max(contact.similarity, 0.0))
