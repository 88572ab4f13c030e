"""Finds the fragments whose signatures are so near that they may show the same piece."""

from __future__ import annotations

import numpy as np

NEAR = 0.2  # two scans of one piece are nearly always within this, and typically within 0.05
VERY_NEAR = 0.06
IN_A_CROWD = 2  # of many very near ones, so many are tried, which links up the copies of a much-copied scan
NEIGHBOURS = 5  # besides the fragment itself
CLEAR_RATIO = 0.6  # among look-alikes, such as strips of one page, a pair must be this much nearer than the last
SLACK = 1.0  # the search may pass over a branch that cannot halve the distance


def near_pairs(signatures: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """(pairs, 2): rows of `signatures`, the lower first, of which at least one is among the `queries`."""
    from scipy.spatial import cKDTree

    tree = cKDTree(signatures, balanced_tree=False)
    nearest_other = tree.query(signatures[queries], [2], eps=SLACK, distance_upper_bound=NEAR * (1 + SLACK / 2))[0]
    queries = queries[nearest_other[:, 0] < NEAR]
    distances, others = tree.query(signatures[queries], NEIGHBOURS + 1, distance_upper_bound=NEAR / CLEAR_RATIO)
    stands_out = distances < np.minimum(CLEAR_RATIO * distances[:, -1:], NEAR)
    very_near = (distances < VERY_NEAR) & (np.arange(NEIGHBOURS + 1) <= IN_A_CROWD)
    chosen = (stands_out | very_near) & (others != queries[:, None])
    pairs = np.stack([np.broadcast_to(queries[:, None], others.shape)[chosen], others[chosen]], axis=1)
    return np.unique(np.sort(pairs, axis=1), axis=0)
