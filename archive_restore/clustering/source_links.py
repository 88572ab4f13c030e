"""Which assemblies come from one source though they do not touch. The evidence is colour: a hint, not a join."""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array, csr_array

from archive_restore.clustering.styles import as_codes
from archive_restore.retrieval.inverted_index import nearest_lists, search_shard, train_quantizer
from archive_restore.retrieval.votes import Hits

NEIGHBOURS = 12
PROBES = 4
LEAST_SIMILARITY = 0.8
CLEAR_RATIO = 0.25  # a link must be this much nearer than the last neighbour, or look-alikes abound
DISTANCE_ORIGIN = 1.01  # a distance is this less the similarity, so that like styles have a finite weight


def _pooled(styles: np.ndarray, assembly_of: np.ndarray) -> np.ndarray:
    """Each assembly's style, from its fragments'."""
    membership = coo_array((np.ones(len(styles), np.float32), (assembly_of, np.arange(len(styles)))))
    return as_codes(membership @ styles)


def _nearest(styles: np.ndarray) -> Hits:
    """Each style's neighbours, and itself."""
    centroids = train_quantizer(styles, len(styles), shard_bytes=np.inf).centroids
    lists = nearest_lists(centroids, styles, 1)[:, 0]
    probes = nearest_lists(centroids, styles, PROBES)
    return search_shard(styles, lists, np.arange(len(styles)), styles, probes, NEIGHBOURS + 1)


def _fits_into(guest: np.ndarray, host: np.ndarray, areas_px: np.ndarray, rooms_px: np.ndarray) -> np.ndarray:
    """Whether `guest` is no framed sheet itself, and `host` has room for it."""
    return np.isinf(rooms_px[guest]) & (areas_px[guest] <= rooms_px[host])


def source_links(styles: np.ndarray, assembly_of: np.ndarray, areas_px: np.ndarray, rooms_px: np.ndarray) -> csr_array:
    """Weighted links between assemblies. `styles` and `assembly_of` are by fragment; the rest is by assembly.

    An assembly that has all four sides of its sheet has only so much room left; for the others it is infinite.
    """
    count = len(areas_px)
    similarities, b = _nearest(_pooled(styles, assembly_of))
    a = np.broadcast_to(np.arange(count)[:, None], b.shape)
    distances = DISTANCE_ORIGIN - similarities
    to_last_neighbour = distances[:, -1]

    is_other = (b >= 0) & (a != b)
    is_alike = similarities > LEAST_SIMILARITY
    stands_clear = distances < CLEAR_RATIO * np.minimum(to_last_neighbour[a], to_last_neighbour[b])
    fits = _fits_into(a, b, areas_px, rooms_px) | _fits_into(b, a, areas_px, rooms_px)
    linked = is_other & is_alike & stands_clear & fits

    weights = (1 / distances[linked] ** 2).astype(np.int64)
    return coo_array((weights, (a[linked], b[linked])), (count, count)).tocsr()
