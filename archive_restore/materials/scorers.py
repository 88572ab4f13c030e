"""Builds a material's join scorer from its weights."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import lightgbm
import numpy as np

from archive_restore.errors import WeightsError
from archive_restore.matching.join_scorer import CascadeScorer
from archive_restore.materials.matching import Matcher
from archive_restore.materials.registry import material_named
from archive_restore.models.trees import Trees
from archive_restore.models.weights import PAIR_NETWORK, TREES, Weights

if TYPE_CHECKING:
    from torch import nn

KEPT_MODELS = 4  # a worker keeps its models between tasks


def _matcher(weights: Weights) -> Matcher:
    return material_named(weights.material).matcher


def load_trees(weights: Weights) -> Trees:
    path = weights.folder / TREES
    try:
        booster = lightgbm.Booster(model_str=weights.files[TREES].decode())
    except (lightgbm.basic.LightGBMError, ValueError) as error:
        raise WeightsError(f"{path} is not a LightGBM model: {error}") from error
    measured = list(_matcher(weights).features)
    if not set(booster.feature_name()) <= set(measured):
        raise WeightsError(f"{path} reads other features than this release measures: train it again")
    return Trees(booster, measured)


@lru_cache(maxsize=KEPT_MODELS)
def load_pair_network(weights: Weights) -> nn.Module:
    untrained = _matcher(weights).new_pair_network(weights.networks)
    return weights.load(untrained, PAIR_NETWORK)


def _network_logits(weights: Weights, inputs: Any) -> np.ndarray:
    """Loads the network on first use, so a worker that meets no doubtful seam never imports torch."""
    from archive_restore.models.batching import pair_logits

    return pair_logits(load_pair_network(weights), inputs)


@lru_cache(maxsize=KEPT_MODELS)
def load_cascade(weights: Weights, with_network: bool) -> CascadeScorer:
    network = partial(_network_logits, weights) if with_network else None
    return CascadeScorer(_matcher(weights).features, load_trees(weights), network)
