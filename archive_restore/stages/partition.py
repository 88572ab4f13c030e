"""Partition: share the assemblies out into bounded units of work, each with the candidates that lie inside it.

A sheet is what must stay in one partition: an assembly, and its other side.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from archive_restore.archive.segments import Segment, Segments
from archive_restore.clustering.graph_parts import Edges, deal_edges, relabelled
from archive_restore.clustering.labelling import component_labels, members_of
from archive_restore.clustering.propagation import bounded_communities
from archive_restore.materials.planning import PartitionBounds
from archive_restore.retrieval.votes import CANDIDATE, STRONG_VOTES
from archive_restore.runtime.executor import Executor, Future
from archive_restore.stages.partitioned_graph import PartitionedGraph, count_parts

IDLE = -1  # the partition of whatever has no work in a round
PACKING_DIVISOR = 2  # small groups share a partition up to its bound over this
FRAGMENTS_PER_PILE = 100_000  # candidates are dealt into piles, each for the partitions of about so many fragments


class DealtCandidates(NamedTuple):
    """Those of one batch's candidates that lie inside the partitions of one pile, in order of partition."""

    candidates: np.ndarray
    partitions: np.ndarray

    def inside(self, partition: int) -> np.ndarray:
        start, end = np.searchsorted(self.partitions, [partition, partition + 1])
        return self.candidates[start:end]


@dataclass(frozen=True)
class Partitioning:
    members: list[np.ndarray]  # the fragments of each partition
    piles: Sequence[Sequence[Future]] = ((),)  # each has the `DealtCandidates` of every batch
    # The fragments that have a strong candidate in another partition.
    unmet: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    def pile_of(self, partition: int) -> Sequence[Future]:
        return self.piles[partition % len(self.piles)]


def pack(weights: np.ndarray, bound: int) -> np.ndarray:
    """Gives each group a partition, heaviest first. Light ones share one, since a task has a fixed cost."""
    partition_of = np.full(len(weights), IDLE)
    partition = 0
    load = 0
    for group in np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]:
        if load and load + weights[group] > bound // PACKING_DIVISOR:
            partition += 1
            load = 0
        partition_of[group] = partition
        load += weights[group]
    return partition_of


def _members(partition_of: np.ndarray) -> list[np.ndarray]:
    busy = np.flatnonzero(partition_of != IDLE)
    return [busy[members] for members in members_of(partition_of[busy])]


def partition_pairs(sheets: np.ndarray, a: np.ndarray, b: np.ndarray, bound: int) -> Partitioning:
    """Partitions that hold these pairs of fragments, with their sheets, and nothing else. No pair is parted."""
    groups = component_labels(len(sheets), sheets[a], sheets[b])[sheets]
    has_a_pair = np.isin(groups, groups[a])
    weights = np.bincount(groups, has_a_pair).astype(int)
    return Partitioning(_members(pack(weights, bound)[groups]))


def _edges(store: Segments, segment: Segment, sheet_of: np.ndarray, part_count: int) -> list[Any]:
    """A task. The sheets that have any of one batch's candidates; then the votes between them, for each part."""
    (candidates,) = store.read([segment], "candidates")
    votes = relabelled(Edges(candidates["a"], candidates["b"], candidates["votes"]), sheet_of)
    voted_on = np.union1d(sheet_of[candidates["a"]], sheet_of[candidates["b"]])
    return [voted_on, *deal_edges(votes, part_count)]


def _deal(store: Segments, segment: Segment, partition_of: np.ndarray, pile_count: int) -> list[Any]:
    """A task. The fragments whose strong candidates were parted from them; then `DealtCandidates` for each pile."""
    (candidates,) = store.read([segment], "candidates")
    is_inside = partition_of[candidates["a"]] == partition_of[candidates["b"]]
    unmet = np.unique(candidates["a"][~is_inside & (candidates["votes"] >= STRONG_VOTES)])
    inside = candidates[is_inside]
    inside = inside[np.argsort(partition_of[inside["a"]], kind="stable")]
    partitions = partition_of[inside["a"]]
    piles = partitions % pile_count
    return [unmet, *(DealtCandidates(inside[piles == pile], partitions[piles == pile]) for pile in range(pile_count))]


def _choose_partitions(
    store: Segments, executor: Executor, batches: Sequence[Segment], sheets: np.ndarray, bounds: PartitionBounds
) -> np.ndarray:
    """Each fragment's partition, by label propagation over the votes between sheets."""
    _, sheet_of, sizes = np.unique(sheets, return_inverse=True, return_counts=True)
    weights = np.minimum(sizes, max(bounds.assembly_weight, 1))
    most_edges = sum(batch.size for batch in batches) // CANDIDATE.itemsize
    part_count = count_parts(most_edges)
    shared = executor.share(sheet_of)
    tasks = [executor.submit(_edges, store, batch, shared, part_count, returns=1 + part_count) for batch in batches]
    graph = PartitionedGraph(executor, [pieces for _, *pieces in tasks], len(weights), most_edges)
    communities = bounded_communities(graph, weights, bounds.partition_weight)

    has_candidates = np.zeros(len(weights), bool)
    for voted_on, *_ in tasks:
        has_candidates[executor.result(voted_on)] = True
    loads = np.bincount(communities, np.where(has_candidates, weights, 0)).astype(int)
    partition_of_sheet = np.where(has_candidates, pack(loads, bounds.partition_weight)[communities], IDLE)
    return partition_of_sheet[sheet_of]


def partition_candidates(
    store: Segments, executor: Executor, batches: Sequence[Segment], sheets: np.ndarray, bounds: PartitionBounds
) -> Partitioning:
    """Partitions that keep as many as they can of the votes in these `batches` of candidates."""
    partition_of = _choose_partitions(store, executor, batches, sheets, bounds)
    shared = executor.share(partition_of)
    pile_count = int(np.count_nonzero(partition_of != IDLE)) // FRAGMENTS_PER_PILE + 1
    tasks = [executor.submit(_deal, store, batch, shared, pile_count, returns=1 + pile_count) for batch in batches]
    unmet, *piles = zip(*tasks, strict=True)
    return Partitioning(_members(partition_of), piles, np.concatenate([executor.result(future) for future in unmet]))
