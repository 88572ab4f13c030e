"""An inverted-file index, cut into shards by list, so that a query visits only the shards that it probes.

FAISS trains the coarse quantizer. Its own search takes one query at a time; here thousands probe each list, which
makes a matrix product of it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from archive_restore.models.descriptors import QUANTUM
from archive_restore.retrieval.votes import Hits

SHORTEST_LIST = 330  # stretches, on average; so a small index is searched almost exactly
LISTS_PER_ROOT = 1.5  # a large index has this many lists, times the root of its stretches
SAMPLES_PER_LIST = 48  # for k-means
KMEANS_ITERATIONS = 6
BYTES_PER_STRETCH = 40  # besides its code: ids, sector and list, as stored and while it is searched
QUERIES_PER_BLOCK = 256  # with the next: a matrix product that fits the cache
VECTORS_PER_BLOCK = 256
PRODUCTS_PER_RUN = 64
NO_PROBE = -1


class CoarseQuantizer(NamedTuple):
    centroids: np.ndarray  # (lists, width)
    shards: np.ndarray  # (lists,): the shard that holds each list


def list_count(stretches: int) -> int:
    return max(min(stretches // SHORTEST_LIST, round(LISTS_PER_ROOT * math.sqrt(stretches))), 1)


@njit(cache=True, fastmath=True)
def _keep_best(products: np.ndarray, names: np.ndarray, best: np.ndarray, best_names: np.ndarray) -> None:
    """Sorts into `best` whichever of one query's `products` belong there. Most runs hold none, and cost one pass."""
    for first in range(0, len(products), PRODUCTS_PER_RUN):
        run = products[first : first + PRODUCTS_PER_RUN]
        floor = best[-1]
        better = np.int32(0)
        for k in range(len(run)):
            better = np.int32(better + np.int32(run[k] > floor))
        if not better:
            continue
        for k in range(len(run)):
            if run[k] > floor:
                place = len(best) - 1
                while place and best[place - 1] < run[k]:
                    best[place] = best[place - 1]
                    best_names[place] = best_names[place - 1]
                    place -= 1
                best[place] = run[k]
                best_names[place] = names[first + k]
                floor = best[-1]


@njit(cache=True)
def _compare(vectors: np.ndarray, names: np.ndarray, queries: np.ndarray, rows: np.ndarray, hits: Hits) -> None:
    """Compares `vectors` with the `rows` of `queries`, and keeps the `names` of the best in `hits`."""
    for first_row in range(0, len(rows), QUERIES_PER_BLOCK):
        block_rows = rows[first_row : first_row + QUERIES_PER_BLOCK]
        block = np.empty((len(block_rows), queries.shape[1]), np.float32)
        for k in range(len(block_rows)):
            for j in range(queries.shape[1]):
                block[k, j] = queries[block_rows[k], j]
        for first_vector in range(0, len(vectors), VECTORS_PER_BLOCK):
            products = block @ vectors[first_vector : first_vector + VECTORS_PER_BLOCK].T
            for k in range(len(block_rows)):
                row = block_rows[k]
                _keep_best(products[k], names[first_vector:], hits.similarities[row], hits.fragments[row])


def _no_hits(queries: int, count: int) -> Hits:
    return Hits(np.full((queries, count), -1e30, np.float32), np.full((queries, count), -1, np.int32))


def nearest_lists(centroids: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """(codes, count), or fewer columns if there are fewer lists."""
    hits = _no_hits(len(codes), min(count, len(centroids)))
    lists = np.arange(len(centroids), dtype=np.int32)
    # Numba compiles a function again for read-only or strided arrays, which the copies are not.
    _compare(centroids.copy(), lists, codes.copy(), np.arange(len(codes)), hits)
    return hits.fragments


def _kmeans(vectors: np.ndarray, count: int) -> np.ndarray:
    import faiss

    kmeans = faiss.Kmeans(
        vectors.shape[1], count, niter=KMEANS_ITERATIONS, spherical=True, seed=0, min_points_per_centroid=1
    )
    kmeans.train(vectors)
    return kmeans.centroids


def _like_with_like(centroids: np.ndarray, groups: int) -> np.ndarray:
    """The centroids in an order that keeps like ones together, so that a query's probes fall in few shards."""
    group_of = (centroids @ _kmeans(centroids, min(groups, len(centroids))).T).argmax(1)
    return centroids[np.argsort(group_of, kind="stable")]


def _deal_lists(shares: np.ndarray, shard_count: int) -> np.ndarray:
    """Each list's shard, from its share of the stretches. The shards are about equal, and none is empty."""
    middles = np.cumsum(shares) - shares / 2
    shards = (middles * shard_count).astype(int).clip(max=shard_count - 1)
    return np.unique(shards, return_inverse=True)[1]


def train_quantizer(sample: np.ndarray, stretches: int, shard_bytes: float) -> CoarseQuantizer:
    """Lists from k-means on a sample of the codes, dealt into shards of about `shard_bytes` in memory."""
    lists = min(list_count(stretches), len(sample))
    index_bytes = stretches * (2 * sample.shape[1] + BYTES_PER_STRETCH)
    shard_count = int(index_bytes / shard_bytes) + 1
    centroids = _like_with_like(_kmeans(sample * np.float32(QUANTUM), lists), shard_count)
    shares = np.bincount(nearest_lists(centroids, sample, 1)[:, 0], minlength=lists) / len(sample)
    return CoarseQuantizer(centroids, _deal_lists(shares, shard_count))


def search_shard(
    codes: np.ndarray, lists: np.ndarray, fragments: np.ndarray, queries: np.ndarray, probes: np.ndarray, count: int
) -> Hits:
    """The best `count` hits of each query among one shard's stretches, which have these codes, lists and fragments.

    `probes` has a row for each query: the lists that it looks in, or `NO_PROBE`.
    """
    hits = _no_hits(len(queries), count)
    queries = queries.copy()

    stretches_by_list = np.argsort(lists, kind="stable")
    held_lists, firsts = np.unique(lists[stretches_by_list], return_index=True)
    members_of_lists = np.split(stretches_by_list, firsts[1:])

    flat_probes = probes.ravel()
    made = np.flatnonzero(flat_probes != NO_PROBE)
    probes_by_list = made[np.argsort(flat_probes[made], kind="stable")]
    probed_lists = flat_probes[probes_by_list]
    starts = np.searchsorted(probed_lists, held_lists, "left")
    ends = np.searchsorted(probed_lists, held_lists, "right")

    for members, start, end in zip(members_of_lists, starts, ends, strict=False):  # an empty shard splits into one
        if end > start:
            visitors = probes_by_list[start:end] // probes.shape[1]
            _compare(codes[members].astype(np.float32), fragments[members].astype(np.int32), queries, visitors, hits)
    return Hits(np.maximum(hits.similarities * np.float32(QUANTUM**2), -1), hits.fragments)
