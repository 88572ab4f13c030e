"""One probability for each seam: boosted trees on the cheap evidence, and the pair network where they are unsure."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from archive_restore.models.trees import REASONS, Trees

UNDECIDED = (0.05, 0.98)


class Evidence(NamedTuple):
    seeds: np.ndarray  # of `SEED`: each seam's pair of fragments, and its pose
    features: np.ndarray
    look: Callable[[np.ndarray], Any]  # rows -> what the pair network reads


class JoinScorer(Protocol):
    def __call__(self, evidence: Evidence, rows: np.ndarray) -> np.ndarray:
        """The probabilities of `rows`."""

    def reasons(self, features: np.ndarray) -> np.ndarray: ...


def undecided(probabilities: np.ndarray) -> np.ndarray:
    return (probabilities > UNDECIDED[0]) & (probabilities < UNDECIDED[1])


@dataclass(frozen=True)
class CascadeScorer:
    features: Mapping[str, int]
    trees: Callable[[np.ndarray], np.ndarray]
    network: Callable[[Any], np.ndarray] | None = None

    @property
    def network_column(self) -> int:
        return list(self.features).index("network")

    def __call__(self, evidence: Evidence, rows: np.ndarray) -> np.ndarray:
        """The network's logit is kept among the features, so it runs once a seam."""
        features = evidence.features
        probabilities = self.trees(features[rows])
        unsure = undecided(probabilities) & np.isnan(features[rows, self.network_column])
        if self.network and unsure.any():
            features[rows[unsure], self.network_column] = self.network(evidence.look(rows[unsure]))
            probabilities[unsure] = self.trees(features[rows[unsure]])
        return probabilities

    def reasons(self, features: np.ndarray) -> np.ndarray:
        return self.trees.reasons(features) if isinstance(self.trees, Trees) else np.zeros((len(features), REASONS))
