"""Teaches the cascade: records the seams of simulated heaps with their truth, and fits trees and pair network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import lightgbm
import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from archive_restore.matching.feature_schema import COLUMN
from archive_restore.matching.join_scorer import CascadeScorer, Evidence, undecided
from archive_restore.materials.registry import material_named
from archive_restore.materials.strips.feature_schema import STRIP_COLUMN
from archive_restore.materials.strips.nodes import Samples
from archive_restore.materials.torn.practice_heaps import Heap, restore_heap
from archive_restore.models.descriptors import partner_signs
from archive_restore.models.precision import mixed_precision
from archive_restore.models.trees import REASONS, Trees
from archive_restore.models.windows import Windows
from archive_restore.settings import MaterialName

EASY_SHARE = 0.1  # of the seams that are plainly wrong, only this share is kept, with a weight to match
PAIRS_PER_STEP = 128
Lessons = dict[str, np.ndarray]


def rule_of_thumb(material: MaterialName, features: np.ndarray) -> np.ndarray:
    """Stands in for the trees until the first are trained."""
    if material == "strips":
        return expit(features[:, STRIP_COLUMN["lesser_lead"]] / 6 - 2)
    return expit(features[:, COLUMN["lead"]] - 2 + 10 * (features[:, COLUMN["score_per_node"]] - 0.3))


@dataclass
class _Recorder:
    """A judge that passes on a cascade's verdicts and notes what it saw."""

    heap: Heap
    cascade: CascadeScorer
    rng: np.random.Generator
    keep_windows: bool
    parts: list[Lessons] = field(default_factory=list)

    def __call__(self, evidence: Evidence, rows: np.ndarray) -> np.ndarray:
        right, cheap = self.heap.right(evidence.seeds[rows]), evidence.features[rows]
        cheap[:, self.cascade.network_column] = np.nan
        first = self.cascade.trees(cheap)
        probabilities = self.cascade(evidence, rows)
        easy = (first < 0.003) & ~right
        kept = ~easy | (self.rng.random(len(rows)) < EASY_SHARE)
        weights = np.where(easy, 1 / EASY_SHARE, 1).astype(np.float32)
        self.parts.append({"features": cheap[kept], "right": right[kept], "weights": weights[kept]})
        seen = ~np.isnan(evidence.features[rows, self.cascade.network_column])
        self.parts.append(
            {"features": evidence.features[rows[seen]], "right": right[seen], "weights": weights[seen] ** 0}
        )
        hard = undecided(first) | (self.rng.random(len(rows)) < np.where(right, 0.3, 0.03))
        if self.keep_windows and hard.any():
            self.parts.append(evidence.look(rows[hard])._asdict() | {"window_right": right[hard]})
        return probabilities

    def reasons(self, features: np.ndarray) -> np.ndarray:
        return np.zeros((len(features), REASONS))


def merged(parts: Sequence[Lessons]) -> Lessons:
    names = {name for part in parts for name in part}
    return {name: np.concatenate([part[name] for part in parts if name in part]) for name in names}


def record_heap(heap: Heap, cascade: CascadeScorer, rng: np.random.Generator, keep_windows: bool) -> Lessons:
    recorder = _Recorder(heap, cascade, rng, keep_windows)
    restore_heap(heap, recorder)
    return merged(recorder.parts)


def fit_trees(material: MaterialName, lessons: Lessons, start: Trees | None = None, **changed: float) -> Trees:
    """New trees, or more trees on top of `start`. `changed` overrides LightGBM's parameters."""
    measured = material_named(material).matcher.features
    names = start.names if start else list(measured)
    parameters = {
        "objective": "binary", "num_iterations": 160, "learning_rate": 0.12, "num_leaves": 40, "min_data_in_leaf": 40,
        "lambda_l2": 5, "max_delta_step": 4, "feature_fraction": 0.6, "max_bin": 127,
        "monotone_constraints": [measured[name] for name in names],
        "deterministic": True, "force_col_wise": True, "num_threads": torch.get_num_threads(), "verbose": -1,
    }  # fmt: skip
    if material == "fresco" and not start:  # its finds differ more from one another, and it has twice the evidence
        parameters |= {"num_iterations": 360, "learning_rate": 0.07, "min_data_in_leaf": 80, "feature_fraction": 0.4}
    features = lessons["features"][:, start.columns] if start else lessons["features"]
    data = lightgbm.Dataset(features, lessons["right"], weight=lessons["weights"], feature_name=names)
    return Trees(
        lightgbm.train(parameters | changed, data, init_model=start.booster if start else None), list(measured)
    )


def _inputs(lessons: Lessons, rows: np.ndarray, turned: bool) -> Samples | Windows:
    """If `turned`, the same seams as seen from the other side."""
    if "grey" in lessons:
        grey = lessons["grey"][rows]
        return Samples(np.ascontiguousarray(grey[..., ::-1, ::-1]) if turned else grey, lessons["alike"][rows])
    windows = Windows(*(lessons[name][rows] for name in Windows._fields))
    if not turned:
        return windows
    codes, *rest = (np.ascontiguousarray(part[:, ::-1, ::-1]) for part in windows)
    return Windows(codes * partner_signs(codes.shape[-1]).astype(np.int8), *rest)


def pair_loss(network: nn.Module, lessons: Lessons, seed: int, step: int) -> Tensor:
    rows = np.random.default_rng([seed, 2, step]).integers(len(lessons["window_right"]), size=PAIRS_PER_STEP)
    windows, device = _inputs(lessons, rows, turned=bool(step % 2)), next(network.parameters()).device
    with mixed_precision(device), torch.random.fork_rng(devices=[]):
        torch.manual_seed(step)  # for the dropout
        logits = network(windows)
    right = torch.from_numpy(lessons["window_right"][rows]).to(device).float()
    return torch.nn.functional.binary_cross_entropy_with_logits(logits, right)
