"""Weighted label propagation with a bound on what a label may weigh, over a graph held in parts.

Weights are whole numbers and ties go to the lower label, so the result is the same however the graph is parted.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import scipy  # it loads a subpackage when that is first used

from archive_restore.clustering.graph_parts import NODE, GraphPart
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


class Standing(NamedTuple):
    """What a sweep starts from."""

    labels: np.ndarray  # of each node
    sizes: np.ndarray  # of each node
    rooms: np.ndarray  # of each label: the bound, less what it weighs


class Graph(Protocol):
    def propose(self, standing: Standing) -> Sequence[Moves]:
        """`best_moves` of every part."""

    def contract(self, labels: np.ndarray) -> Graph:
        """The graph whose nodes are these labels, which run from 0 without gaps."""


def _possible_moves(part: GraphPart, labels: np.ndarray) -> Moves:
    """For each node, every label among its neighbours, in rising order. Nodes go by their place in the part."""
    adjacency = part.adjacency
    pulls = scipy.sparse.csr_array(
        (adjacency.data, labels[adjacency.indices], adjacency.indptr), adjacency.shape, copy=True
    )
    pulls.sum_duplicates()
    places = np.repeat(np.arange(len(part.nodes)), np.diff(pulls.indptr))
    is_own = pulls.indices == labels[part.nodes][places]
    own_pull = np.zeros(len(part.nodes), np.int64)
    own_pull[places[is_own]] = pulls.data[is_own]
    return Moves(places, pulls.indices, pulls.data - own_pull[places])


def best_moves(part: GraphPart, standing: Standing) -> Moves:
    """For each node of a part that would rather move: the heaviest label among its neighbours that has room for it."""
    moves = _possible_moves(part, standing.labels)
    moves = moves.select(np.flatnonzero(moves.gains > 0))
    has_room = standing.sizes[part.nodes][moves.nodes] <= standing.rooms[moves.targets]
    moves = moves.select(has_room)
    best_gain = np.zeros(len(part.nodes), np.int64)
    np.maximum.at(best_gain, moves.nodes, moves.gains)
    tied = np.flatnonzero(moves.gains == best_gain[moves.nodes])
    _, first_of_node = np.unique(moves.nodes[tied], return_index=True)
    best = moves.select(tied[first_of_node])
    return best._replace(nodes=part.nodes[best.nodes])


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


def _while_there_is_room(moves: Moves, standing: Standing) -> Moves:
    """Each label admits those that gain most, until it is full."""
    queue = moves.select(np.lexsort((moves.nodes, -moves.gains, moves.targets)))
    sizes = standing.sizes[queue.nodes]
    queued = np.cumsum(sizes)
    queued_ahead = queued - sizes
    head_of_queue = np.searchsorted(queue.targets, queue.targets)
    arrived = queued - queued_ahead[head_of_queue]
    return queue.select(arrived <= standing.rooms[queue.targets])


def _standing(labels: np.ndarray, sizes: np.ndarray, bound: int) -> Standing:
    """In 12 bytes a node, since every machine gets a copy for each sweep."""
    rooms = min(bound, np.iinfo(NODE).max) - np.bincount(labels, sizes, len(labels))
    return Standing(labels, sizes.astype(NODE), rooms.astype(NODE))


def propagate(graph: Graph, sizes: np.ndarray, bound: int, sweeps: int = SWEEPS) -> np.ndarray:
    """A label for each node, from 0 without gaps. A label weighs at most `bound`, unless it is a single node."""
    labels = np.arange(len(sizes), dtype=NODE)
    for sweep in range(sweeps):
        standing = _standing(labels, sizes, bound)
        moves = _concatenated(graph.propose(standing))
        if not len(moves.nodes):
            break
        moves = _without_swaps(moves, labels, sweep)
        moves = _while_there_is_room(moves, standing)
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
