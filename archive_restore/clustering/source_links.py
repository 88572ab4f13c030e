"""Which assemblies come from one source though they do not touch. The evidence is colour: a hint, not a join."""

from __future__ import annotations

import numpy as np
import scipy  # it loads a subpackage when that is first used

from archive_restore.clustering.graph_parts import Edges
from archive_restore.retrieval.votes import Hits

NEIGHBOURS = 12
PROBES = 4
LEAST_SIMILARITY = 0.8
CLEAR_RATIO = 0.25  # a link must be this much nearer than the last neighbour, or look-alikes abound
DISTANCE_ORIGIN = 1.01  # a distance is this less the similarity, so that like styles have a finite weight


def pooled_styles(styles: np.ndarray, assembly_of: np.ndarray) -> np.ndarray:
    """Each assembly's style, from its fragments'. The sums are exact, so the fragments' order does not matter."""
    from archive_restore.clustering.styles import as_codes  # it imports Numba

    membership = scipy.sparse.coo_array((np.ones(len(styles)), (assembly_of, np.arange(len(styles)))))
    return as_codes(membership @ styles)


def reach_of(nearest: Hits) -> np.ndarray:
    """The distance from each assembly to the last of its neighbours."""
    return DISTANCE_ORIGIN - nearest.similarities[:, -1]


def _fits_into(guest: np.ndarray, host: np.ndarray, areas_px: np.ndarray, rooms_px: np.ndarray) -> np.ndarray:
    """Whether `guest` is no framed sheet itself, and `host` has room for it."""
    return np.isinf(rooms_px[guest]) & (areas_px[guest] <= rooms_px[host])


def source_links(first: int, nearest: Hits, reaches: np.ndarray, areas_px: np.ndarray, rooms_px: np.ndarray) -> Edges:
    """Weighted links from a run of assemblies, numbered from `first`, to their `nearest`. The rest is by assembly.

    An assembly that has all four sides of its sheet has only so much room left; for the others it is infinite.
    """
    similarities, b = nearest
    a = np.broadcast_to(first + np.arange(len(b))[:, None], b.shape)
    distances = DISTANCE_ORIGIN - similarities

    is_other = (b >= 0) & (a != b)
    is_alike = similarities > LEAST_SIMILARITY
    stands_clear = distances < CLEAR_RATIO * np.minimum(reaches[a], reaches[b])
    fits = _fits_into(a, b, areas_px, rooms_px) | _fits_into(b, a, areas_px, rooms_px)
    linked = is_other & is_alike & stands_clear & fits

    weights = (1 / distances[linked] ** 2).astype(np.int64)
    return Edges(a[linked], b[linked], weights)
