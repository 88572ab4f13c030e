"""Loops and spanning forests of a graph, whose edges run from `a` to `b`. No pair of nodes may have two edges."""

from __future__ import annotations

import numpy as np
import scipy  # it loads a subpackage when that is first used

from archive_restore.clustering.labelling import component_labels

NO_PARENT = -1


def _breadth_first(count: int, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, each after its parent in a spanning forest; and each one's parent."""
    _, roots = np.unique(component_labels(count, a, b), return_index=True)
    top = count  # one more node, above all the roots, so that a single search reaches everything
    ends = (np.append(a, roots), np.append(b, np.full(len(roots), top)))
    graph = scipy.sparse.coo_array((np.ones(len(ends[0])), ends), (count + 1, count + 1))
    order, parents = scipy.sparse.csgraph.breadth_first_order(graph.tocsr(), top, directed=False)
    parents[roots] = NO_PARENT
    return order[1:], parents[:count]


def _loop_tags(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each edge, the exclusive or of the tags of the loops that it lies on.

    Each edge outside a spanning forest closes one loop, which gets a random tag. The tag is left at the edge's two
    ends, so a subtree's tags come to those of the loops that leave it.
    """
    order, parents = _breadth_first(count, a, b)
    children = np.where(parents[a] == b, a, b)
    in_forest = (parents[a] == b) | (parents[b] == a)
    own_tags = np.random.default_rng(0).integers(1, 2**63, len(a))
    node_tags = np.zeros(count, np.int64)
    for ends in (a, b):
        np.bitwise_xor.at(node_tags, ends[~in_forest], own_tags[~in_forest])

    subtree_tags = node_tags.tolist()
    leaves_first = order[parents[order] != NO_PARENT][::-1]
    for node, parent in zip(leaves_first.tolist(), parents[leaves_first].tolist(), strict=True):
        subtree_tags[parent] ^= subtree_tags[node]
    return np.where(in_forest, np.array(subtree_tags, np.int64)[children], own_tags)


def on_loops(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether each edge lies on a cycle."""
    return _loop_tags(count, a, b) != 0


def in_cuts(count: int, a: np.ndarray, b: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether each edge's group is all that links some nodes to the rest. Every loop crosses such a cut evenly."""
    group_tags = np.zeros(groups.max(initial=0) + 1, np.int64)
    np.bitwise_xor.at(group_tags, groups, _loop_tags(count, a, b))
    return group_tags[groups] == 0


def lightest_forest(count: int, a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The edges of a minimum spanning forest. Of two that weigh the same, the earlier is preferred."""
    order = np.argsort(weights, kind="stable")
    ranks = np.arange(1.0, len(order) + 1)  # SciPy takes an edge of weight 0 for none
    ends = (a[order].astype(np.int32), b[order].astype(np.int32))
    forest = scipy.sparse.csgraph.minimum_spanning_tree(scipy.sparse.coo_array((ranks, ends), (count, count)))
    return order[forest.data.astype(int) - 1]
