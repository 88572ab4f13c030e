"""Weighted label propagation with a bound on cluster size, over a graph held in parts.

Weights are whole numbers and ties go to the lower label, so the result is the same however the graph is parted.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy.sparse import coo_array, csr_array

SWEEPS = 8
MAX_LEVELS = 12
Proposals = tuple[np.ndarray, np.ndarray, np.ndarray]  # nodes, the labels that they want, and what they would gain


class Graph(Protocol):
    def propose(self, labels: np.ndarray, sizes: np.ndarray, bound: int) -> Sequence[Proposals]:
        """`best_labels` of every part."""

    def contract(self, labels: np.ndarray) -> Graph:
        """The graph whose nodes are these labels, which run from 0 without gaps."""


def relabelled(edges: coo_array | csr_array, labels: np.ndarray) -> csr_array:
    """The edges between different labels, summed."""
    edges, count = edges.tocoo(), int(labels.max()) + 1
    a, b = labels[edges.row], labels[edges.col]
    return coo_array((edges.data[a != b].astype(np.int64), (a[a != b], b[a != b])), (count, count)).tocsr()


def one_part(part: int, parts: int, pieces: Sequence[csr_array]) -> csr_array:
    """All the edges, both ways round, of the nodes that belong to `part`."""
    kept = []
    for piece in (piece.tocoo() for piece in pieces):
        for a, b in ((piece.row, piece.col), (piece.col, piece.row)):
            mine = a % parts == part
            kept.append((piece.data[mine], a[mine], b[mine]))
    weights, a, b = (np.concatenate(column) for column in zip(*kept, strict=True))
    return coo_array((weights, (a, b)), pieces[0].shape).tocsr()


def best_labels(part: csr_array, labels: np.ndarray, sizes: np.ndarray, bound: int) -> Proposals:
    """For each node of a part that would rather move: the heaviest label among its neighbours that has room for it."""
    pulls = csr_array((part.data, labels[part.indices], part.indptr), part.shape, copy=True)
    pulls.sum_duplicates()
    nodes, wanted = np.repeat(np.arange(len(labels)), np.diff(pulls.indptr)), pulls.indices
    held = np.zeros(len(labels), np.int64)
    held[nodes[wanted == labels[nodes]]] = pulls.data[wanted == labels[nodes]]
    gains = pulls.data - held[nodes]
    open_ = (gains > 0) & (np.bincount(labels, sizes, len(labels))[wanted] + sizes[nodes] <= bound)
    nodes, wanted, gains = nodes[open_], wanted[open_], gains[open_]
    most = np.zeros(len(labels), np.int64)
    np.maximum.at(most, nodes, gains)
    best = np.flatnonzero(gains == most[nodes])
    best = best[np.unique(nodes[best], return_index=True)[1]]
    return nodes[best], wanted[best], gains[best]


def propagate(graph: Graph, sizes: np.ndarray, bound: int, sweeps: int = SWEEPS) -> np.ndarray:
    """A label for each node, from 0 without gaps. A label weighs at most `bound`, unless it is a single node."""
    labels = np.arange(len(sizes))
    for sweep in range(sweeps):
        nodes, wanted, gains = (np.concatenate(c) for c in zip(*graph.propose(labels, sizes, bound), strict=True))
        if not len(nodes):
            break
        # If all moved at once, neighbours would swap labels for ever: a label either gives or takes in a sweep.
        takes = np.random.default_rng(sweep).random(len(labels)) < 0.5
        takes &= np.bincount(wanted, minlength=len(labels)) > 0
        moving = (takes[wanted] | (np.bincount(labels[nodes], minlength=len(labels))[wanted] == 0)) & ~takes[
            labels[nodes]
        ]
        order = np.flatnonzero(moving)[np.lexsort((nodes[moving], -gains[moving], wanted[moving]))]
        nodes, wanted = nodes[order], wanted[order]
        arrived = np.cumsum(sizes[nodes])
        arrived -= (arrived - sizes[nodes])[np.searchsorted(wanted, wanted)]
        fits = np.bincount(labels, sizes, len(labels))[wanted] + arrived <= bound
        labels[nodes[fits]] = wanted[fits]
    return np.unique(labels, return_inverse=True)[1]


def bounded_clusters(graph: Graph, sizes: np.ndarray, bound: int) -> np.ndarray:
    """Propagates, makes the clusters the nodes, and repeats: one pass alone shatters a planar graph."""
    clusters = np.arange(len(sizes))
    for _ in range(MAX_LEVELS):
        labels = propagate(graph, sizes, bound)
        if labels.max() + 1 == len(sizes):
            break
        graph, sizes, clusters = graph.contract(labels), np.bincount(labels, sizes).astype(int), labels[clusters]
    return clusters
