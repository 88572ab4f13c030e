"""Rivals: the other seams that claim the same stretch of edge."""

from __future__ import annotations

import numpy as np
from numba import njit

from archive_restore.matching.seams import Seams


@njit(cache=True)
def _mean_rival_scores(scores: np.ndarray, lengths: np.ndarray, nodes: np.ndarray, node_count: int) -> np.ndarray:
    seam_of = np.repeat(np.arange(len(scores)), lengths)
    best = np.zeros(node_count)
    second = np.zeros(node_count)
    for k, side in np.ndindex(nodes.shape):
        node = nodes[k, side]
        score = scores[seam_of[k]]
        if score != best[node]:  # a seam that touches a node twice is not its own rival
            second[node] = max(second[node], min(best[node], score))
            best[node] = max(best[node], score)

    rivals = np.zeros((len(scores), 2))
    for k, side in np.ndindex(nodes.shape):
        node = nodes[k, side]
        seam = seam_of[k]
        rival = second[node] if scores[seam] == best[node] else best[node]
        rivals[seam, side] += rival / lengths[seam]
    return rivals


def rival_scores(seams: Seams, scores: np.ndarray, node_count: int) -> np.ndarray:
    """(seams, 2): along each side of a seam, the mean of the best other seam's score at each node, or 0."""
    return _mean_rival_scores(scores.astype(float), seams.lengths, seams.nodes, node_count)
