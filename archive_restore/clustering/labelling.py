"""Groups given as a label for each item."""

from __future__ import annotations

import numpy as np
import scipy  # it loads a subpackage when that is first used


def component_labels(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Labels the connected components of `count` items, under the links from `a` to `b`."""
    links = scipy.sparse.coo_array((np.ones(len(a)), (a, b)), (count, count))
    _, labels = scipy.sparse.csgraph.connected_components(links, directed=False)
    return labels


def without_gaps(labels: np.ndarray) -> np.ndarray:
    """Renumbers the groups from 0, in the same order."""
    return np.unique(labels, return_inverse=True)[1]


def first_members(labels: np.ndarray) -> np.ndarray:
    """Renames each group after the place of its first member."""
    _, first, groups = np.unique(labels, return_index=True, return_inverse=True)
    return first[groups]


def group_sizes(labels: np.ndarray) -> np.ndarray:
    """For each item, the size of its group."""
    return np.bincount(labels)[labels]


def members_of(labels: np.ndarray) -> list[np.ndarray]:
    """The places that share each label, in order of label."""
    if not len(labels):
        return []
    order = np.argsort(labels, kind="stable")
    in_order = labels[order]
    return np.split(order, np.flatnonzero(in_order[1:] != in_order[:-1]) + 1)
