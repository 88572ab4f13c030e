"""Sends batches of queries to the shards that they probe, and searches a shard for several batches at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archive_restore.retrieval.inverted_index import NO_PROBE, CoarseQuantizer, nearest_lists, search_shard
from archive_restore.retrieval.votes import Hits, ShardHits


class ShardQueries(NamedTuple):
    """The queries of a batch that probe one shard."""

    numbers: np.ndarray  # within the batch
    codes: np.ndarray
    probes: np.ndarray  # each one's nearest lists, the nearest first; `NO_PROBE` for those in other shards


def route(quantizer: CoarseQuantizer, codes: np.ndarray, probe_count: int) -> list[ShardQueries]:
    """One for each shard."""
    probes = nearest_lists(quantizer.centroids, codes, probe_count)
    probed_shards = quantizer.shards[probes]
    routed = []
    for shard in range(quantizer.shards.max() + 1):
        inside = probed_shards == shard
        numbers = np.flatnonzero(inside.any(1))
        own_probes = np.where(inside[numbers], probes[numbers], NO_PROBE)
        routed.append(ShardQueries(numbers, codes[numbers], own_probes))
    return routed


def probed_lists(batches: Sequence[ShardQueries]) -> np.ndarray:
    probes = np.concatenate([batch.probes for batch in batches])
    return np.flatnonzero(np.bincount(probes[probes != NO_PROBE]))


def search_batches(
    codes: np.ndarray, lists: np.ndarray, names: np.ndarray, batches: Sequence[ShardQueries], count: int
) -> list[ShardHits]:
    """Each batch's hits in a shard that holds these `codes`, in these `lists`."""
    queries = np.concatenate([batch.codes for batch in batches])
    probes = np.concatenate([batch.probes for batch in batches])
    hits = search_shard(codes, lists, names, queries, probes, count)
    found = []
    start = 0
    for batch in batches:
        rows = slice(start, start + len(batch.numbers))
        found.append(ShardHits(batch.numbers, Hits(hits.similarities[rows], hits.fragments[rows])))
        start = rows.stop
    return found
