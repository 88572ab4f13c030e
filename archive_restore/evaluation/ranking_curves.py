"""How well a ranking of joins does, and whether its probabilities mean what they say."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

LEAST_CALIBRATED = 0.1  # rows at or below this probability are left out of the calibration
BIN_EDGES = np.linspace(LEAST_CALIBRATED, 1, 10)


class Curve(NamedTuple):
    """Going down a ranking."""

    recall: np.ndarray
    precision: np.ndarray

    def precision_at(self, recall: float) -> float:
        return float(self.precision[self.recall >= recall].max(initial=0))

    def recall_at(self, precision: float) -> float:
        return float(self.recall[self.precision >= precision].max(initial=0))


class Reliability(NamedTuple):
    """For each bin of probability that has any rows."""

    row_counts: np.ndarray
    stated: np.ndarray  # their mean probability
    found: np.ndarray  # the share of them that is right

    @property
    def calibration_error(self) -> float:
        return float(self.row_counts @ np.abs(self.stated - self.found) / max(self.row_counts.sum(), 1))


def precision_recall(scores: np.ndarray, right: np.ndarray, wanted: np.ndarray, total: int) -> Curve:
    """`wanted` marks the right rows that are among the `total` true pairs. Rows of one score count together."""
    order = np.argsort(-np.nan_to_num(scores, nan=-np.inf), kind="stable")
    ranked_scores = scores[order]
    last_of_its_score = np.ones(len(order), bool)
    last_of_its_score[:-1] = ranked_scores[1:] != ranked_scores[:-1]
    recall = np.cumsum(wanted[order]) / max(total, 1)
    precision = np.cumsum(right[order]) / np.arange(1, len(order) + 1)
    return Curve(recall[last_of_its_score], precision[last_of_its_score])


def reliability(probabilities: np.ndarray, right: np.ndarray) -> Reliability:
    kept = probabilities > LEAST_CALIBRATED
    bins = np.searchsorted(BIN_EDGES[1:-1], probabilities[kept])
    counts = np.bincount(bins)
    filled = counts > 0
    stated = np.bincount(bins, probabilities[kept])[filled] / counts[filled]
    found = np.bincount(bins, right[kept])[filled] / counts[filled]
    return Reliability(counts[filled], stated, found)


def area_under_roc(scores: np.ndarray, right: np.ndarray) -> float:
    """The chance that a right row outscores a wrong one. There must be some of each."""
    right_count = right.sum()
    wrong_count = len(right) - right_count
    wins = rankdata(scores)[right].sum() - right_count * (right_count + 1) / 2
    return wins / (right_count * wrong_count)
