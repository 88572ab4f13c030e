"""Poses from the matching matrix: its peaks are hypotheses, and robust point-to-line ICP grows each along the seam."""

from __future__ import annotations

import numpy as np
from numba import njit

from archive_restore.geometry.poses import Pose, compose
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.contacts import along, find_contacts, pull
from archive_restore.matching.outlines import Layout, Outlines, assembly_pose, pair_pose

HALF_DIAGONAL = 3  # a peak is this many nodes of agreement on either side
LEAST_PEAK = 0.25
LEAST_SCORE = 0.6
SEED = np.dtype(
    [
        ("a", "i8"),
        ("b", "i8"),
        ("rotation", "c16"),
        ("translation", "c16"),
        ("place", "c16"),
        ("score", "f8"),
        ("votes", "f8"),
    ],
    align=True,
)  # a posed pair: b's frame into a's, and the middle of their seam in b's frame


@njit(cache=True, inline="always")
def worth(contact: np.record) -> float:
    """What one contact adds to a seam's score."""
    if contact.seam:
        return (contact.similarity - 0.2) / (1 + (contact.depth / 2) ** 2)
    return -0.2 * min(contact.depth - 2, 6.0) if contact.depth > 2 else 0.0


@njit(cache=True, fastmath=True)
def _step(contacts: np.ndarray, scale_px: float, gap_px: float, gap_spread_px: float) -> tuple[Pose, float, float]:
    """One Gauss-Newton step that closes the seam, what it adds to the gap, and roughly how many pixels it moves."""
    centre, total = 0j, 1e-9
    for contact in contacts:
        if contact.seam:
            centre, total = centre + contact.place, total + 1
    centre /= total
    system = np.zeros((4, 5))  # for x, y, turn and gap, with the right-hand side
    system[0, 0] = system[1, 1] = system[2, 2] = 1e-3
    system[3, 3] = 1 / (gap_spread_px**2 + 1e-12)
    system[3, 4] = -gap_px * system[3, 3]
    for contact in contacts:
        if contact.seam:
            across, lengthwise = pull(contact, scale_px)
            for n, weight, widens, wanted in (
                (contact.normal, across, 1.0, -contact.depth),
                (-1j * contact.normal, lengthwise, 0.0, contact.slip),
            ):
                row = (n.real, n.imag, ((contact.place - centre).conjugate() * n).imag / 30, widens, wanted)
                for i in range(4):
                    for j in range(5):
                        system[i, j] += weight * row[i] * row[j]
    for i in range(4):
        for other in range(4):
            share = system[other, i] / system[i, i] * (other != i)
            for j in range(5):
                system[other, j] -= share * system[i, j]
    x, y, t, gap = [system[i, 4] / system[i, i] for i in range(4)]
    rotation = np.exp(1j * t / 30)
    return (rotation, centre - rotation * centre + complex(x, y)), gap, abs(x) + abs(y) + 2 * abs(t)


@njit(cache=True)
def grow_seam(
    outlines: Outlines, layout: Layout, pairs: np.ndarray, pose: Pose
) -> tuple[Pose, float, np.ndarray, float]:
    """Refits `pose`, which takes the assembly of each b into that of its a. Also returns gap, contacts and score."""
    contacts, gap_px = find_contacts(outlines, layout, pairs, pose, 0.0, True), 0.0
    for scale_px in (2.5, 1.3):
        for _ in range(4):
            step, wider_px, moved_px = _step(contacts, scale_px, gap_px, outlines.gap_spread_px)
            pose, gap_px = compose(step, pose), gap_px + wider_px
            contacts = find_contacts(outlines, layout, pairs, pose, gap_px, True)
            if moved_px < 0.4:
                break
    score = 0.0
    for contact in contacts:
        score += worth(contact)
    return pose, gap_px, contacts, score


