"""One probability for each seam: boosted trees on the cheap evidence, and the pair network where they are unsure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

import lightgbm
import numpy as np

from archive_restore.errors import WeightsError
from archive_restore.matching.evidence import COLUMN, FEATURES
from archive_restore.matching.groups import Seams
from archive_restore.matching.outlines import Outlines
from archive_restore.matching.windows import cut_windows
from archive_restore.models.weights import PAIR_NETWORK, TREES, Weights
from archive_restore.models.windows import Windows

if TYPE_CHECKING:
    from archive_restore.models.pair_network import PairNetwork

UNDECIDED = (0.05, 0.98)


def undecided(probabilities: np.ndarray) -> np.ndarray:
    return (probabilities > UNDECIDED[0]) & (probabilities < UNDECIDED[1])


def windows_of(outlines: Outlines, seams: Seams, rows: np.ndarray) -> Windows:
    ends = np.cumsum(seams.lengths)
    return cut_windows(outlines, seams.seeds[rows], [seams.nodes[ends[r] - seams.lengths[r] : ends[r]] for r in rows])


@dataclass(frozen=True)
class Cascade:
    trees: Callable[[np.ndarray], np.ndarray]  # features to probabilities; an unknown feature is NaN
    network: Callable[[Windows], np.ndarray] | None

    def __call__(self, outlines: Outlines, seams: Seams, rows: np.ndarray) -> np.ndarray:
        """The probabilities of `rows`. The network's logit is kept among their features, so it runs once a seam."""
        probabilities = self.trees(seams.features[rows])
        unsure = undecided(probabilities) & np.isnan(seams.features[rows, COLUMN["network"]])
        if self.network and unsure.any():
            seams.features[rows[unsure], COLUMN["network"]] = self.network(windows_of(outlines, seams, rows[unsure]))
            probabilities[unsure] = self.trees(seams.features[rows[unsure]])
        return probabilities


def predictor(trees: lightgbm.Booster) -> Callable[[np.ndarray], np.ndarray]:
    return partial(trees.predict, num_threads=1)  # type: ignore[return-value]


@lru_cache(maxsize=2)  # a worker keeps its models between tasks
def load_cascade(weights: Weights, with_network: bool) -> Cascade:
    @cache
    def network() -> PairNetwork:  # a worker that meets no doubtful seam never imports torch
        from archive_restore.models.pair_network import PairNetwork

        return weights.load(PairNetwork(weights.networks), PAIR_NETWORK)

    try:
        trees = lightgbm.Booster(model_str=weights.files[TREES].decode())
    except (lightgbm.basic.LightGBMError, ValueError) as error:
        raise WeightsError(f"{weights.folder / TREES} is not a LightGBM model: {error}") from error
    if trees.feature_name() != list(FEATURES):
        raise WeightsError(f"{weights.folder / TREES} reads other evidence than this release measures: train it again")
    return Cascade(predictor(trees), (lambda windows: network().logits(windows)) if with_network else None)
