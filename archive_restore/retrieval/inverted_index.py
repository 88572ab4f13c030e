"""An inverted-file index, cut into shards by list, so that a query visits only the shards that it probes.

FAISS finds the lists. Its own search takes one query at a time; here thousands probe each list, which makes a matrix
product of it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from archive_restore.models.descriptors import QUANTUM
from archive_restore.retrieval.votes import Hits

SHORTEST_LIST = 330  # stretches, on average; so a small index is searched almost exactly
SAMPLES_PER_LIST = 48
BYTES_PER_STRETCH = 40  # besides its code: ids, sector and list, as stored and while it is searched
BLOCK = (256, 256)  # queries, and vectors
RUN = 64


class Router(NamedTuple):
    centroids: np.ndarray  # (lists, width)
    shards: np.ndarray  # (lists,): the shard that holds each list


def list_count(stretches: int) -> int:
    return max(min(stretches // SHORTEST_LIST, round(1.5 * math.sqrt(stretches))), 1)


@njit(cache=True, fastmath=True)
def _keep_best(products: np.ndarray, names: np.ndarray, best: np.ndarray, found: np.ndarray) -> None:
    """Sorts into `best` whichever of one query's `products` belong there. Most runs hold none, and cost one pass."""
    for first in range(0, len(products), RUN):
        run, floor, better = products[first : first + RUN], best[-1], np.int32(0)
        for k in range(len(run)):
            better = np.int32(better + np.int32(run[k] > floor))
        for k in range(len(run) if better else 0):
            if run[k] > floor:
                place = len(best) - 1
                while place and best[place - 1] < run[k]:
                    best[place], found[place], place = best[place - 1], found[place - 1], place - 1
                best[place], found[place] = run[k], names[first + k]
                floor = best[-1]


@njit(cache=True)
def _compare(vectors: np.ndarray, names: np.ndarray, queries: np.ndarray, rows: np.ndarray, hits: Hits) -> None:
    """Compares one list with the `rows` of `queries`, in matrix products that fit the cache."""
    for first in range(0, len(rows), BLOCK[0]):
        asking = rows[first : first + BLOCK[0]]
        block = np.empty((len(asking), queries.shape[1]), np.float32)
        for k in range(len(asking)):
            for j in range(queries.shape[1]):
                block[k, j] = queries[asking[k], j]
        for start in range(0, len(vectors), BLOCK[1]):
            products = block @ vectors[start : start + BLOCK[1]].T
            for k in range(len(asking)):
                _keep_best(products[k], names[start:], hits.similarities[asking[k]], hits.fragments[asking[k]])


def _no_hits(queries: int, count: int) -> Hits:
    return Hits(np.full((queries, count), -1e30, np.float32), np.full((queries, count), -1, np.int32))


def nearest_lists(centroids: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """(codes, count), or fewer columns if there are fewer lists."""
    hits, names = _no_hits(len(codes), min(count, len(centroids))), np.arange(len(centroids), dtype=np.int32)
    _compare(centroids.copy(), names, codes.copy(), np.arange(len(codes)), hits)
    return hits.fragments


def _centroids(vectors: np.ndarray, count: int) -> np.ndarray:
    import faiss

    kmeans = faiss.Kmeans(vectors.shape[1], count, niter=6, spherical=True, seed=0, min_points_per_centroid=1)
    kmeans.train(vectors)
    return kmeans.centroids


def train_router(sample: np.ndarray, stretches: int, shard_bytes: float) -> Router:
    """Lists from k-means on a sample of codes, dealt into shards of about `shard_bytes` in memory.

    Like lists go together, so that a query's probes fall in few shards.
    """
    centroids = _centroids(sample * np.float32(QUANTUM), lists := min(list_count(stretches), len(sample)))
    count = int(stretches * (2 * sample.shape[1] + BYTES_PER_STRETCH) / shard_bytes) + 1
    centroids = centroids[np.argsort((centroids @ _centroids(centroids, min(count, lists)).T).argmax(1), kind="stable")]
    shares = np.bincount(nearest_lists(centroids, sample, 1)[:, 0], minlength=lists) / len(sample)
    shards = ((np.cumsum(shares) - shares / 2) * count).astype(int).clip(max=count - 1)
    return Router(centroids, np.unique(shards, return_inverse=True)[1])


def search_shard(
    codes: np.ndarray, lists: np.ndarray, fragments: np.ndarray, queries: np.ndarray, probes: np.ndarray, count: int
) -> Hits:
    """The best `count` hits of each query among one shard's stretches, within the lists that it probes (-1: none)."""
    hits, queries, asked = _no_hits(len(queries), count), queries.copy(), np.flatnonzero(probes >= 0)
    held, asked = np.argsort(lists, kind="stable"), asked[np.argsort(probes.ravel()[asked], kind="stable")]
    numbers, firsts = np.unique(lists[held], return_index=True)
    starts, ends = (np.searchsorted(probes.ravel()[asked], numbers, side) for side in ("left", "right"))
    for members, start, end in zip(np.split(held, firsts[1:]), starts, ends, strict=False):
        if end > start:
            vectors, names = codes[members].astype(np.float32), fragments[members].astype(np.int32)
            _compare(vectors, names, queries, asked[start:end] // probes.shape[1], hits)
    return Hits(np.maximum(hits.similarities * np.float32(QUANTUM**2), -1), hits.fragments)
