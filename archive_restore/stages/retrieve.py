"""Retrieve: route each query to the shards that it probes, scan those, and let the hits vote for the Top-K."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment
from archive_restore.geometry.sectors import SECTORS, is_free
from archive_restore.meters import observe
from archive_restore.results.fragment_reader import FragmentReader, find_ids
from archive_restore.results.run_state import ActiveSet
from archive_restore.retrieval.votes import ShardHits, limit_inactive_partners, merge_hits, top_candidates
from archive_restore.runtime.executor import Future
from archive_restore.runtime.workers import Workers
from archive_restore.settings import SearchSettings
from archive_restore.stages.index import Index, in_reads, read_quantizer

OUTLINES_PER_SHARD = 1200  # a batch grows with the shards, so that loading one stays a small part of searching it
MAX_OUTLINES_PER_BATCH = 25_000  # or the queries and hits under way outgrow the object store


class _ShardQueries(NamedTuple):
    """The queries of a batch that probe one shard."""

    numbers: np.ndarray  # within the batch
    codes: np.ndarray
    probes: np.ndarray  # the lists of each that lie in this shard


def _route(
    reader: FragmentReader, active_set: ActiveSet, index: Index, fragments: np.ndarray, settings: SearchSettings
) -> list[Any]:
    """A task with a result for each shard, its `_ShardQueries`. Before those comes the fragment of each query."""
    from archive_restore.retrieval.inverted_index import NO_PROBE, nearest_lists
    from archive_restore.retrieval.stretches import concatenated, pick_queries

    quantizer = read_quantizer(reader.store, index.quantizer)
    queries = concatenated(
        [pick_queries(reader.read("nodes", group), group, active_set.free, settings) for group in in_reads(fragments)]
    )
    probes = nearest_lists(quantizer.centroids, queries.codes, settings.probes)
    probed_shards = quantizer.shards[probes]
    routed = []
    for shard in range(index.shards):
        inside = probed_shards == shard
        numbers = np.flatnonzero(inside.any(1))
        own_probes = np.where(inside[numbers], probes[numbers], NO_PROBE)
        routed.append(_ShardQueries(numbers, queries.codes[numbers], own_probes))
    return [queries.fragments, *routed]


def _load_shard(
    reader: FragmentReader, active_set: ActiveSet, index: Index, shard: int, lists: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The stretches in these `lists` that are free outline of a live fragment, and those fragments' numbers."""
    stretches = []
    fragments = []
    for part in reader.store.read_rows([(part, shard) for part in index.parts], "stretches"):
        rows = np.flatnonzero(np.isin(part["list"], lists, kind="table"))
        numbers, is_live = find_ids(reader.ids, part["fragment"][rows])
        is_open = is_live & is_free(active_set.free[numbers], part["sector"][rows])
        stretches.append(part.take(rows[is_open]))
        fragments.append(numbers[is_open])
    return np.concatenate(stretches), np.concatenate(fragments)


def _scan(
    reader: FragmentReader, active_set: ActiveSet, index: Index, shard: int, queries: _ShardQueries, hit_count: int
) -> ShardHits | None:
    """A task. None if no query probes this shard."""
    from archive_restore.retrieval.inverted_index import NO_PROBE, search_shard

    if not len(queries.numbers):
        return None
    probed_lists = np.flatnonzero(np.bincount(queries.probes[queries.probes != NO_PROBE]))
    stretches, fragments = _load_shard(reader, active_set, index, shard, probed_lists)
    observe("shard_stretches", len(stretches))
    hits = search_shard(stretches["code"], stretches["list"], fragments, queries.codes, queries.probes, hit_count)
    return ShardHits(queries.numbers, hits)


def _candidates(
    active_set: ActiveSet, settings: SearchSettings, query_fragments: np.ndarray, *found: ShardHits | None
) -> np.ndarray:
    hits = merge_hits(len(query_fragments), settings.hits, [shard_hits for shard_hits in found if shard_hits])
    candidates = top_candidates(query_fragments, hits, active_set.assembly_of, settings)
    has_a_lead = active_set.leads[candidates["a"]] | active_set.leads[candidates["b"]]
    return limit_inactive_partners(candidates[has_a_lead], active_set.assembly_of, active_set.active)


def _vote(
    reader: FragmentReader,
    active_set: ActiveSet,
    settings: SearchSettings,
    query_fragments: np.ndarray,
    *found: ShardHits | None,
) -> Segment:
    """A task."""
    return reader.store.write({"candidates": _candidates(active_set, settings, query_fragments, *found)})


def retrieve_here(
    reader: FragmentReader, active_set: ActiveSet, index: Index, fragments: np.ndarray, settings: SearchSettings
) -> np.ndarray:
    """The candidates of a few fragments, by the same three steps in this process."""
    query_fragments, *routed = _route(reader, active_set, index, fragments, settings)
    found = [_scan(reader, active_set, index, shard, queries, settings.hits) for shard, queries in enumerate(routed)]
    return _candidates(active_set, settings, query_fragments, *found)


def _query_batches(reader: FragmentReader, active_set: ActiveSet, shards: int) -> list[np.ndarray]:
    """The active fragments that have any free outline, in the order in which they are stored."""
    fragments = np.flatnonzero(active_set.active & (active_set.free > 0))
    fragments = fragments[np.lexsort((reader.rows[fragments], reader.batches[fragments]))]
    free_outlines = int(np.bitwise_count(active_set.free[fragments]).sum()) // SECTORS
    outlines_per_batch = min(OUTLINES_PER_SHARD * shards, MAX_OUTLINES_PER_BATCH)
    return [batch for batch in np.array_split(fragments, free_outlines // outlines_per_batch + 1) if len(batch)]


def retrieve(
    archive: Archive,
    workers: Workers,
    reader: FragmentReader,
    index: Index,
    active_set: ActiveSet,
    settings: SearchSettings,
    round_number: int,
) -> list[str]:
    """Searches from the free outline of the active fragments, and returns the keys of their candidates."""
    basis = digest(
        index.keys,
        reader.ids,
        active_set.assembly_of,
        active_set.free,
        active_set.active,
        active_set.leads,
        asdict(settings),
    )
    batches = {
        f"candidates/{digest(basis, batch)}": batch for batch in _query_batches(reader, active_set, index.shards)
    }
    missing = [key for key in batches if key not in archive.entries]
    if not missing:
        return list(batches)

    executor = workers.executor
    shared_reader = executor.share(reader)
    shared_set = executor.share(active_set)

    def start(key: str) -> Future:
        query_fragments, *routed = executor.submit(
            _route, shared_reader, shared_set, index, batches[key], settings, returns=1 + index.shards
        )
        found = [
            executor.submit(_scan, shared_reader, shared_set, index, shard, queries, settings.hits)
            for shard, queries in enumerate(routed)
        ]
        return executor.submit(_vote, shared_reader, shared_set, settings, query_fragments, *found)

    for ready in workers.together(workers.results("search", missing, start, round_number)):
        archive.commit({key: Entry(segment) for key, segment in ready})
    return list(batches)
