"""Compares the cut edges of one cluster's strips. Strip `s` has the edges `2 * s` (right) and `2 * s + 1` (left)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, uniform_filter1d

from archive_restore.geometry.curves import unit
from archive_restore.geometry.poses import Pose
from archive_restore.materials.strips.nodes import DETAIL, LOCAL_QUANTUM, SAMPLE_ROWS, SAMPLES, Samples
from archive_restore.materials.strips.straightening import ROWS_PER_NODE
from archive_restore.models.descriptors import QUANTUM, codes_of, outline_of, partner_signs

MOST_SLIP_NODES = 8
STRETCH_NODES = 12  # the slip may drift by a node from one such stretch to the next,
DRIFT_COST = 2.5  # at this cost
FINE_ROWS = 3  # how far a stretch may then move, by its pixels


class StripEdges:
    """Every array has a row for each edge, padded to one length about the middle of the strip."""

    def __init__(self, nodes: Sequence[np.ndarray], details: Sequence[np.ndarray]) -> None:
        counts = np.array([len(rows) // 2 for rows in nodes])
        self.nodes = -(-(counts.max() + 2 * MOST_SLIP_NODES + 2) // STRETCH_NODES) * STRETCH_NODES
        detail = np.zeros((len(nodes), 2, self.nodes), DETAIL)
        codes = np.zeros((*detail.shape, codes_of(nodes[0]).shape[1]), np.int8)
        self.centres, self.downs = np.empty((2, len(nodes)), complex)
        self.papers, self.widths_px = np.empty((len(nodes), 3)), np.empty(len(nodes))
        for strip, (rows, count) in enumerate(zip(nodes, counts, strict=True)):
            own, (points, colours) = details[strip].view(DETAIL).reshape(2, count), outline_of(rows)
            detail["grey"][strip] = np.percentile(own["grey"][:, ::4, 0, 3:], 90)
            for side, first in enumerate([(self.nodes - count) // 2, (self.nodes - count + 1) // 2]):
                detail[strip, side, first : first + count] = own[side]
                detail["reach_px"][strip, side, :first] = own["reach_px"][side, 0, 0]
                detail["reach_px"][strip, side, first + count :] = own["reach_px"][side, -1, -1]
                codes[strip, side, first : first + count] = codes_of(rows).reshape(2, count, -1)[side]
            right, left = points.reshape(2, -1)
            self.centres[strip], self.downs[strip] = points.mean(), unit(right[-1] + left[0] - right[0] - left[-1])
            self.papers[strip] = np.percentile(colours[::3, 3:], 75, axis=0)
            self.widths_px[strip] = own["reach_px"].mean(dtype=float) * 2
        self.lengths_px = counts * ROWS_PER_NODE
        self.offsets_px = (counts - self.nodes) % 2 * ROWS_PER_NODE / 2  # of the strip's middle above the array's
        detail, self.wide = detail.reshape(-1, self.nodes), codes.reshape(2 * len(nodes), self.nodes, -1)
        self.local = detail["local"] * np.float32(LOCAL_QUANTUM)
        self.grey = detail["grey"].reshape(len(detail), self.nodes * ROWS_PER_NODE, -1)
        self.upright = detail["upright"].sum(1, dtype=float) / counts.repeat(2)[:, None]
        self.signals = self._signals(detail["reach_px"].reshape(len(detail), -1).astype(np.float32))

    def _signals(self, reach_px: np.ndarray) -> np.ndarray:
        """(edges, 4, rows): ink at the edge, lines of text further in, and the edge's long and short waves."""
        paper = np.percentile(self.grey[:, ::9, 3:], 85, axis=(1, 2)).astype(np.float32)[:, None]
        near, inner = (self.grey[..., depths].mean(2, dtype=np.float32) for depths in (slice(1, 4), slice(3, None)))
        ink = [np.maximum(paper - grey - 8, 0) / 100 for grey in (near, inner)]
        short, middle, long = (gaussian_filter1d(reach_px, sigma, mode="nearest") for sigma in (1, 5, 25))
        return np.stack([*ink, middle - long, short - middle], axis=1)

    def all_pairs(self, edges: np.ndarray) -> np.ndarray:
        """(edges, edges): the encoder's score of each pair, at its best slip."""
        width = self.local.shape[2]
        own = self.local[edges].reshape(len(edges), -1)
        other = (self.local[edges, ::-1] * partner_signs(width)).reshape(len(edges), -1)
        best, margin = np.full((len(edges),) * 2, -np.inf, np.float32), MOST_SLIP_NODES * width
        for start in range(0, len(edges), 64):  # the matrix is symmetric, so only one half is worked out
            block = best[start : start + 64, start:]
            for first in range(0, 2 * margin + 1, width):
                shifted = other[start:, first : first + own.shape[1] - 2 * margin]
                np.maximum(block, own[start : start + 64, margin:-margin] @ shifted.T, out=block)
        return np.maximum(best, best.T)

    def compare(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values of `EDGE_FEATURES` for pairs of edges, and each pair's slip in rows along its seam."""
        values, slips = _compare(self.local, self.wide, self.signals, pairs)
        a, b = pairs.T // 2
        steps = (
            np.abs(self.papers[a] - self.papers[b]).sum(1),
            np.abs(self.lengths_px[a] - self.lengths_px[b]),
            np.abs(np.log(self.widths_px[a] / self.widths_px[b])),
        )
        return np.column_stack([values, *steps]), slips

    def pose(self, a: np.ndarray, b: np.ndarray, slip_px: np.ndarray) -> Pose:
        """Lays the strip of edge `b` along edge `a`. The slip is how far it moves against the run of `a`."""
        runs_a, runs_b = self.runs(a), self.runs(b)
        offset_px = self.offsets_px[a // 2] * (1 - 2 * (a % 2)) + self.offsets_px[b // 2] * (1 - 2 * (b % 2))
        beside = -0.5j * (self.widths_px[a // 2] + self.widths_px[b // 2]) - slip_px + offset_px
        rotation = -runs_a / runs_b
        return rotation, self.centres[a // 2] + runs_a * beside - rotation * self.centres[b // 2]

    def facing(self, a: np.ndarray, b: np.ndarray, pose: tuple[Any, Any]) -> tuple[np.ndarray, np.ndarray]:
        """The edges that face each other when `pose` lays strip `b` beside strip `a`."""
        apart = pose[0] * self.centres[b] + pose[1] - self.centres[a]
        return 2 * a + ((apart / self.downs[a]).imag > 0), 2 * b + ((apart / (pose[0] * self.downs[b])).imag < 0)

    def runs(self, edges: np.ndarray) -> np.ndarray:
        return self.downs[edges // 2] * (1 - 2 * (edges % 2))

    def busiest_rows(self, pairs: np.ndarray, slips: np.ndarray) -> np.ndarray:
        """(pairs, SAMPLES): the rows of each first edge around which the seam has the most ink, the most first."""
        rows = np.arange(self.grey.shape[1])
        across = np.clip(rows[-1] - rows - slips.repeat(STRETCH_NODES * ROWS_PER_NODE, 1), 0, rows[-1])
        ink = self.signals[:, 0] + 0.3 * self.signals[:, 1]
        busy = uniform_filter1d(ink[pairs[:, 0]] + np.take_along_axis(ink[pairs[:, 1]], across, 1), SAMPLE_ROWS // 2)
        busy -= 1e-9 * np.abs(rows - rows[-1] / 2)
        peaks = np.where(busy == maximum_filter1d(busy, SAMPLE_ROWS), busy, -1)
        return np.argsort(-peaks, axis=1, kind="stable")[:, :SAMPLES]

    def samples(self, pairs: np.ndarray, slips: np.ndarray) -> Samples:
        last, middles = self.grey.shape[1] - 1, self.busiest_rows(pairs, slips)
        slipped = np.take_along_axis(slips, middles // (STRETCH_NODES * ROWS_PER_NODE), 1)[..., None]
        rows = middles[..., None] + np.arange(SAMPLE_ROWS) - SAMPLE_ROWS // 2
        rows, across = np.clip(rows, 0, last), np.clip(last - rows - slipped, 0, last)
        a, b = pairs.T[..., None, None]
        nodes, facing = (part[..., ::ROWS_PER_NODE] // ROWS_PER_NODE for part in (rows, across))
        alike = (self.local[a, nodes] * self.local[b, facing]) @ partner_signs(self.local.shape[2])
        return Samples(np.concatenate([self.grey[a, rows, ::-1], self.grey[b, across]], axis=3), alike.sum(2))


@njit(cache=True, fastmath=True)
def _band(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(stretches, slips): the products of `a`'s nodes with those of `b` that each slip lays against them."""
    count, half = len(a), a.shape[1] // 2
    band = np.zeros((count // STRETCH_NODES, 2 * MOST_SLIP_NODES + 1))
    for i in range(MOST_SLIP_NODES, count - MOST_SLIP_NODES):
        for slip in range(band.shape[1]):
            j, total = count - 1 - i - slip + MOST_SLIP_NODES, np.float32(0)
            for k in range(half):
                total += a[i, k] * b[j, k] - a[i, half + k] * b[j, half + k]
            band[i // STRETCH_NODES, slip] += total
    return band


@njit(cache=True)
def _best_path(band: np.ndarray, cost: float) -> tuple[np.ndarray, float]:
    """Viterbi: a column for each row, which moves by one at most from row to row."""
    totals, came = np.zeros((len(band) + 1, band.shape[1])), np.zeros(band.shape, np.int64)
    totals[0] = -1e-3 * np.abs(np.arange(band.shape[1]) - band.shape[1] // 2)
    for row in range(len(band)):
        for column in range(band.shape[1]):
            best, came[row, column] = totals[row, column], column
            for before in (column - 1, column + 1):
                if 0 <= before < band.shape[1] and totals[row, before] - cost > best:
                    best, came[row, column] = totals[row, before] - cost, before
            totals[row + 1, column] = best + band[row, column]
    path, column = np.empty(len(band), np.int64), int(totals[-1].argmax())
    for row in range(len(band) - 1, -1, -1):
        path[row], column = column, came[row, column]
    return path, totals[-1].max()


@njit(cache=True, fastmath=True)
def _fine_slips(a: np.ndarray, b: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """Slips in rows, each near its coarse one, that line up the ink and the edge's waves."""
    rows, span = a.shape[1], STRETCH_NODES * ROWS_PER_NODE
    low = coarse.min() - FINE_ROWS
    band = np.full((len(coarse), coarse.max() + FINE_ROWS - low + 1), -50.0)
    for stretch in range(len(coarse)):
        for slip in range(coarse[stretch] - FINE_ROWS, coarse[stretch] + FINE_ROWS + 1):
            total = -0.02 * (slip - coarse[stretch]) ** 2
            for i in range(max(stretch * span, -slip), min((stretch + 1) * span, rows - max(slip, 0))):
                j = rows - 1 - i - slip
                total += a[0, i] * b[0, j] + 2 * a[1, i] * b[1, j] - 0.3 * a[3, i] * b[3, j]
            band[stretch, slip - low] = total
    return _best_path(band, 0.4)[0] + low


@njit(cache=True, fastmath=True)
def _agreements(a: np.ndarray, b: np.ndarray, slips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each signal: its correlation across the seam, and each side's root mean square."""
    rows, correlations, sizes = a.shape[1], np.empty(len(a)), np.empty((len(a), 2))
    for k in range(len(a)):
        x = y = xx = yy = xy = 0.0
        for i in range(rows):
            p, q = a[k, i], b[k, min(max(rows - 1 - i - slips[i // (STRETCH_NODES * ROWS_PER_NODE)], 0), rows - 1)]
            x, y, xx, yy, xy = x + p, y + q, xx + p * p, yy + q * q, xy + p * q
        correlations[k] = (xy - x * y / rows) / np.sqrt(abs(xx - x * x / rows + 0.3) * abs(yy - y * y / rows + 0.3))
        sizes[k, 0], sizes[k, 1] = np.sqrt(min(xx, yy) / rows), np.sqrt(max(xx, yy) / rows)
    return correlations, sizes


@njit(cache=True)
def _compare(
    local: np.ndarray, wide: np.ndarray, signals: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    count, half = local.shape[1], wide.shape[2] // 2
    values, slips = np.empty((len(pairs), 20)), np.empty((len(pairs), count // STRETCH_NODES), np.int64)
    for row in range(len(pairs)):
        a, b = pairs[row, 0], pairs[row, 1]
        band = _band(local[a], local[b])
        path, score = _best_path(band, DRIFT_COST)
        along = np.array([band[k, path[k]] for k in range(len(path))])
        slips[row] = _fine_slips(signals[a], signals[b], (path - MOST_SLIP_NODES) * ROWS_PER_NODE)
        alike, sizes = _agreements(signals[a], signals[b], slips[row])
        similarity = 0
        for i in range(MOST_SLIP_NODES, count - MOST_SLIP_NODES):
            p, q = wide[a, i], wide[b, count - 1 - i - path[i // STRETCH_NODES] + MOST_SLIP_NODES]
            for k in range(half):
                similarity += int(p[k]) * int(q[k]) - int(p[half + k]) * int(q[half + k])
        for column, value in enumerate((
            score, float(band.sum(0).max()), float(np.maximum(along, 0).sum()), float(np.minimum(along, 0).sum()),
            float(along.min()), (along < -1).mean(), abs(slips[row].mean()), float(np.ptp(slips[row])),
            similarity * QUANTUM**2 / count, alike[0], alike[1], -alike[2], -alike[3], sizes[2, 0], sizes[2, 1],
            sizes[0, 0], sizes[0, 1], sizes[1, 0], sizes[1, 1], score / (sizes[0].sum() + sizes[1].sum() + 0.05),
        )):  # fmt: skip
            values[row, column] = value
    return values, slips
