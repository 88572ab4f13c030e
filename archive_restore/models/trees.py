"""The join classifier of every material: boosted trees, stored as text, which can also say what decided a join."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import lightgbm

REASONS = 3  # kept for each join
LARGEST_CODE = 32767  # a reason is stored as an int16

Node = dict[str, Any]  # of a tree, as LightGBM dumps it


def reason_code(name: str) -> int:
    """Stands for a feature in a table of joins, whatever features a later release adds. Below zero, it told against."""
    return zlib.crc32(name.encode()) % LARGEST_CODE + 1


class Trees:
    def __init__(self, booster: lightgbm.Booster, measured: Sequence[str]) -> None:
        """The trees may read any of the `measured` features, which name the columns that they are given."""
        self.booster = booster
        self.names = booster.feature_name()
        self.columns = np.array([list(measured).index(name) for name in self.names])

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Probabilities. An unknown feature is NaN."""
        return np.asarray(self.booster.predict(features[:, self.columns], num_threads=1))

    def reasons(self, features: np.ndarray) -> np.ndarray:
        """(rows, REASONS): the signed codes of the features that moved each row the most."""
        if not len(features):
            return np.empty((0, REASONS), np.int16)
        contributions = self._contributions(features)
        strongest = np.argsort(-np.abs(contributions), axis=1, kind="stable")[:, :REASONS]
        signs = np.sign(np.take_along_axis(contributions, strongest, axis=1))
        codes = np.array([reason_code(name) for name in self.names])
        return (codes[strongest] * signs).astype(np.int16)

    def _contributions(self, features: np.ndarray) -> np.ndarray:
        """(rows, names): how far the splits on each feature moved the log-odds, over all trees."""
        leaves = np.asarray(self.booster.predict(features[:, self.columns], pred_leaf=True, num_threads=1))
        totals = np.zeros((len(features), len(self.names)), np.float32)
        for by_leaf, reached in zip(self._leaf_contributions, leaves.T, strict=True):
            totals += by_leaf[reached]
        return totals

    @cached_property
    def _leaf_contributions(self) -> list[np.ndarray]:
        """For each tree, (leaves, names): the contributions on the way to each leaf."""
        tables = []
        for tree in self.booster.dump_model()["tree_info"]:
            at_root = np.zeros(len(self.names), np.float32)
            by_leaf = dict(_leaves_under(tree["tree_structure"], at_root))
            tables.append(np.array([by_leaf[leaf] for leaf in range(len(by_leaf))]))
        return tables


def _leaves_under(node: Node, contributions: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each leaf's number and the contributions on the way to it, given those on the way to `node`."""
    if "split_feature" not in node:
        yield node.get("leaf_index", 0), contributions  # a tree that is a single leaf does not number it
        return
    for child in (node["left_child"], node["right_child"]):
        moved = contributions.copy()
        moved[node["split_feature"]] += _log_odds(child)
        moved[node["split_feature"]] -= _log_odds(node)
        yield from _leaves_under(child, moved)


def _log_odds(node: Node) -> float:
    return node["leaf_value"] if "leaf_value" in node else node["internal_value"]
