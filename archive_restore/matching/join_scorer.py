"""One probability for each seam: boosted trees on its features, and the pair network where they are unsure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from archive_restore.matching.feature_schema import Schema
from archive_restore.models.trees import REASONS, Trees

# The pair network costs far more than the trees, so it is asked only between these probabilities.
SURELY_WRONG = 0.05
SURELY_RIGHT = 0.98


class ScorerInput(NamedTuple):
    """All that a scorer may know of some seams."""

    hypotheses: np.ndarray  # of `POSE_HYPOTHESIS`: each seam's pair of fragments, and its pose
    features: np.ndarray  # (seams, features), in the order of the material's schema
    network_input: Callable[[np.ndarray], Any]  # what the pair network reads of some rows
    contested: np.ndarray | None = (
        None  # by seam: it has a close rival, so the network looks however sure the trees are
    )


class JoinScorer(Protocol):
    def __call__(self, seams: ScorerInput, rows: np.ndarray, /) -> np.ndarray:
        """The probabilities of `rows`."""

    def reasons(self, features: np.ndarray) -> np.ndarray:
        """(rows, REASONS): the codes of the features that decided each row, or zeros."""


def undecided(seams: ScorerInput, rows: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Whether the pair network should look at each of `rows`, which have these probabilities."""
    is_contested = seams.contested is not None and seams.contested[rows]
    return (probabilities > SURELY_WRONG) & ((probabilities < SURELY_RIGHT) | is_contested)


@dataclass(frozen=True)
class CascadeScorer:
    features: Schema
    trees: Callable[[np.ndarray], np.ndarray]  # from features to probabilities
    network: Callable[[Any], np.ndarray] | None = None  # from its input to logits

    @property
    def network_column(self) -> int:
        return list(self.features).index("network")

    @property
    def from_network(self) -> list[int]:
        """The columns of all the features that follow from the network's logit."""
        return [column for column, name in enumerate(self.features) if name.startswith("network")]

    def __call__(self, seams: ScorerInput, rows: np.ndarray) -> np.ndarray:
        """The network's logit is written among the seam's features, so that it runs once a seam."""
        probabilities = self.trees(seams.features[rows])
        logits = seams.features[:, self.network_column]
        needs_network = undecided(seams, rows, probabilities) & np.isnan(logits[rows])
        if self.network and needs_network.any():
            asked = rows[needs_network]
            logits[asked] = self.network(seams.network_input(asked))
            probabilities[needs_network] = self.trees(seams.features[asked])
        return probabilities

    def reasons(self, features: np.ndarray) -> np.ndarray:
        if isinstance(self.trees, Trees):
            return self.trees.reasons(features)
        return np.zeros((len(features), REASONS))
