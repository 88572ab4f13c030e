"""Which assemblies come from one source though they do not touch. The evidence is colour: a hint, not a join."""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array, csr_array

from archive_restore.models.descriptors import QUANTUM, outline_of

STYLE_WIDTH = 64
NEIGHBOURS = 12
LEAST_LIKENESS = 0.8
CLEAR_RATIO = 0.25  # a link must be this much nearer than the last neighbour, or look-alikes abound
# Random waves over log brightness and two log colour ratios: their mean over a fragment is a soft colour histogram.
_WAVES = np.random.RandomState(0).normal(size=(3, STYLE_WIDTH // 2)) * np.array([[3], [20], [20]])
_WAVES = (np.array([[1 / 3, 1, 0], [1 / 3, -1, 1], [1 / 3, 0, -1]]) @ _WAVES).astype(np.float32)


def _as_codes(vectors: np.ndarray) -> np.ndarray:
    lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return np.clip(np.rint(vectors / lengths / QUANTUM), -127, 127).astype(np.int8)


def style_of(nodes: np.ndarray) -> np.ndarray:
    """(STYLE_WIDTH,) int8: one fragment's pooled vector."""
    phases = np.log(outline_of(nodes)[1][::2, 3:] + np.float32(20)) @ _WAVES
    return _as_codes(np.r_[np.cos(phases).sum(0), np.sin(phases).sum(0)])


def source_links(styles: np.ndarray, assemblies: np.ndarray, areas_px: np.ndarray, rooms_px: np.ndarray) -> csr_array:
    """Weighted links between assemblies. `styles` and `assemblies` are by fragment; the rest is by assembly.

    An assembly that has all four sides of its sheet has only so much room left; for the others it is infinite.
    """
    from archive_restore.retrieval.inverted_index import nearest_lists, search_shard, train_router

    count = len(areas_px)
    pooled = _as_codes(coo_array((np.ones(len(styles), np.float32), (assemblies, np.arange(len(styles))))) @ styles)
    centroids = train_router(pooled, count, np.inf).centroids
    lists, probes = nearest_lists(centroids, pooled, 1)[:, 0], nearest_lists(centroids, pooled, 4)
    likeness, b = search_shard(pooled, lists, np.arange(count), pooled, probes, NEIGHBOURS + 1)
    a, distance = np.broadcast_to(np.arange(count)[:, None], b.shape), 1.01 - likeness
    clearance = CLEAR_RATIO * np.minimum(distance[a, -1], distance[b, -1]) - distance
    fits = np.isinf(rooms_px[a]) & (areas_px[a] <= rooms_px[b]) | np.isinf(rooms_px[b]) & (areas_px[b] <= rooms_px[a])
    linked = (b >= 0) & (a != b) & (likeness > LEAST_LIKENESS) & (clearance > 0) & fits
    return coo_array(((1 / distance[linked] ** 2).astype(np.int64), (a[linked], b[linked])), (count, count)).tocsr()
