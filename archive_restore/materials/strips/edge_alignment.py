"""Compiled code that slides one cut edge along another, and measures how well they then agree.

Both edges run downwards as right edges, so row `i` of one faces row `rows - 1 - i - slip` of the other. The slip is
found for each stretch of the seam: first in nodes, by the descriptors, and then in rows, by the pixels.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from archive_restore.materials.strips.straightening import ROWS_PER_NODE
from archive_restore.models.descriptors import QUANTUM

MOST_SLIP_NODES = 8
STRETCH_NODES = 12  # the slip may drift by one step from one such stretch to the next
STRETCH_ROWS = STRETCH_NODES * ROWS_PER_NODE
DRIFT_COST = 2.5  # of a step of one node, in the encoder's score
TIE_BREAK = 1e-3  # among equal paths, the one nearest the middle wins

FINE_ROWS = 3  # how far a stretch may move from its coarse slip, by its pixels
FINE_MOVE_COST = 0.02  # times the square of that move
FINE_DRIFT_COST = 0.4  # of a step of one row
OUT_OF_REACH = -50.0  # the score of a slip further away than `FINE_ROWS`
INNER_INK_WEIGHT = 2  # in the fine score, where the ink at the cut has 1
SHORT_WAVES_WEIGHT = 0.3

FLAT_VARIATION = 0.3  # is added to each sum of squares, so that a flat signal correlates with nothing
PLAINLY_AGAINST = -1  # a stretch with a lower score counts in `against_share`
LEAST_INK = 0.05  # keeps `score_per_ink` finite on bare paper


class Signals(NamedTuple):
    """What varies along an edge. Each is float32: (edges, rows), or (rows,) for one edge."""

    edge_ink: np.ndarray  # at the cut
    inner_ink: np.ndarray  # further in, where it shows the lines of text
    long_waves_px: np.ndarray  # of the cut itself
    short_waves_px: np.ndarray


class Agreement(NamedTuple):
    """Of one signal across a seam."""

    correlation: float
    lesser_rms: float  # of the two sides
    greater_rms: float


@njit(cache=True)
def measure_seams(
    local: np.ndarray, wide: np.ndarray, signals: Signals, pairs: np.ndarray, features: np.ndarray
) -> np.ndarray:
    """Writes into the records `features` what depends on the slip. Returns the slips in rows, (pairs, stretches)."""
    slips = np.empty((len(pairs), local.shape[1] // STRETCH_NODES), np.int64)
    for row in range(len(pairs)):
        a, b = pairs[row]
        signals_a = _of_edge(signals, a)
        signals_b = _of_edge(signals, b)
        scores = _stretch_scores(local[a], local[b])
        path, score = best_path(scores, DRIFT_COST)
        slips_in_nodes = path - MOST_SLIP_NODES
        slips[row] = _fine_slips(signals_a, signals_b, slips_in_nodes * ROWS_PER_NODE)

        seam = features[row]
        seam["score"] = score
        seam["slip_px"] = abs(slips[row].mean())
        seam["drift_px"] = slips[row].max() - slips[row].min()
        seam["wide_similarity"] = _wide_similarity(wide[a], wide[b], slips_in_nodes)
        _measure_stretches(seam, scores, path)
        _measure_signals(seam, signals_a, signals_b, slips[row], score)
    return slips


@njit(cache=True)
def _of_edge(signals: Signals, edge: int) -> Signals:
    return Signals(
        signals.edge_ink[edge], signals.inner_ink[edge], signals.long_waves_px[edge], signals.short_waves_px[edge]
    )


@njit(cache=True, fastmath=True)
def _stretch_scores(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(stretches, slips): the products of `a`'s nodes with those of `b` that each slip lays against them."""
    count = len(a)
    half = a.shape[1] // 2  # the second half of a descriptor changes its sign across a seam
    scores = np.zeros((count // STRETCH_NODES, 2 * MOST_SLIP_NODES + 1))
    for i in range(MOST_SLIP_NODES, count - MOST_SLIP_NODES):
        for column in range(scores.shape[1]):
            j = count - 1 - i - column + MOST_SLIP_NODES
            product = np.float32(0)
            for k in range(half):
                product += a[i, k] * b[j, k] - a[i, half + k] * b[j, half + k]
            scores[i // STRETCH_NODES, column] += product
    return scores


@njit(cache=True)
def best_path(scores: np.ndarray, step_cost: float) -> tuple[np.ndarray, float]:
    """Viterbi: a column for each row, which moves by one at most from row to row; and the total along that path."""
    rows, columns = scores.shape
    totals = np.zeros((rows + 1, columns))
    came_from = np.zeros((rows, columns), np.int64)
    for column in range(columns):
        totals[0, column] = -TIE_BREAK * abs(column - columns // 2)
    for row in range(rows):
        for column in range(columns):
            best = totals[row, column]
            came_from[row, column] = column
            for before in (column - 1, column + 1):
                if 0 <= before < columns and totals[row, before] - step_cost > best:
                    best = totals[row, before] - step_cost
                    came_from[row, column] = before
            totals[row + 1, column] = best + scores[row, column]
    path = np.empty(rows, np.int64)
    column = int(totals[-1].argmax())
    for row in range(rows - 1, -1, -1):
        path[row] = column
        column = came_from[row, column]
    return path, totals[-1].max()


@njit(cache=True, fastmath=True)
def _fine_slips(a: Signals, b: Signals, coarse: np.ndarray) -> np.ndarray:
    """Slips in rows, each near its coarse one, that line up the ink and the cut's waves."""
    rows = len(a.edge_ink)
    least = coarse.min() - FINE_ROWS
    most = coarse.max() + FINE_ROWS
    scores = np.full((len(coarse), most - least + 1), OUT_OF_REACH)
    for stretch in range(len(coarse)):
        for slip in range(coarse[stretch] - FINE_ROWS, coarse[stretch] + FINE_ROWS + 1):
            first = max(stretch * STRETCH_ROWS, -slip)
            end = min((stretch + 1) * STRETCH_ROWS, rows - max(slip, 0))
            score = -FINE_MOVE_COST * (slip - coarse[stretch]) ** 2
            for i in range(first, end):
                j = rows - 1 - i - slip
                score += (
                    a.edge_ink[i] * b.edge_ink[j]
                    + INNER_INK_WEIGHT * a.inner_ink[i] * b.inner_ink[j]
                    - SHORT_WAVES_WEIGHT * a.short_waves_px[i] * b.short_waves_px[j]
                )
            scores[stretch, slip - least] = score
    path, _ = best_path(scores, FINE_DRIFT_COST)
    return path + least


@njit(cache=True)
def _wide_similarity(a: np.ndarray, b: np.ndarray, slips_in_nodes: np.ndarray) -> float:
    """The product of facing descriptors, as a mean over all nodes, the padding included. `a` and `b` are int8."""
    count = len(a)
    half = a.shape[1] // 2
    total = 0
    for i in range(MOST_SLIP_NODES, count - MOST_SLIP_NODES):
        own = a[i]
        facing = b[count - 1 - i - slips_in_nodes[i // STRETCH_NODES]]
        for k in range(half):
            total += int(own[k]) * int(facing[k]) - int(own[half + k]) * int(facing[half + k])
    return total * QUANTUM**2 / count


@njit(cache=True)
def _measure_stretches(seam: np.record, scores: np.ndarray, path: np.ndarray) -> None:
    on_path = np.array([scores[stretch, path[stretch]] for stretch in range(len(path))])
    seam["rigid_score"] = scores.sum(0).max()
    seam["score_for"] = np.maximum(on_path, 0).sum()
    seam["score_against"] = np.minimum(on_path, 0).sum()
    seam["worst_stretch"] = on_path.min()
    seam["against_share"] = (on_path < PLAINLY_AGAINST).mean()


@njit(cache=True)
def _measure_signals(seam: np.record, a: Signals, b: Signals, slips: np.ndarray, score: float) -> None:
    edge_ink = _agreement(a.edge_ink, b.edge_ink, slips)
    inner_ink = _agreement(a.inner_ink, b.inner_ink, slips)
    long_waves = _agreement(a.long_waves_px, b.long_waves_px, slips)
    short_waves = _agreement(a.short_waves_px, b.short_waves_px, slips)
    seam["ink_continuity"] = edge_ink.correlation
    seam["line_agreement"] = inner_ink.correlation
    seam["shape_agreement"] = -long_waves.correlation  # where one edge bulges, its partner is hollow
    seam["fine_shape_agreement"] = -short_waves.correlation
    seam["lesser_waves_px"] = long_waves.lesser_rms
    seam["greater_waves_px"] = long_waves.greater_rms
    seam["lesser_edge_ink"] = edge_ink.lesser_rms
    seam["greater_edge_ink"] = edge_ink.greater_rms
    seam["lesser_inner_ink"] = inner_ink.lesser_rms
    seam["greater_inner_ink"] = inner_ink.greater_rms
    ink = (edge_ink.lesser_rms + edge_ink.greater_rms) + (inner_ink.lesser_rms + inner_ink.greater_rms)
    seam["score_per_ink"] = score / (ink + LEAST_INK)


@njit(cache=True, fastmath=True)
def _agreement(a: np.ndarray, b: np.ndarray, slips: np.ndarray) -> Agreement:
    rows = len(a)
    sum_a = sum_b = sum_aa = sum_bb = sum_ab = 0.0
    for i in range(rows):
        j = min(max(rows - 1 - i - slips[i // STRETCH_ROWS], 0), rows - 1)
        sum_a += a[i]
        sum_b += b[j]
        sum_aa += a[i] * a[i]
        sum_bb += b[j] * b[j]
        sum_ab += a[i] * b[j]
    covariation = sum_ab - sum_a * sum_b / rows
    variation_a = abs(sum_aa - sum_a * sum_a / rows + FLAT_VARIATION)
    variation_b = abs(sum_bb - sum_b * sum_b / rows + FLAT_VARIATION)
    return Agreement(
        covariation / np.sqrt(variation_a * variation_b),
        np.sqrt(min(sum_aa, sum_bb) / rows),
        np.sqrt(max(sum_aa, sum_bb) / rows),
    )
