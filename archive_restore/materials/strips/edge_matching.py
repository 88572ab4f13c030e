"""Compares cut edges: all against all by their descriptors, and chosen pairs in full. Pairs are (seams, 2) edges."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from archive_restore.materials.strips.cut_edges import CutEdges, strip_of
from archive_restore.materials.strips.edge_alignment import MOST_SLIP_NODES, STRETCH_NODES, STRETCH_ROWS, measure_seams
from archive_restore.materials.strips.nodes import SAMPLE_ROWS, SAMPLES, Samples
from archive_restore.materials.strips.straightening import ROWS_PER_NODE
from archive_restore.materials.strips.strip_schema import by_name, unknown_features
from archive_restore.models.descriptors import partner_signs

BLOCK_EDGES = 64  # rows of the score matrix that are worked out together
INNER_INK_SHARE = 0.3  # in choosing samples, where the ink at the cut counts in full
TOWARDS_THE_MIDDLE = 1e-9  # a row: breaks ties between equally inked places


class StripSeams(NamedTuple):
    """Pairs of edges, measured."""

    pairs: np.ndarray  # (seams, 2)
    features: np.ndarray  # (seams, features): read and write it through `by_name`
    slips: np.ndarray  # (seams, stretches), in rows

    def take(self, rows: np.ndarray) -> StripSeams:
        return StripSeams(self.pairs[rows], self.features[rows], self.slips[rows])


def score_all_pairs(edges: CutEdges, chosen: np.ndarray) -> np.ndarray:
    """(chosen, chosen): the encoder's score of each pair of edges, at its best single slip."""
    width = edges.local.shape[2]
    margin = MOST_SLIP_NODES * width
    own = edges.local[chosen].reshape(len(chosen), -1)[:, margin:-margin]
    partners = (edges.local[chosen, ::-1] * partner_signs(width)).reshape(len(chosen), -1)
    best = np.full((len(chosen), len(chosen)), -np.inf, np.float32)
    for top in range(0, len(chosen), BLOCK_EDGES):
        rows = slice(top, top + BLOCK_EDGES)
        block = best[rows, top:]  # the matrix is symmetric, so only one half is worked out
        for first in range(0, 2 * margin + 1, width):
            slipped = partners[top:, first : first + own.shape[1]]
            np.maximum(block, own[rows] @ slipped.T, out=block)
    return np.maximum(best, best.T)


def compare_edges(edges: CutEdges, pairs: np.ndarray) -> StripSeams:
    """Finds each pair's slips and measures its `EDGE_FEATURES`. The other features are left unknown."""
    features = unknown_features(len(pairs))
    named = by_name(features)
    slips = measure_seams(edges.local, edges.wide, edges.signals, pairs, named)
    a, b = strip_of(pairs).T
    named["paper_colour_step"] = np.abs(edges.paper_colours[a] - edges.paper_colours[b]).sum(axis=1)
    named["length_step_px"] = np.abs(edges.lengths_px[a] - edges.lengths_px[b])
    named["width_step"] = np.abs(np.log(edges.widths_px[a] / edges.widths_px[b]))
    return StripSeams(pairs, features, slips)


class SeamCache:
    """Compares each pair of edges once, however often it is shortlisted."""

    def __init__(self, edges: CutEdges) -> None:
        self.edges = edges
        self._features: dict[tuple[int, int], np.ndarray] = {}
        self._slips: dict[tuple[int, int], np.ndarray] = {}

    def measure(self, pairs: np.ndarray) -> StripSeams:
        """Copies, which the caller may change."""
        keys = [(a, b) for a, b in pairs.tolist()]
        if new := [key for key in keys if key not in self._features]:
            compared = compare_edges(self.edges, np.array(new))
            self._features.update(zip(new, compared.features, strict=True))
            self._slips.update(zip(new, compared.slips, strict=True))
        if not keys:
            stretches = self.edges.local.shape[1] // STRETCH_NODES
            return StripSeams(pairs, unknown_features(0), np.empty((0, stretches), np.int64))
        features = np.stack([self._features[key] for key in keys])
        slips = np.stack([self._slips[key] for key in keys])
        return StripSeams(pairs, features, slips)

    def keep_network_logits(self, seams: StripSeams) -> None:
        """So that the pair classifier, too, sees a seam only once."""
        for (a, b), logit in zip(seams.pairs.tolist(), by_name(seams.features)["network"], strict=True):
            by_name(self._features[a, b])["network"] = logit


def busiest_rows(edges: CutEdges, seams: StripSeams) -> np.ndarray:
    """(seams, SAMPLES): the rows of each first edge around which the seam has the most ink, the most first."""
    a, b = seams.pairs.T
    rows = np.arange(edges.rows)
    last = edges.rows - 1
    facing_rows = np.clip(last - rows - seams.slips.repeat(STRETCH_ROWS, axis=1), 0, last)
    ink = edges.signals.edge_ink + INNER_INK_SHARE * edges.signals.inner_ink
    busy = uniform_filter1d(ink[a] + np.take_along_axis(ink[b], facing_rows, axis=1), SAMPLE_ROWS // 2)
    busy -= TOWARDS_THE_MIDDLE * np.abs(rows - last / 2)
    peaks = np.where(busy == maximum_filter1d(busy, SAMPLE_ROWS), busy, -1)
    return np.argsort(-peaks, axis=1, kind="stable")[:, :SAMPLES]


def cut_samples(edges: CutEdges, seams: StripSeams) -> Samples:
    """What the pair classifier reads of each seam."""
    last = edges.rows - 1
    middles = busiest_rows(edges, seams)
    slips = np.take_along_axis(seams.slips, middles // STRETCH_ROWS, axis=1)
    rows = middles[..., None] + np.arange(SAMPLE_ROWS) - SAMPLE_ROWS // 2  # (seams, SAMPLES, SAMPLE_ROWS)
    rows_a = np.clip(rows, 0, last)
    rows_b = np.clip(last - rows - slips[..., None], 0, last)
    a, b = seams.pairs.T[..., None, None]
    side_by_side = np.concatenate([edges.grey[a, rows_a, ::-1], edges.grey[b, rows_b]], axis=3)
    local_a = edges.local[a, rows_a[..., ::ROWS_PER_NODE] // ROWS_PER_NODE]
    local_b = edges.local[b, rows_b[..., ::ROWS_PER_NODE] // ROWS_PER_NODE]
    node_scores = (local_a * local_b) @ partner_signs(edges.local.shape[2])
    return Samples(grey=side_by_side, alike=node_scores.sum(axis=2))
