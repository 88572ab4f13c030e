"""Builds a material's join scorer from its weights."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import lightgbm
import numpy as np

from archive_restore.errors import WeightsError
from archive_restore.matching.join_scorer import CascadeScorer
from archive_restore.materials.matching import Matcher
from archive_restore.materials.registry import material_named
from archive_restore.models.trees import Trees
from archive_restore.models.weights import PAIR_NETWORK, TREES, Weights


def _matcher(weights: Weights) -> Matcher:
    return material_named(weights.material).matcher


def load_trees(weights: Weights) -> Trees:
    try:
        booster = lightgbm.Booster(model_str=weights.files[TREES].decode())
    except (lightgbm.basic.LightGBMError, ValueError) as error:
        raise WeightsError(f"{weights.folder / TREES} is not a LightGBM model: {error}") from error
    if not _matcher(weights).features.keys() >= set(booster.feature_name()):
        raise WeightsError(f"{weights.folder / TREES} reads other evidence than this release measures: train it again")
    return Trees(booster, list(_matcher(weights).features))


@lru_cache(maxsize=4)  # a worker keeps its models between tasks
def load_pair_network(weights: Weights) -> Any:
    return weights.load(_matcher(weights).new_pair_network(weights.networks), PAIR_NETWORK)


@lru_cache(maxsize=4)
def load_cascade(weights: Weights, with_network: bool) -> CascadeScorer:
    def logits(inputs: Any) -> np.ndarray:  # a worker that meets no doubtful seam never imports torch
        from archive_restore.models.batching import pair_logits

        return pair_logits(load_pair_network(weights), inputs)

    return CascadeScorer(_matcher(weights).features, load_trees(weights), logits if with_network else None)
