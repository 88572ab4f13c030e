"""Search: route each query to the shards that it probes, and let the hits vote for each fragment's Top-K."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment
from archive_restore.geometry.sectors import SECTORS, is_free
from archive_restore.meters import observe
from archive_restore.results.inventory import FragmentReader, find_ids
from archive_restore.results.run_state import ActiveSet
from archive_restore.runtime.workers import Workers
from archive_restore.settings import SearchSettings
from archive_restore.stages.index import Index

if TYPE_CHECKING:
    from archive_restore.retrieval.votes import Hits

ASKERS_PER_SHARD = 1200  # a batch grows with the shards, so that loading one stays a small part of searching it
MAX_ASKERS = 25_000  # or the queries and hits under way outgrow the object store


def _route(
    reader: FragmentReader, front: ActiveSet, index: Index, askers: np.ndarray, settings: SearchSettings
) -> list[Any]:
    """The asker of each query, then for each shard: the queries that probe it, their codes and their lists."""
    from archive_restore.retrieval.inverted_index import nearest_lists
    from archive_restore.retrieval.stretches import pick_queries

    (centroids,), (shards,) = (reader.store.read([index.router], name) for name in ("centroids", "shards"))
    parts = np.array_split(askers, len(askers) // 1024 + 1)
    queries = [pick_queries(reader.read("nodes", part), part, front.free, settings) for part in parts]
    codes, fragments, _ = (np.concatenate(column) for column in zip(*queries, strict=True))
    probes, routed = nearest_lists(centroids, codes, settings.probes), []
    for shard in range(index.shards):
        inside = shards[probes] == shard
        rows = np.flatnonzero(inside.any(1))
        routed.append((rows, codes[rows], np.where(inside[rows], probes[rows], -1)))
    return [fragments, *routed]


def _scan(
    reader: FragmentReader, front: ActiveSet, index: Index, shard: int, routed: tuple[np.ndarray, ...], hits: int
) -> tuple[np.ndarray, Hits] | None:
    from archive_restore.retrieval.inverted_index import search_shard

    rows, codes, probes = routed
    if not len(rows):
        return None
    kept, numbers, probed = [], [], np.flatnonzero(np.bincount(probes[probes >= 0]))
    for part in reader.store.read_rows([(part, shard) for part in index.parts], "stretches"):
        asked = np.flatnonzero(np.isin(part["list"], probed, kind="table"))
        places, live = find_ids(reader.ids, part["fragment"][asked])
        live &= is_free(front.free[places], part["sector"][asked])
        kept.append(part.take(asked[live]))
        numbers.append(places[live])
    stretches = np.concatenate(kept)
    observe("shard_stretches", len(stretches))
    return rows, search_shard(stretches["code"], stretches["list"], np.concatenate(numbers), codes, probes, hits)


def _tally(
    front: ActiveSet, settings: SearchSettings, askers: np.ndarray, *found: tuple[np.ndarray, Hits] | None
) -> np.ndarray:
    from archive_restore.retrieval.votes import few_sleepers, merge_hits, top_candidates

    hits = merge_hits(len(askers), settings.hits, [part for part in found if part])
    candidates = top_candidates(askers, hits, front.assembly_of, settings)
    candidates = candidates[front.leads[candidates["a"]] | front.leads[candidates["b"]]]
    return few_sleepers(candidates, front.assembly_of, front.active)


def _vote(reader: FragmentReader, *tally: Any) -> Segment:
    return reader.store.write({"candidates": _tally(*tally)})


def search_here(
    reader: FragmentReader, front: ActiveSet, index: Index, askers: np.ndarray, settings: SearchSettings
) -> np.ndarray:
    """The candidates of a few fragments, by the same three steps in this process."""
    who, *routed = _route(reader, front, index, askers, settings)
    return _tally(
        front, settings, who, *(_scan(reader, front, index, *part, settings.hits) for part in enumerate(routed))
    )


def search(
    archive: Archive,
    workers: Workers,
    reader: FragmentReader,
    index: Index,
    front: ActiveSet,
    settings: SearchSettings,
    number: int,
) -> list[str]:
    """Searches from the free outline of the active fragments, and returns the keys of their candidates."""
    askers = np.flatnonzero(front.active & (front.free > 0))
    size = min(ASKERS_PER_SHARD * index.shards, MAX_ASKERS)
    askers = askers[np.lexsort((reader.rows[askers], reader.batches[askers]))]  # in the order they are stored
    basis = digest(index.keys, reader.ids, front.assembly_of, front.free, front.active, front.leads, asdict(settings))
    outlines = int(np.bitwise_count(front.free[askers]).sum()) // SECTORS  # only what is free asks
    parts = np.array_split(askers, outlines // size + 1)
    batches = {f"candidates/{digest(basis, part)}": part for part in parts if len(part)}
    if missing := [key for key in batches if key not in archive.entries]:
        executor = workers.executor
        shared = executor.share(reader), executor.share(front)

        def start(key: str) -> object:
            who, *routed = executor.submit(_route, *shared, index, batches[key], settings, returns=1 + index.shards)
            found = [
                executor.submit(_scan, *shared, index, shard, part, settings.hits) for shard, part in enumerate(routed)
            ]
            return executor.submit(_vote, *shared, settings, who, *found)

        for key, segment in workers.results("search", missing, start, number):
            archive.commit({key: Entry(segment)})
    return list(batches)
