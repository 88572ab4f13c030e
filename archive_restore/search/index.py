"""An inverted-file index on FAISS, cut into shards by list, so that a query visits only the shards that it probes."""

from __future__ import annotations

import math
from typing import NamedTuple

import faiss
import numpy as np

from archive_restore.models.descriptors import QUANTUM
from archive_restore.search.votes import Hits

SHORTEST_LIST = 330  # stretches, on average; so a small index is searched almost exactly
SAMPLES_PER_LIST = 48
BYTES_PER_STRETCH = 40  # besides its code: ids, sector and list, as stored and as FAISS holds them


class Router(NamedTuple):
    centroids: np.ndarray  # (lists, width)
    shards: np.ndarray  # (lists,): the shard that holds each list


def list_count(stretches: int) -> int:
    return max(min(stretches // SHORTEST_LIST, round(1.5 * math.sqrt(stretches))), 1)


def nearest_lists(centroids: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """(codes, count), or fewer columns if there are fewer lists."""
    if not len(codes):
        return np.empty((0, 1), np.int32)
    _, lists = faiss.knn(codes.astype(np.float32), centroids, min(count, len(centroids)), faiss.METRIC_INNER_PRODUCT)
    return lists.astype(np.int32)


def train_router(sample: np.ndarray, stretches: int, shard_bytes: float) -> Router:
    """Lists from k-means on a sample of codes, dealt into shards of about `shard_bytes` in memory."""
    lists = min(list_count(stretches), len(sample))
    kmeans = faiss.Kmeans(sample.shape[1], lists, niter=6, spherical=True, seed=0, min_points_per_centroid=1)
    kmeans.train(sample * np.float32(QUANTUM))
    shares = np.bincount(nearest_lists(kmeans.centroids, sample, 1)[:, 0], minlength=lists) / len(sample)
    count = int(stretches * (2 * sample.shape[1] + BYTES_PER_STRETCH) / shard_bytes) + 1
    shards = ((np.cumsum(shares) - shares / 2) * count).astype(int).clip(max=count - 1)
    return Router(kmeans.centroids, np.unique(shards, return_inverse=True)[1])


def search_shard(
    codes: np.ndarray, lists: np.ndarray, fragments: np.ndarray, queries: np.ndarray, probes: np.ndarray, count: int
) -> Hits:
    """The best `count` hits of each query among one shard's stretches, within the lists that it probes (-1: none)."""
    width, total = queries.shape[1], int(max(lists.max(initial=0), probes.max(initial=0))) + 1
    coarse = faiss.IndexFlatIP(width)
    index = faiss.IndexIVFScalarQuantizer(
        coarse, width, total, faiss.ScalarQuantizer.QT_8bit_direct_signed, faiss.METRIC_INNER_PRODUCT, False
    )
    index.is_trained, index.nprobe = True, probes.shape[1]
    order = np.argsort(lists, kind="stable")
    stored, ids = codes[order].view(np.uint8) ^ 128, fragments[order].astype(np.int64)
    for number, first, size in zip(*np.unique(lists[order], return_index=True, return_counts=True), strict=True):
        index.invlists.add_entries(int(number), int(size), faiss.swig_ptr(ids[first:]), faiss.swig_ptr(stored[first:]))
    order = np.argsort(probes.max(1), kind="stable")  # queries for the same list in a row find it in the cache
    hits = Hits(np.empty((len(queries), count), np.float32), np.empty((len(queries), count), np.int32))
    products, hits.fragments[order] = index.search_preassigned(
        queries[order].astype(np.float32), count, probes[order].astype(np.int64), np.zeros(probes.shape, np.float32)
    )
    hits.similarities[order] = np.maximum(products * QUANTUM**2, -1)
    return hits
