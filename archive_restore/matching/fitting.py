"""Poses from the matching matrix: its peaks are hypotheses, and robust point-to-line ICP grows each along the seam."""

from __future__ import annotations

import numpy as np
from numba import njit

from archive_restore.geometry.poses import Pose, compose, invert
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.contacts import along, find_contacts, pull
from archive_restore.matching.outlines import Layout, Outlines

HALF_DIAGONAL = 3  # a peak is this many nodes of agreement on either side
LEAST_PEAK = 0.25
LEAST_SCORE = 0.6
SEED = np.dtype(
    [("a", "i8"), ("b", "i8"), ("turn", "c16"), ("shift", "c16"), ("place", "c16"), ("score", "f8"), ("votes", "f8")],
    align=True,
)  # a posed pair: b's frame into a's, and the middle of their seam in b's frame


@njit(cache=True, inline="always")
def worth(contact: np.record) -> float:
    """What one contact adds to a seam's score."""
    if contact.seam:
        return (contact.similarity - 0.2) / (1 + (contact.depth / 2) ** 2)
    return -0.2 * min(contact.depth - 2, 6.0) if contact.depth > 2 else 0.0


@njit(cache=True, fastmath=True)
def _step(contacts: np.ndarray, scale_px: float) -> tuple[Pose, float]:
    """One Gauss-Newton step that closes the seam, and roughly how many pixels it moves."""
    centre, total = 0j, 1e-9
    for contact in contacts:
        if contact.seam:
            centre, total = centre + contact.place, total + 1
    centre /= total
    xx = yy = tt = 1e-3
    xy = xt = yt = gx = gy = gt = 0.0
    for contact in contacts:
        if contact.seam:
            across, lengthwise = pull(contact, scale_px)
            for n, weight, wanted in (
                (contact.normal, across, -contact.depth),
                (-1j * contact.normal, lengthwise, contact.slip),
            ):
                x, y, t = n.real, n.imag, ((contact.place - centre).conjugate() * n).imag / 30
                xx, yy, tt = xx + weight * x * x, yy + weight * y * y, tt + weight * t * t
                xy, xt, yt = xy + weight * x * y, xt + weight * x * t, yt + weight * y * t
                gx, gy, gt = gx + weight * x * wanted, gy + weight * y * wanted, gt + weight * t * wanted
    yy, yt, gy = yy - xy * xy / xx, yt - xy * xt / xx, gy - xy * gx / xx
    t = (gt - xt * gx / xx - yt * gy / yy) / (tt - xt * xt / xx - yt * yt / yy)
    y = (gy - yt * t) / yy
    x = (gx - xy * y - xt * t) / xx
    turn = np.exp(1j * t / 30)
    return (turn, centre - turn * centre + complex(x, y)), abs(x) + abs(y) + 2 * abs(t)


@njit(cache=True)
def grow_seam(outlines: Outlines, layout: Layout, pairs: np.ndarray, pose: Pose) -> tuple[Pose, np.ndarray, float]:
    """Refits `pose`, which takes the assembly of each b into that of its a. Also returns contacts and their score."""
    contacts = find_contacts(outlines, layout, pairs, pose, True)
    for scale_px in (2.5, 1.3):
        for _ in range(4):
            step, moved_px = _step(contacts, scale_px)
            pose = compose(step, pose)
            contacts = find_contacts(outlines, layout, pairs, pose, True)
            if moved_px < 0.4:
                break
    score = 0.0
    for contact in contacts:
        score += worth(contact)
    return pose, contacts, score


@njit(cache=True, fastmath=True)
def _peaks(matrix: np.ndarray, count: int) -> list[tuple[int, int]]:
    """The best short anti-diagonals of a matching matrix, no two on the same stretch of diagonal."""
    rows, columns = matrix.shape
    tops, places, line = np.empty(rows, np.float32), np.empty(rows, np.int64), np.empty(columns, np.float32)
    for i in range(rows):
        line[:] = 0
        for k in range(-HALF_DIAGONAL, HALF_DIAGONAL + 1):
            source, turn = matrix[(i + k) % rows], k % columns
            into, more = line[turn:], source[: columns - turn]
            for j in range(len(into)):
                into[j] += more[j]
            for j in range(turn):
                line[j] += source[columns - turn + j]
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
    turn = product - sum_a * sum_b.conjugate() / (2 * reach + 1) + 1e-9
    turn /= abs(turn)
    return turn, (sum_a - turn * sum_b) / (2 * reach + 1)


@njit(cache=True)
def match_pairs(
    outlines: Outlines, layout: Layout, candidates: np.ndarray, votes: np.ndarray, hypotheses: int
) -> np.ndarray:
    """For each candidate pair, the likeliest way that b's free outline fits against a's, if there is any."""
    seeds, count, starts = np.empty(len(candidates), SEED), 0, outlines.starts
    for k in range(len(candidates)):
        a, b = candidates[k, 0], candidates[k, 1]
        rows = starts[a] + np.nonzero(layout.free[starts[a] : starts[a + 1]])[0]
        columns = starts[b] + np.nonzero(layout.free[starts[b] : starts[b + 1]])[0]
        if min(len(rows), len(columns)) <= HALF_DIAGONAL:
            continue
        matrix = (outlines.descriptors[rows] * outlines.signs) @ outlines.descriptors[columns].T
        frame_a, frame_b = (layout.turns[a], layout.shifts[a]), (layout.turns[b], layout.shifts[b])
        seed, best = seeds[count], LEAST_SCORE
        for i, j in _peaks(matrix, hypotheses):
            start = compose(frame_a, compose(_pose_at(outlines, a, b, rows[i], columns[j]), invert(frame_b)))
            pose, _, score = grow_seam(outlines, layout, candidates[k : k + 1], start)
            if score > best:
                seed.a, seed.b, seed.score, seed.votes, best = a, b, score, votes[k], score
                seed.turn, seed.shift = compose(invert(frame_a), compose(pose, frame_b))
                seed.place = outlines.points[POINTS_PER_NODE * columns[j]]
        count += best > LEAST_SCORE
    return seeds[:count]
