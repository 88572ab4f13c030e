"""Fits the boosted trees that give a seam its probability."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import lightgbm
import numpy as np
import torch

from archive_restore.materials.protocol import Material
from archive_restore.models.trees import Trees

COMMON_PARAMETERS = {
    "objective": "binary",
    "num_iterations": 160,
    "learning_rate": 0.12,
    "num_leaves": 40,
    "min_data_in_leaf": 40,
    "lambda_l2": 5,
    "max_delta_step": 4,
    "feature_fraction": 0.6,
    "max_bin": 127,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


class LabelledSeams(NamedTuple):
    features: np.ndarray  # (seams, the material's features)
    right: np.ndarray
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> LabelledSeams:
        return LabelledSeams(self.features[rows], self.right[rows], self.weights[rows])


def _boost(
    material: Material,
    names: list[str],
    seams: LabelledSeams,
    parameters: Mapping[str, float],
    start: lightgbm.Booster | None,
) -> Trees:
    """`names` are those of the columns of `seams.features`."""
    directions = material.matcher.features
    own = {"monotone_constraints": [directions[name] for name in names], "num_threads": torch.get_num_threads()}
    data = lightgbm.Dataset(seams.features, seams.right, weight=seams.weights, feature_name=names)
    booster = lightgbm.train({**COMMON_PARAMETERS, **own, **parameters}, data, init_model=start)
    return Trees(booster, list(directions))


def fit_trees(material: Material, seams: LabelledSeams) -> Trees:
    return _boost(material, list(material.matcher.features), seams, material.trainer.tree_parameters, start=None)


def add_trees(material: Material, trees: Trees, seams: LabelledSeams, parameters: Mapping[str, float]) -> Trees:
    """More trees on top of these, which read the same features. `parameters` override the common ones."""
    as_read = seams._replace(features=seams.features[:, trees.columns])
    return _boost(material, trees.names, as_read, parameters, start=trees.booster)


def trees_file(trees: Trees) -> bytes:
    return trees.booster.model_to_string().encode()