@njit(cache=True, fastmath=True)
def _peaks(matrix: np.ndarray, count: int) -> list[tuple[int, int]]:
    """The best short anti-diagonals of a matching matrix, no two on the same stretch of diagonal."""
    rows, columns = matrix.shape
    tops, places, line = np.empty(rows, np.float32), np.empty(rows, np.int64), np.empty(columns, np.float32)
    for i in range(rows):
        line[:] = 0
        for k in range(-HALF_DIAGONAL, HALF_DIAGONAL + 1):
            source, rotation = matrix[(i + k) % rows], k % columns
            into, more = line[rotation:], source[: columns - rotation]
            for j in range(len(into)):
                into[j] += more[j]
            for j in range(rotation):
                line[j] += source[columns - rotation + j]
        top, place = line[0], 0
        for j in range(columns):
            if line[j] > top:
                top, place = line[j], j
        tops[i], places[i] = top / (2 * HALF_DIAGONAL + 1), place
    peaks, least = [(0, 0)][:0], max(LEAST_PEAK, 0.6 * tops.max())
    while len(peaks) < count and tops.max() > least:
        i = int(tops.argmax())
        peaks.append((i, places[i]))
        for k in range(-min(14, rows // 2), min(14, rows // 2) + 1):
            miss = (places[(i + k) % rows] + k - places[i]) % columns
            if min(miss, columns - miss) <= 2:
                tops[(i + k) % rows] = -1
    return peaks


@njit(cache=True)
def _pose_at(outlines: Outlines, a: int, b: int, i: int, j: int) -> Pose:
    """The pose that lays the stretch of b around its node `j` against the stretch of a around its node `i`."""
    starts, reach = outlines.starts, HALF_DIAGONAL + 1
    sum_a = sum_b = product = 0j
    for k in range(-reach, reach + 1):
        p = outlines.points[POINTS_PER_NODE * along(i, k, starts[a], starts[a + 1])]
        q = outlines.points[POINTS_PER_NODE * along(j, -k, starts[b], starts[b + 1])]
        sum_a, sum_b, product = sum_a + p, sum_b + q, product + p * q.conjugate()
    rotation = product - sum_a * sum_b.conjugate() / (2 * reach + 1) + 1e-9
    rotation /= abs(rotation)
    return rotation, (sum_a - rotation * sum_b) / (2 * reach + 1)


@njit(cache=True)
def match_pairs(
    outlines: Outlines, layout: Layout, candidates: np.ndarray, nodes: np.ndarray, hypotheses: int
) -> np.ndarray:
    """(candidates, hypotheses): ways that b's free outline fits against a's. Those that came to nothing score 0.

    `nodes` may name, for a pair, the place along each outline to start from; with -1, the matching matrix decides.
    """
    seeds, starts = np.zeros((len(candidates), hypotheses), SEED), outlines.starts
    for k in range(len(candidates)):
        a, b = candidates[k, 0], candidates[k, 1]
        rows = starts[a] + np.nonzero(layout.free[starts[a] : starts[a + 1]])[0]
        columns = starts[b] + np.nonzero(layout.free[starts[b] : starts[b + 1]])[0]
        if min(len(rows), len(columns)) <= HALF_DIAGONAL:
            continue
        peaks = [(starts[a] + nodes[k, 0], starts[b] + nodes[k, 1])]
        if nodes[k, 0] < 0:
            matrix = (outlines.descriptors[rows] * outlines.signs) @ outlines.descriptors[columns].T
            peaks = [(rows[i], columns[j]) for i, j in _peaks(matrix, hypotheses)]
        for number, (i, j) in enumerate(peaks):
            rotation, translation = _pose_at(outlines, a, b, i, j)
            apart = (layout.wear_px[a] + layout.wear_px[b]) * outlines.normals[POINTS_PER_NODE * i]
            start = assembly_pose(layout, a, b, (rotation, translation - apart))
            pose, _, _, score = grow_seam(outlines, layout, candidates[k : k + 1], start)
            if score > LEAST_SCORE:
                seed = seeds[k, number]
                seed.a, seed.b, seed.score, seed.place = a, b, score, outlines.points[POINTS_PER_NODE * j]
                seed.rotation, seed.translation = pair_pose(layout, a, b, pose)
    return seeds
