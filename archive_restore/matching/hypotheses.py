"""Pose hypotheses for a pair of fragments: the peaks of their matching matrix, each grown along its seam.

The matrix holds the similarity of each free node of one outline to each of the other. Two outlines run opposite ways
along a seam, so a seam shows as a stretch of anti-diagonal.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from archive_restore.geometry.poses import Pose
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.contacts import find_contacts
from archive_restore.matching.fitting import LEAST_SCORE, grow_seam
from archive_restore.matching.outlines import Layout, Outlines, along, assembly_pose, pair_pose
from archive_restore.matching.seams import POSE_HYPOTHESIS

PEAK_REACH_NODES = 3  # a peak is this many nodes of agreement on either side
LEAST_PEAK = 0.25  # in mean similarity
LEAST_SHARE_OF_BEST_PEAK = 0.6
SAME_PEAK_ALONG_NODES = 14  # a lesser peak this near along the diagonal, and
SAME_PEAK_ACROSS_NODES = 2  # this near across it, would grow into the same seam
ANY_NODE = -1


@njit(cache=True, fastmath=True)
def _best_diagonals(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the greatest mean of a short anti-diagonal that is centred on it, and that centre's column."""
    rows, columns = matrix.shape
    heights = np.empty(rows, np.float32)
    best_columns = np.empty(rows, np.int64)
    sums = np.empty(columns, np.float32)
    for row in range(rows):
        sums[:] = 0
        for step in range(-PEAK_REACH_NODES, PEAK_REACH_NODES + 1):
            # Adds another row, rolled by `step`. Two plain loops let the compiler use vector instructions.
            other = matrix[(row + step) % rows]
            roll = step % columns
            tail = sums[roll:]
            head = other[: columns - roll]
            for column in range(len(tail)):
                tail[column] += head[column]
            for column in range(roll):
                sums[column] += other[columns - roll + column]
        best_sum = sums[0]
        best_column = 0
        for column in range(columns):
            if sums[column] > best_sum:
                best_sum = sums[column]
                best_column = column
        heights[row] = best_sum / (2 * PEAK_REACH_NODES + 1)
        best_columns[row] = best_column
    return heights, best_columns


@njit(cache=True)
def best_peaks(matrix: np.ndarray, most: int) -> list[tuple[int, int]]:
    """The row and column of a matching matrix's best short anti-diagonals, no two on the same stretch."""
    rows, columns = matrix.shape
    heights, best_columns = _best_diagonals(matrix)
    least_height = max(LEAST_PEAK, LEAST_SHARE_OF_BEST_PEAK * heights.max())
    reach = min(SAME_PEAK_ALONG_NODES, rows // 2)
    peaks = [(0, 0) for _ in range(0)]  # empty, with a type that Numba can tell
    while len(peaks) < most and heights.max() > least_height:
        row = int(heights.argmax())
        peaks.append((row, best_columns[row]))
        for step in range(-reach, reach + 1):
            other = (row + step) % rows
            across = (best_columns[other] + step - best_columns[row]) % columns
            if min(across, columns - across) <= SAME_PEAK_ACROSS_NODES:
                heights[other] = -1
    return peaks


@njit(cache=True)
def pose_at(outlines: Outlines, a: int, b: int, node_a: int, node_b: int) -> Pose:
    """The least-squares pose that lays the stretch of b around `node_b` against the stretch of a around `node_a`."""
    starts = outlines.starts
    reach = PEAK_REACH_NODES + 1
    count = 2 * reach + 1
    sum_a = sum_b = products = 0j
    for step in range(-reach, reach + 1):
        on_a = outlines.points[POINTS_PER_NODE * along(node_a, step, starts[a], starts[a + 1])]
        on_b = outlines.points[POINTS_PER_NODE * along(node_b, -step, starts[b], starts[b + 1])]
        sum_a += on_a
        sum_b += on_b
        products += on_a * on_b.conjugate()
    rotation = products - sum_a * sum_b.conjugate() / count + 1e-9
    rotation /= abs(rotation)
    return rotation, (sum_a - rotation * sum_b) / count


@njit(cache=True)
def _free_nodes(starts: np.ndarray, free: np.ndarray, fragment: int) -> np.ndarray:
    return starts[fragment] + np.nonzero(free[starts[fragment] : starts[fragment + 1]])[0]


@njit(cache=True)
def match_pairs(
    outlines: Outlines, layout: Layout, pairs: np.ndarray, start_nodes: np.ndarray, most: int
) -> np.ndarray:
    """(pairs, most) of `POSE_HYPOTHESIS`: ways that b's free outline fits against a's. The unused ones score 0.

    `start_nodes` may say, for a pair, how many nodes along each outline to start from. With `ANY_NODE`, the matching
    matrix decides.
    """
    hypotheses = np.zeros((len(pairs), most), POSE_HYPOTHESIS)
    starts = outlines.starts
    for pair in range(len(pairs)):
        a = pairs[pair, 0]
        b = pairs[pair, 1]
        free_a = _free_nodes(starts, layout.free, a)
        free_b = _free_nodes(starts, layout.free, b)
        if min(len(free_a), len(free_b)) <= PEAK_REACH_NODES:
            continue
        if start_nodes[pair, 0] == ANY_NODE:
            matrix = (outlines.descriptors[free_a] * outlines.signs) @ outlines.descriptors[free_b].T
            peaks = [(free_a[row], free_b[column]) for row, column in best_peaks(matrix, most)]
        else:
            peaks = [(starts[a] + start_nodes[pair, 0], starts[b] + start_nodes[pair, 1])]

        this_pair = pairs[pair : pair + 1]
        for number, (node_a, node_b) in enumerate(peaks):
            rotation, translation = pose_at(outlines, a, b, node_a, node_b)
            worn_away = (layout.wear_px[a] + layout.wear_px[b]) * outlines.normals[POINTS_PER_NODE * node_a]
            rough_pose = assembly_pose(layout, a, b, (rotation, translation - worn_away))
            contacts = find_contacts(outlines, layout, this_pair, rough_pose, 0.0, True)
            seam = grow_seam(outlines, layout, this_pair, rough_pose, contacts)
            if seam.score > LEAST_SCORE:
                hypothesis = hypotheses[pair, number]
                hypothesis.a = a
                hypothesis.b = b
                hypothesis.rotation, hypothesis.translation = pair_pose(layout, a, b, seam.pose)
                hypothesis.place = outlines.points[POINTS_PER_NODE * node_b]
                hypothesis.score = seam.score
    return hypotheses
