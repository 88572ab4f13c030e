"""Cluster: share the assemblies out into bounded units of work, each with the candidates that lie inside it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from archive_restore.archive.segments import Segment, Segments
from archive_restore.clustering.propagation import bounded_clusters, relabelled
from archive_restore.results.run_state import linked, members_of
from archive_restore.retrieval.votes import STRONG_VOTES
from archive_restore.runtime.workers import Workers
from archive_restore.stages.partitioned_graph import PartedGraph


@dataclass(frozen=True)
class Plan:
    units: list[np.ndarray]  # the fragments of each
    candidates: list[Any] = field(
        default_factory=list
    )  # futures: the candidates inside units, and their unit, sorted by it
    unmet: np.ndarray = field(
        default_factory=lambda: np.empty(0, int)
    )  # fragments with a strong candidate in another unit


def _edges(store: Segments, segment: Segment, nodes: np.ndarray) -> tuple[csr_array, np.ndarray]:
    """The votes between assemblies, and the assemblies that have any."""
    (found,) = store.read([segment], "candidates")
    edges = relabelled(coo_array((found["votes"], (found["a"], found["b"])), (len(nodes), len(nodes))), nodes)
    return edges, np.union1d(nodes[found["a"]], nodes[found["b"]])


def _deal(store: Segments, segment: Segment, units: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    (found,) = store.read([segment], "candidates")
    inside = units[found["a"]] == units[found["b"]]
    dealt = found[inside][np.argsort(units[found["a"][inside]], kind="stable")]
    return (dealt, units[dealt["a"]]), np.unique(found["a"][~inside & (found["votes"] >= STRONG_VOTES)])


def _packed(sizes: np.ndarray, bound: int) -> np.ndarray:
    """Gives each cluster a unit, largest first. Small clusters share one, since a task has a fixed cost."""
    units, unit, load = np.full(len(sizes), -1), 0, 0
    for cluster in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]:
        if load and load + sizes[cluster] > bound // 2:
            unit, load = unit + 1, 0
        units[cluster], load = unit, load + sizes[cluster]
    return units


def plan_links(sheets: np.ndarray, a: np.ndarray, b: np.ndarray, bound: int) -> list[np.ndarray]:
    """Units that hold these pairs of fragments, with their sheets, and nothing else."""
    groups = linked(len(sheets), sheets[a], sheets[b])[sheets]
    units = _packed(np.bincount(groups, np.isin(groups, groups[a])).astype(int), bound)[groups]
    return members_of(units)[int(units.min() < 0) :]


def plan_round(
    store: Segments, workers: Workers, candidates: Sequence[Segment], sheets: np.ndarray, bound: int, heaviest: int
) -> Plan:
    """`sheets` labels the fragments that must stay together: an assembly, and its other side.

    Each weighs as many as its fragments, up to `heaviest`, and a cluster weighs at most `bound`.
    """
    executor = workers.executor
    _, nodes, sizes = np.unique(sheets, return_inverse=True, return_counts=True)
    shared = executor.share(nodes)
    pieces, involved = zip(
        *(executor.submit(_edges, store, segment, shared, returns=2) for segment in candidates), strict=True
    )
    sizes = np.minimum(sizes, max(heaviest, 1))
    clusters = bounded_clusters(PartedGraph(executor, pieces, len(sizes)), sizes, bound)
    busy = np.zeros(len(sizes), bool)
    for future in involved:
        busy[executor.result(future)] = True
    loads = np.bincount(clusters, sizes * busy).astype(int)
    units = np.where(busy, _packed(loads, bound)[clusters], -1)[nodes]
    shared = executor.share(units)
    dealt, unmet = zip(
        *(executor.submit(_deal, store, segment, shared, returns=2) for segment in candidates), strict=True
    )
    members = members_of(units)[int(units.min() < 0) :]
    return Plan(members, list(dealt), np.concatenate([executor.result(future) for future in unmet]))
