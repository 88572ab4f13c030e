"""Retrieve: route each query to the shards that it probes, scan those, and let the hits vote for the Top-K.

Queries are routed and vote in batches. The batches of a pass share one reading of each shard.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment
from archive_restore.geometry.sectors import SECTORS, is_free
from archive_restore.meters import observe
from archive_restore.results.fragment_reader import FragmentReader, find_ids
from archive_restore.results.run_state import ActiveSet
from archive_restore.retrieval.votes import NO_VISITS, ShardHits, limit_inactive_partners, merge_hits, top_candidates
from archive_restore.runtime.executor import Executor, Future, scatter
from archive_restore.runtime.workers import Workers
from archive_restore.settings import SearchSettings
from archive_restore.stages.index import Index, in_reads, read_quantizer

if TYPE_CHECKING:
    from archive_restore.retrieval.routing import ShardQueries

OUTLINES_PER_SHARD = 1200  # a batch grows with the shards, so that loading one stays a small part of searching it
MAX_OUTLINES_PER_BATCH = 25_000  # this bounds the memory of routing and of voting
MAX_PASSES = 12  # over the index, if every outline searches. With fewer, more queries and hits are under way at once
BYTES_PER_ACTIVE_FRAGMENT = 30_000  # of a task that routes or votes: queries, probes, hits and their sorting
MEMORY_PER_SHARD_BYTE = 6  # of a task that scans: two copies of the stored shard, and a pass's queries and hits


def _route(
    reader: FragmentReader, active_set: ActiveSet, index: Index, fragments: np.ndarray, settings: SearchSettings
) -> list[Any]:
    """A task with a result for each shard, its `ShardQueries`. Before those comes the fragment of each query."""
    from archive_restore.retrieval.routing import route
    from archive_restore.retrieval.stretches import concatenated, pick_queries

    quantizer = read_quantizer(reader.store, index.quantizer)
    queries = concatenated(
        [pick_queries(reader.read("nodes", group), group, active_set.free, settings) for group in in_reads(fragments)]
    )
    return [queries.fragments, *route(quantizer, queries.codes, settings.probes)]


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
    reader: FragmentReader, active_set: ActiveSet, index: Index, shard: int, hit_count: int, *batches: ShardQueries
) -> list[ShardHits]:
    """A task with a result for each batch."""
    from archive_restore.retrieval.routing import probed_lists, search_batches

    lists = probed_lists(batches)
    if not len(lists):
        return [NO_VISITS] * len(batches)
    stretches, fragments = _load_shard(reader, active_set, index, shard, lists)
    observe("shard_stretches", len(stretches))
    return search_batches(stretches["code"], stretches["list"], fragments, batches, hit_count)


def _candidates(
    active_set: ActiveSet, settings: SearchSettings, query_fragments: np.ndarray, *found: ShardHits
) -> np.ndarray:
    hits = merge_hits(len(query_fragments), settings.hits, found)
    candidates = top_candidates(query_fragments, hits, active_set.assembly_of, settings)
    has_a_lead = active_set.leads[candidates["a"]] | active_set.leads[candidates["b"]]
    return limit_inactive_partners(candidates[has_a_lead], active_set.assembly_of, active_set.active)


def _vote(
    reader: FragmentReader,
    active_set: ActiveSet,
    settings: SearchSettings,
    query_fragments: np.ndarray,
    *found: ShardHits,
) -> Segment:
    """A task."""
    return reader.store.write({"candidates": _candidates(active_set, settings, query_fragments, *found)})


def retrieve_here(
    reader: FragmentReader, active_set: ActiveSet, index: Index, fragments: np.ndarray, settings: SearchSettings
) -> np.ndarray:
    """The candidates of a few fragments, by the same three steps in this process."""
    query_fragments, *routed = _route(reader, active_set, index, fragments, settings)
    found = [_scan(reader, active_set, index, shard, settings.hits, queries)[0] for shard, queries in enumerate(routed)]
    return _candidates(active_set, settings, query_fragments, *found)


def _free_outlines(active_set: ActiveSet) -> int:
    """How many whole outlines the active fragments' free sectors come to."""
    return int(np.bitwise_count(active_set.free[active_set.active]).sum()) // SECTORS


