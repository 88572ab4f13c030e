"""Links the assemblies that look alike, by a sharded search among their styles. No task holds all of those.

Assemblies are taken in groups, each a run of their numbers. A group's styles are both indexed and queries.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from archive_restore.clustering.graph_parts import Edges, deal_edges
from archive_restore.clustering.source_links import NEIGHBOURS, PROBES, pooled_styles, reach_of, source_links
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.retrieval.votes import Hits, ShardHits, merge_hits
from archive_restore.runtime.executor import Executor, Future, scatter
from archive_restore.stages.partitioned_graph import PartitionedGraph, count_parts

if TYPE_CHECKING:
    from archive_restore.retrieval.inverted_index import CoarseQuantizer
    from archive_restore.retrieval.routing import ShardQueries

FRAGMENTS_PER_TASK = 200_000
SAMPLED_ASSEMBLIES = 250_000  # enough to train the lists of ten million
SHARD_BYTES = 2**25
TASK_BYTES = 2**28  # what any of these tasks takes, at most, within the bounds above
HITS = NEIGHBOURS + 1  # an assembly finds itself too


class _FragmentStyles(NamedTuple):
    """Of some fragments of one group."""

    styles: np.ndarray
    assembly_of: np.ndarray  # counted from the group's first


def _read_styles(
    readers: Sequence[FragmentReader], assembly_of: np.ndarray, starts: np.ndarray
) -> list[_FragmentStyles]:
    """A task with a result for each group. A style is summed over the pyramid levels, each of which has a reader."""
    styles = np.stack([reader.column("styles") for reader in readers]).sum(0, dtype=np.int16)
    group_of = np.searchsorted(starts, assembly_of, "right") - 1
    return [
        _FragmentStyles(styles[group_of == group], assembly_of[group_of == group] - start)
        for group, start in enumerate(starts)
    ]


def _pool(*pieces: _FragmentStyles) -> np.ndarray:
    """A task. The styles of one group's assemblies."""
    styles = np.concatenate([piece.styles for piece in pieces])
    return pooled_styles(styles, np.concatenate([piece.assembly_of for piece in pieces]))


def _train_lists(assembly_count: int, shard_bytes: int, *sampled: np.ndarray) -> tuple[CoarseQuantizer, int]:
    """A task. Returns the quantizer and its count of shards."""
    from archive_restore.retrieval.inverted_index import train_quantizer

    quantizer = train_quantizer(np.concatenate(sampled), assembly_count, shard_bytes)
    return quantizer, int(quantizer.shards.max()) + 1


def _route_styles(quantizer: CoarseQuantizer, styles: np.ndarray) -> list[ShardQueries]:
    """A task with a result for each shard."""
    from archive_restore.retrieval.routing import route

    return route(quantizer, styles, PROBES)


def _scan_styles(starts: np.ndarray, *groups: ShardQueries) -> list[ShardHits]:
    """A task with a result for each group. The shard holds those of its visitors whose nearest list lies in it."""
    from archive_restore.retrieval.inverted_index import NO_PROBE
    from archive_restore.retrieval.routing import search_batches

    styles = np.concatenate([group.codes for group in groups])
    lists = np.concatenate([group.probes[:, 0] for group in groups])
    assemblies = np.concatenate([start + group.numbers for start, group in zip(starts, groups, strict=True)])
    held = lists != NO_PROBE
    return search_batches(styles[held], lists[held], assemblies[held], groups, HITS)


def _nearest(count: int, *found: ShardHits) -> tuple[Hits, np.ndarray]:
    """A task. One group's neighbours, and its reaches."""
    nearest = merge_hits(count, HITS, found)
    return nearest, reach_of(nearest)


def _links(
    first: int, nearest: Hits, areas_px: np.ndarray, rooms_px: np.ndarray, part_count: int, *reaches: np.ndarray
) -> list[Edges]:
    """A task with a result for each part of the graph."""
    return deal_edges(source_links(first, nearest, np.concatenate(reaches), areas_px, rooms_px), part_count)


def _group_starts(assembly_of: np.ndarray) -> np.ndarray:
    """The first assembly of each group."""
    group_of = np.cumsum(np.bincount(assembly_of)) // FRAGMENTS_PER_TASK
    return np.unique(group_of, return_index=True)[1]


def _styles_by_group(
    executor: Executor, readers: Sequence[FragmentReader], assembly_of: np.ndarray, starts: np.ndarray
) -> list[Future]:
    """Fragments are read in the order in which they are stored, so that each segment is read once."""
    as_stored = np.argsort(readers[0].batches, kind="stable")
    pieces = []
    for fragments in np.array_split(as_stored, len(as_stored) // FRAGMENTS_PER_TASK + 1):
        arguments = ([reader.part(fragments) for reader in readers], assembly_of[fragments], starts)
        pieces.append(scatter(executor, len(starts), _read_styles, *arguments, memory_bytes=TASK_BYTES))
    return [executor.submit(_pool, *of_group, memory_bytes=TASK_BYTES) for of_group in zip(*pieces, strict=True)]


def _search_groups(executor: Executor, groups: Sequence[Future], starts: np.ndarray, count: int) -> list[list[Future]]:
    """The results of `_nearest` for each group, of `count` assemblies in all."""
    sampled = groups[: int(np.searchsorted(starts, SAMPLED_ASSEMBLIES))]
    quantizer, shards = executor.submit(_train_lists, count, SHARD_BYTES, *sampled, returns=2, memory_bytes=TASK_BYTES)
    shard_count = executor.result(shards)
    routed = [scatter(executor, shard_count, _route_styles, quantizer, styles) for styles in groups]
    found = [
        scatter(executor, len(groups), _scan_styles, starts, *visitors, memory_bytes=TASK_BYTES)
        for visitors in zip(*routed, strict=True)
    ]
    sizes = np.diff(starts, append=count)
    return [
        executor.submit(_nearest, size, *hits, returns=2, memory_bytes=TASK_BYTES)
        for size, *hits in zip(sizes, *found, strict=True)
    ]


def link_assemblies(
    executor: Executor,
    readers: Sequence[FragmentReader],
    assembly_of: np.ndarray,
    areas_px: np.ndarray,
    rooms_px: np.ndarray,
) -> PartitionedGraph:
    """`assembly_of` is by the readers' fragments, and runs from 0 without gaps. The areas and rooms are by assembly."""
    count = len(areas_px)
    starts = _group_starts(assembly_of)
    groups = _styles_by_group(executor, readers, assembly_of, starts)
    nearest, reaches = zip(*_search_groups(executor, groups, starts, count), strict=True)

    most_edges = NEIGHBOURS * count
    part_count = count_parts(most_edges)
    for_all = (executor.share(areas_px), executor.share(rooms_px), part_count, *reaches)
    dealt = [
        scatter(executor, part_count, _links, first, hits, *for_all, memory_bytes=TASK_BYTES)
        for first, hits in zip(starts, nearest, strict=True)
    ]
    return PartitionedGraph(executor, dealt, count, most_edges)
