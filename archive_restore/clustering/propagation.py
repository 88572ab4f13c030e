"""Weighted label propagation with a bound on what a label may weigh, over a graph held in parts.

Weights are whole numbers and ties go to the lower label, so the result is the same however the graph is parted.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import coo_array, csr_array

from archive_restore.clustering.labelling import without_gaps

SWEEPS = 8
MAX_CONTRACTIONS = 12
TAKING_SHARE = 0.5  # of the labels, drawn afresh in each sweep


class Moves(NamedTuple):
    """Nodes that would rather have another label."""

    nodes: np.ndarray
    targets: np.ndarray  # the labels that they want
    gains: np.ndarray  # in the weight of their edges within their label

    def select(self, rows: np.ndarray) -> Moves:
        return Moves(self.nodes[rows], self.targets[rows], self.gains[rows])


class Graph(Protocol):
    def propose(self, labels: np.ndarray, sizes: np.ndarray, bound: int) -> Sequence[Moves]:
        """`best_moves` of every part."""

    def contract(self, labels: np.ndarray) -> Graph:
        """The graph whose nodes are these labels, which run from 0 without gaps."""


def relabelled(edges: coo_array | csr_array, labels: np.ndarray) -> csr_array:
    """The edges between different labels, summed."""
    edges = edges.tocoo()
    count = int(labels.max()) + 1
    a = labels[edges.row]
    b = labels[edges.col]
    between = a != b
    return coo_array((edges.data[between].astype(np.int64), (a[between], b[between])), (count, count)).tocsr()


def one_part(part: int, part_count: int, edge_sets: Sequence[csr_array]) -> csr_array:
    """All the edges, both ways round, of the nodes that belong to `part`."""
    weights = []
    nodes = []
    neighbours = []
    for edge_set in edge_sets:
        edges = edge_set.tocoo()
        for a, b in ((edges.row, edges.col), (edges.col, edges.row)):
            own = a % part_count == part
            weights.append(edges.data[own])
            nodes.append(a[own])
            neighbours.append(b[own])
    ends = (np.concatenate(nodes), np.concatenate(neighbours))
    return coo_array((np.concatenate(weights), ends), edge_sets[0].shape).tocsr()


def _label_weights(labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.bincount(labels, sizes, len(labels))


def _possible_moves(part: csr_array, labels: np.ndarray) -> Moves:
    """For each node, every label among its neighbours, in rising order."""
    pulls = csr_array((part.data, labels[part.indices], part.indptr), part.shape, copy=True)
    pulls.sum_duplicates()
    nodes = np.repeat(np.arange(len(labels)), np.diff(pulls.indptr))
    is_own = pulls.indices == labels[nodes]
    own_pull = np.zeros(len(labels), np.int64)
    own_pull[nodes[is_own]] = pulls.data[is_own]
    return Moves(nodes, pulls.indices, pulls.data - own_pull[nodes])


def best_moves(part: csr_array, labels: np.ndarray, sizes: np.ndarray, bound: int) -> Moves:
    """For each node of a part that would rather move: the heaviest label among its neighbours that has room for it."""
    moves = _possible_moves(part, labels)
    has_room = _label_weights(labels, sizes)[moves.targets] + sizes[moves.nodes] <= bound
    moves = moves.select((moves.gains > 0) & has_room)
    best_gain = np.zeros(len(labels), np.int64)
    np.maximum.at(best_gain, moves.nodes, moves.gains)
    tied = np.flatnonzero(moves.gains == best_gain[moves.nodes])
    _, first_of_node = np.unique(moves.nodes[tied], return_index=True)
    return moves.select(tied[first_of_node])


def _concatenated(parts: Sequence[Moves]) -> Moves:
    return Moves(
        nodes=np.concatenate([part.nodes for part in parts]),
        targets=np.concatenate([part.targets for part in parts]),
        gains=np.concatenate([part.gains for part in parts]),
    )


def _without_swaps(moves: Moves, labels: np.ndarray, sweep: int) -> Moves:
    """If all moved at once, neighbours would swap labels for ever. So a label either gives or takes in a sweep."""
    origins = labels[moves.nodes]
    is_wanted = np.bincount(moves.targets, minlength=len(labels)) > 0
    is_left = np.bincount(origins, minlength=len(labels)) > 0
    takes = is_wanted & (np.random.default_rng(sweep).random(len(labels)) < TAKING_SHARE)
    may_enter = takes[moves.targets] | ~is_left[moves.targets]
    return moves.select(may_enter & ~takes[origins])


def _while_there_is_room(moves: Moves, labels: np.ndarray, sizes: np.ndarray, bound: int) -> Moves:
    """Each label admits those that gain most, until it is full."""
    queue = moves.select(np.lexsort((moves.nodes, -moves.gains, moves.targets)))
    queued = np.cumsum(sizes[queue.nodes])
    queued_ahead = queued - sizes[queue.nodes]
    head_of_queue = np.searchsorted(queue.targets, queue.targets)
    arrived = queued - queued_ahead[head_of_queue]
    return queue.select(_label_weights(labels, sizes)[queue.targets] + arrived <= bound)


def propagate(graph: Graph, sizes: np.ndarray, bound: int, sweeps: int = SWEEPS) -> np.ndarray:
    """A label for each node, from 0 without gaps. A label weighs at most `bound`, unless it is a single node."""
    labels = np.arange(len(sizes))
    for sweep in range(sweeps):
        moves = _concatenated(graph.propose(labels, sizes, bound))
        if not len(moves.nodes):
            break
        moves = _without_swaps(moves, labels, sweep)
        moves = _while_there_is_room(moves, labels, sizes, bound)
        labels[moves.nodes] = moves.targets
    return without_gaps(labels)


def bounded_communities(graph: Graph, sizes: np.ndarray, bound: int) -> np.ndarray:
    """Propagates, makes the labels the nodes, and repeats: one pass alone shatters a planar graph."""
    communities = np.arange(len(sizes))
    for _ in range(MAX_CONTRACTIONS):
        labels = propagate(graph, sizes, bound)
        if labels.max() + 1 == len(sizes):
            break
        graph = graph.contract(labels)
        sizes = np.bincount(labels, sizes).astype(int)
        communities = labels[communities]
    return communities
