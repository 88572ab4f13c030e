"""How well a ranking of joins does, and whether its probabilities mean what they say."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

LEAST_CALIBRATED = 0.1
BINS = np.linspace(LEAST_CALIBRATED, 1, 10)

Curve = tuple[np.ndarray, np.ndarray]  # recall and precision, going down a ranking


def precision_recall(scores: np.ndarray, right: np.ndarray, wanted: np.ndarray, total: int) -> Curve:
    """`wanted` marks the right rows that are among the `total` true pairs. Rows of one score count together."""
    order = np.argsort(-np.nan_to_num(scores, nan=-np.inf), kind="stable")
    last = np.r_[scores[order][1:] != scores[order][:-1], True][: len(order)]
    return (np.cumsum(wanted[order]) / max(total, 1))[last], (np.cumsum(right[order]) / np.arange(1, len(order) + 1))[
        last
    ]


def precision_at(curve: Curve, recall: float) -> float:
    return float(curve[1][curve[0] >= recall].max(initial=0))


def recall_at(curve: Curve, precision: float) -> float:
    return float(curve[0][curve[1] >= precision].max(initial=0))


def reliability(probabilities: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each tenth of probability above the first that has any rows: their count, mean, and share right."""
    kept = probabilities > LEAST_CALIBRATED
    bins = np.searchsorted(BINS[1:-1], probabilities[kept])
    counts, stated, found = (np.bincount(bins, weights) for weights in (None, probabilities[kept], right[kept]))
    return counts[counts > 0], stated[counts > 0] / counts[counts > 0], found[counts > 0] / counts[counts > 0]


def calibration_error(probabilities: np.ndarray, right: np.ndarray) -> float:
    counts, stated, found = reliability(probabilities, right)
    return float(counts @ np.abs(stated - found) / max(counts.sum(), 1))


def draw_curves(path: Path, curves: Mapping[str, Curve], probabilities: np.ndarray, right: np.ndarray) -> None:
    from matplotlib.figure import Figure

    figure = Figure((11, 5), layout="constrained")
    ranking, diagram = figure.subplots(1, 2)
    for name, curve in curves.items():
        ranking.plot(*curve, label=name)
    ranking.set(title="Precision and recall", xlabel="Recall", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.02))
    ranking.legend(loc="lower left")
    counts, stated, found = reliability(probabilities, right)
    diagram.plot([0, 1], [0, 1], ":", color="grey")
    diagram.errorbar(stated, found, np.sqrt(stated * (1 - stated) / counts), marker="o")
    for count, x, y in zip(counts, stated, found, strict=True):
        diagram.annotate(f"{count:,}", (x, y), (-4, 7), textcoords="offset points", ha="right", fontsize=8)
    title = f"Reliability, with rows in each bin: error {calibration_error(probabilities, right):.3f}"
    diagram.set(title=title, xlabel="Stated probability", ylabel="Share right", xlim=(0, 1.02), ylim=(-0.02, 1.07))
    figure.savefig(path)
