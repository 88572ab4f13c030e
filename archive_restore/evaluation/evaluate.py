"""`evaluate`: the whole result's figures, and ShreddingNet's for each stage."""

from __future__ import annotations

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from archive_restore.archive.archive import Archive
from archive_restore.errors import RestoreError
from archive_restore.evaluation import ranking_curves as curves
from archive_restore.evaluation.scoring import (
    Pair,
    Placement,
    Truth,
    identify,
    in_the_plane,
    read_placements,
    read_truth,
    right_pairs,
    score,
    share,
)
from archive_restore.results.inventory import Inventory
from archive_restore.results.result import name
from archive_restore.results.stored_result import last_metadata

FINE_THRESHOLD = 0.5  # the paper's


class _Row(NamedTuple):
    pair: Pair
    probability: float
    used: bool
    ribbon_error: float


def _precision_and_recall(stage: str, truth: Truth, pairs: Iterable[Pair]) -> dict[str, float]:
    found, wanted = {frozenset(pair) for pair in pairs}, {frozenset(pair) for pair in truth.pairs}
    return {
        f"{stage}_precision": share(len(found & wanted), len(found)),
        f"{stage}_recall": share(len(found & wanted), len(wanted)),
    }


def _read_joins(path: Path, names: dict[str, str]) -> list[_Row]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as stream:
            rows = [row for row in csv.DictReader(stream) if row["a"] in names and row["b"] in names]
        return [
            _Row(
                (names[r["a"]], names[r["b"]]),
                float(r["probability"]),
                r["used"] == "1",
                float(r.get("ribbon_error") or "nan"),
            )
            for r in rows
        ]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RestoreError(f"{path}: not a table of joins as `export` writes it ({error!r})") from error


def _first_candidates(archive: Archive, names: dict[str, str]) -> Iterable[Pair]:
    keys = [key for key in last_metadata(archive).get("first_candidates", []) if key in archive.entries]
    if not keys:
        raise RestoreError(f"{archive.folder.url}: only a run from scratch keeps the candidates of its search")
    known = [names.get(name("f", fragment)) for fragment in Inventory(archive).ids.tolist()]
    for table in archive.segments.read([archive.segment(key) for key in keys], "candidates"):
        yield from ((one, other) for a, b in table[["a", "b"]].tolist() if (one := known[a]) and (other := known[b]))


def _identified(set_folder: Path, result: Path) -> tuple[Truth, dict[str, Placement], dict[str, str]]:
    """The truth, each true fragment's placement, and the true name of each id."""
    truth = read_truth(set_folder)
    rows = read_placements(result / "placements.csv")
    placed = identify(truth, in_the_plane(truth, rows, result / "solids.csv") if truth.solids else rows)
    return truth, placed, {row.fragment: true_name for true_name, row in placed.items() if row.side != "verso"}


def _right(truth: Truth, placed: dict[str, Placement], joins: list[_Row]) -> np.ndarray:
    """A join that was used must be in the right pose, however short its seam; any other must be of true neighbours."""
    posed = right_pairs(truth, placed, [row.pair for row in joins if row.used])
    return np.array([p in posed if used else not truth.pairs.isdisjoint({p, p[::-1]}) for p, _, used, _ in joins], bool)


def judged_joins(set_folder: Path, result: Path) -> tuple[np.ndarray, np.ndarray]:
    """The probability of each row of `joins.csv`, and whether it is right."""
    truth, placed, names = _identified(set_folder, result)
    joins = _read_joins(result / "joins.csv", names)
    return np.array([row.probability for row in joins]), _right(truth, placed, joins)


def evaluate_export(set_folder: Path, result: Path, archive: Archive | None, plot: Path | None) -> dict[str, float]:
    truth, placed, names = _identified(set_folder, result)
    figures = score(truth, placed)
    if archive:
        figures |= _precision_and_recall("coarse", truth, _first_candidates(archive, names))
    if (result / "joins.csv").exists():
        joins = _read_joins(result / "joins.csv", names)
        right, probabilities = _right(truth, placed, joins), np.array([row.probability for row in joins])
        figures |= _precision_and_recall(
            "fine", truth, (row.pair for row in joins if row.probability >= FINE_THRESHOLD)
        )
        figures["fine_precision"] = share(
            right[probabilities >= FINE_THRESHOLD].sum(), (probabilities >= FINE_THRESHOLD).sum()
        )
        if 0 < right.sum() < len(right):
            wins = rankdata(probabilities)[right].sum() - right.sum() * (right.sum() + 1) / 2
            figures["score_auc"] = wins / (right.sum() * (~right).sum())
        wanted = right & np.array([not truth.pairs.isdisjoint({row.pair, row.pair[::-1]}) for row in joins], bool)
        rankings = {
            "Our probability": probabilities,
            "Ribbon-matcher error": -np.array([row.ribbon_error for row in joins]),
        }
        drawn = {
            name: curves.precision_recall(scores, right, wanted, len(truth.pairs))
            for name, scores in rankings.items()
            if np.isfinite(scores).any()
        }
        for prefix, curve in zip(("", "ribbon_"), drawn.values(), strict=False):
            figures[f"{prefix}precision_at_half_recall"] = curves.precision_at(curve, 0.5)
            figures[f"{prefix}recall_at_precision_95"] = curves.recall_at(curve, 0.95)
        figures["calibration_error"] = curves.calibration_error(probabilities, right)
        if plot:
            curves.draw_curves(plot, drawn, probabilities, right)
    return {key: value if isinstance(value, int) else float(value) for key, value in figures.items()}
