"""The records that matching hands on: pose hypotheses, and the seams that they are verified into."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archive_restore.matching.constraints import pair_keys
from archive_restore.matching.feature_table import FeatureTable

SHORTEST_SEAM_NODES = 3  # two fragments that share fewer only meet at a corner

POSE_HYPOTHESIS = np.dtype(
    [
        ("a", "i8"),
        ("b", "i8"),
        ("rotation", "c16"),  # with the translation, takes b's frame into a's
        ("translation", "c16"),
        ("place", "c16"),  # the middle of their seam, in b's frame
        ("score", "f8"),
        ("votes", "f8"),  # that retrieval gave the pair
    ],
    align=True,
)


def fragment_pairs(table: np.ndarray) -> np.ndarray:
    """(rows, 2): the fragments `a` and `b` of each row."""
    return np.stack([table["a"], table["b"]], axis=1)


def is_best_of_its_pair(hypotheses: np.ndarray) -> np.ndarray:
    """Whether each hypothesis has the highest score among those between its two fragments."""
    best_first = np.argsort(-hypotheses["score"], kind="stable")
    _, firsts = np.unique(pair_keys(hypotheses["a"], hypotheses["b"])[best_first], return_index=True)
    is_best = np.zeros(len(hypotheses), bool)
    is_best[best_first[firsts]] = True
    return is_best


class Seams(NamedTuple):
    """Verified seams, each between two assemblies."""

    hypotheses: np.ndarray  # of `POSE_HYPOTHESIS`: the pair that each was grown from, with the refitted pose
    features: FeatureTable
    lengths: np.ndarray  # (seams,), in nodes
    nodes: np.ndarray  # (sum of lengths, 2): the nodes that face each other, on a's side and on b's

    def select(self, kept: np.ndarray) -> Seams:
        """The seams for which `kept` is true."""
        kept_nodes = np.repeat(kept, self.lengths)
        return Seams(self.hypotheses[kept], self.features.select(kept), self.lengths[kept], self.nodes[kept_nodes])

    def followed_by(self, other: Seams) -> Seams:
        return Seams(
            np.concatenate([self.hypotheses, other.hypotheses], dtype=POSE_HYPOTHESIS),
            self.features.followed_by(other.features),
            np.concatenate([self.lengths, other.lengths]),
            np.concatenate([self.nodes, other.nodes]),
        )
