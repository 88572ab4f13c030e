"""One probability for each seam: boosted trees on the cheap evidence, and the pair network where they are unsure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import lightgbm
import numpy as np

from archive_restore.errors import WeightsError
from archive_restore.matching.features import FEATURES
from archive_restore.models.trees import REASONS, Trees
from archive_restore.models.weights import PAIR_NETWORK, TREES, Weights
from archive_restore.settings import MaterialName

UNDECIDED = (0.05, 0.98)


class Evidence(NamedTuple):
    seeds: np.ndarray  # of `SEED`: each seam's pair of fragments, and its pose
    features: np.ndarray
    look: Callable[[np.ndarray], Any]  # rows -> what the pair network reads


class Judge(Protocol):
    def __call__(self, evidence: Evidence, rows: np.ndarray) -> np.ndarray:
        """The probabilities of `rows`."""

    def reasons(self, features: np.ndarray) -> np.ndarray: ...


def undecided(probabilities: np.ndarray) -> np.ndarray:
    return (probabilities > UNDECIDED[0]) & (probabilities < UNDECIDED[1])


@dataclass(frozen=True)
class Cascade:
    material: MaterialName
    trees: Callable[[np.ndarray], np.ndarray]
    network: Callable[[Any], np.ndarray] | None = None

    @property
    def network_column(self) -> int:
        return list(FEATURES[self.material]).index("network")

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


def load_trees(weights: Weights) -> Trees:
    try:
        booster = lightgbm.Booster(model_str=weights.files[TREES].decode())
    except (lightgbm.basic.LightGBMError, ValueError) as error:
        raise WeightsError(f"{weights.folder / TREES} is not a LightGBM model: {error}") from error
    if not FEATURES[weights.material].keys() >= set(booster.feature_name()):
        raise WeightsError(f"{weights.folder / TREES} reads other evidence than this release measures: train it again")
    return Trees(booster, list(FEATURES[weights.material]))


@lru_cache(maxsize=4)  # a worker keeps its models between tasks
def load_pair_network(weights: Weights) -> Any:
    from archive_restore.models.describing import new_pair_network

    return weights.load(new_pair_network(weights.material, weights.networks), PAIR_NETWORK)


@lru_cache(maxsize=4)
def load_cascade(weights: Weights, with_network: bool) -> Cascade:
    def logits(inputs: Any) -> np.ndarray:  # a worker that meets no doubtful seam never imports torch
        from archive_restore.models.batching import pair_logits

        return pair_logits(load_pair_network(weights), inputs)

    return Cascade(weights.material, load_trees(weights), logits if with_network else None)
