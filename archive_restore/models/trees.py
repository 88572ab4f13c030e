"""The join classifier of every material: boosted trees, stored as text, which can also say what decided a join."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import lightgbm

REASONS = 3


def reason_code(name: str) -> int:
    """Stands for a feature in a table of joins, whatever features a later release adds. Below zero, it told against."""
    return zlib.crc32(name.encode()) % 32767 + 1


class Trees:
    def __init__(self, booster: lightgbm.Booster, measured: Sequence[str]) -> None:
        """The trees may read any of the `measured` features, which name the columns that they are given."""
        self.booster, self.names = booster, booster.feature_name()
        self.columns = np.array([list(measured).index(name) for name in self.names])

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Probabilities. An unknown feature is NaN."""
        return np.asarray(self.booster.predict(features[:, self.columns], num_threads=1))

    @cached_property
    def _pushes(self) -> np.ndarray:
        """(trees, leaves, features): how far the splits on each feature moved the log-odds, on the way to each leaf."""
        trees = [tree["tree_structure"] for tree in self.booster.dump_model()["tree_info"]]
        pushes: dict[tuple[int, int], np.ndarray] = {}

        def descend(number: int, node: dict[str, Any], so_far: np.ndarray) -> None:
            if "split_feature" not in node:
                pushes[number, node.get("leaf_index", 0)] = so_far
            for child in (node[side] for side in ("left_child", "right_child") if side in node):
                moved = so_far.copy()
                moved[node["split_feature"]] += child.get("leaf_value", child.get("internal_value"))
                moved[node["split_feature"]] -= node["internal_value"]
                descend(number, child, moved)

        for number, tree in enumerate(trees):
            descend(number, tree, np.zeros(len(self.names), np.float32))
        table = np.zeros((len(trees), max(leaf for _, leaf in pushes) + 1, len(self.names)), np.float32)
        table[tuple(np.array(list(pushes)).T)] = list(pushes.values())
        return table

    def reasons(self, features: np.ndarray) -> np.ndarray:
        """(rows, REASONS): the signed codes of the features that moved each row the most."""
        if not len(features):
            return np.empty((0, REASONS), np.int16)
        leaves = np.asarray(self.booster.predict(features[:, self.columns], pred_leaf=True, num_threads=1))
        totals = np.zeros((len(features), len(self.names)), np.float32)
        for pushes, reached in zip(self._pushes, leaves.T, strict=True):
            totals += pushes[reached]
        order = np.argsort(-np.abs(totals), axis=1, kind="stable")[:, :REASONS]
        codes = np.array([reason_code(name) for name in self.names])
        return (codes[order] * np.sign(np.take_along_axis(totals, order, 1))).astype(np.int16)