def _query_batches(reader: FragmentReader, active_set: ActiveSet, shards: int) -> list[np.ndarray]:
    """The active fragments that have any free outline, in the order in which they are stored."""
    fragments = np.flatnonzero(active_set.active & (active_set.free > 0))
    fragments = fragments[np.lexsort((reader.rows[fragments], reader.batches[fragments]))]
    outlines_per_batch = min(OUTLINES_PER_SHARD * shards, MAX_OUTLINES_PER_BATCH)
    batch_count = _free_outlines(active_set) // outlines_per_batch + 1
    return [batch for batch in np.array_split(fragments, batch_count) if len(batch)]


def _passes(keys: list[str], active_set: ActiveSet) -> list[list[str]]:
    """Runs of these batches. A pass grows with the archive, so the bytes read for each query do not."""
    searching_share = _free_outlines(active_set) / len(active_set.free)
    count = min(max(math.ceil(MAX_PASSES * searching_share), 1), len(keys))
    return [[keys[number] for number in numbers] for numbers in np.array_split(np.arange(len(keys)), count)]


class _Search:
    """Starts the tasks of a round's search. What all of them need is stored once."""

    def __init__(
        self, executor: Executor, reader: FragmentReader, active_set: ActiveSet, index: Index, settings: SearchSettings
    ) -> None:
        self._executor = executor
        self._reader = executor.share(reader)
        self._active_set = executor.share(active_set)
        self._index = executor.share(index)
        self._shards = index.shards
        self._scan_bytes = MEMORY_PER_SHARD_BYTE * sum(part.size for part in index.parts) // index.shards
        self._settings = settings

    def start_pass(self, batches: Sequence[np.ndarray]) -> list[Future]:
        """The future of each batch's stored candidates."""
        memory_bytes = BYTES_PER_ACTIVE_FRAGMENT * min(len(batches[0]), MAX_OUTLINES_PER_BATCH)
        query_fragments, *by_shard = zip(*(self._route(batch, memory_bytes) for batch in batches), strict=True)
        found = [self._scan(shard, queries) for shard, queries in enumerate(by_shard)]
        return [self._vote(ballots, memory_bytes) for ballots in zip(query_fragments, *found, strict=True)]

    def _route(self, batch: np.ndarray, memory_bytes: int) -> list[Future]:
        arguments = (self._reader, self._active_set, self._index, batch, self._settings)
        return scatter(self._executor, 1 + self._shards, _route, *arguments, memory_bytes=memory_bytes)

    def _scan(self, shard: int, batches: Sequence[Future]) -> list[Future]:
        arguments = (self._reader, self._active_set, self._index, shard, self._settings.hits, *batches)
        return scatter(self._executor, len(batches), _scan, *arguments, memory_bytes=self._scan_bytes)

    def _vote(self, ballots: Sequence[Future], memory_bytes: int) -> Future:
        arguments = (self._reader, self._active_set, self._settings, *ballots)
        return self._executor.submit(_vote, *arguments, memory_bytes=memory_bytes)


def retrieve(
    archive: Archive,
    workers: Workers,
    reader: FragmentReader,
    index: Index,
    active_set: ActiveSet,
    settings: SearchSettings,
    round_number: int,
    only: np.ndarray | None = None,
) -> list[str]:
    """Searches from the free outline of the active fragments, or `only` some. Returns the keys of their candidates."""
    searching = active_set if only is None else replace(active_set, active=only)
    basis = digest(
        index.keys,
        reader.ids,
        active_set.assembly_of,
        active_set.free,
        active_set.active,
        active_set.leads,
        asdict(settings),
    )
    batches = {f"candidates/{digest(basis, batch)}": batch for batch in _query_batches(reader, searching, index.shards)}
    missing = [key for key in batches if key not in archive.entries]
    if not missing:
        return list(batches)

    search = _Search(workers.executor, reader, active_set, index, settings)
    passes = iter(_passes(missing, searching))
    started: dict[str, Future] = {}

    def start(key: str) -> Future:
        """A pass starts when the turn of its first batch comes, so that few are under way."""
        if key not in started:
            keys = next(passes)
            started.update(zip(keys, search.start_pass([batches[own] for own in keys]), strict=True))
        return started.pop(key)

    for ready in workers.together(workers.results("search", missing, start, round_number)):
        archive.commit({key: Entry(segment) for key, segment in ready})
    return list(batches)
