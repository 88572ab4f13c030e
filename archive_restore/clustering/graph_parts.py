"""A weighted graph in parts. Node `n` belongs to part `n % part_count`, and nothing here has a row for every node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # it loads a subpackage when that is first used

NODE = np.int32


class Edges(NamedTuple):
    """A pair may come more than once, and its weights then add up."""

    a: np.ndarray
    b: np.ndarray
    weights: np.ndarray

    def select(self, rows: np.ndarray) -> Edges:
        return Edges(self.a[rows], self.b[rows], self.weights[rows])


class GraphPart(NamedTuple):
    """Some nodes, with all their edges."""

    nodes: np.ndarray
    adjacency: scipy.sparse.csr_array  # a row for each of `nodes`, and a column for every node of the graph

    def edges(self) -> Edges:
        """Those that lead to a higher node. So the parts together give each edge once."""
        a = np.repeat(self.nodes, np.diff(self.adjacency.indptr))
        return Edges(a, self.adjacency.indices, self.adjacency.data).select(a < self.adjacency.indices)


def _concatenated(pieces: Sequence[Edges]) -> Edges:
    return Edges(
        a=np.concatenate([piece.a for piece in pieces], dtype=NODE),
        b=np.concatenate([piece.b for piece in pieces], dtype=NODE),
        weights=np.concatenate([piece.weights for piece in pieces], dtype=np.int64),
    )


def relabelled(edges: Edges, labels: np.ndarray) -> Edges:
    """The edges between different labels."""
    between_labels = Edges(labels[edges.a], labels[edges.b], edges.weights)
    return between_labels.select(between_labels.a != between_labels.b)


def deal_edges(edges: Edges, part_count: int) -> list[Edges]:
    """A piece for each part. An edge goes to the parts of both its ends, with that part's own node as `a`."""
    both_ways = _concatenated([edges, Edges(edges.b, edges.a, edges.weights)])
    parts = (both_ways.a % part_count).astype(np.min_scalar_type(part_count))  # small numbers sort in linear time
    ends = np.cumsum(np.bincount(parts, minlength=part_count))
    return [both_ways.select(rows) for rows in np.split(np.argsort(parts, kind="stable"), ends[:-1])]


def gather_part(number: int, part_count: int, node_count: int, *pieces: Edges) -> GraphPart:
    """From the pieces that were dealt to this part."""
    nodes = np.arange(number, node_count, part_count, dtype=NODE)
    edges = _concatenated(pieces)
    adjacency = scipy.sparse.coo_array((edges.weights, (edges.a // part_count, edges.b)), (len(nodes), node_count))
    return GraphPart(nodes, adjacency.tocsr())
