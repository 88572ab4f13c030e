"""`evaluate`: the whole result's figures, and ShreddingNet's for each stage."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.errors import RestoreError
from archive_restore.evaluation.curve_plots import draw_curves
from archive_restore.evaluation.exported_tables import JoinRow, read_joins, read_placements, read_solid_poses
from archive_restore.evaluation.ranking_curves import Curve, area_under_roc, precision_recall, reliability
from archive_restore.evaluation.scoring import Placed, identify, in_the_plane, right_pairs, score, share
from archive_restore.evaluation.suggested_pairs import suggested_recall
from archive_restore.evaluation.truth import Pair, Truth, read_truth
from archive_restore.results.inventory import Inventory
from archive_restore.results.output_ids import fragment_name
from archive_restore.results.stored_result import last_metadata

FINE_THRESHOLD = 0.5  # the paper's


@dataclass(frozen=True)
class _Comparison:
    """An export beside its truth."""

    truth: Truth
    placed: Placed
    true_names: dict[str, str]  # by the fragment's id in the export


@dataclass(frozen=True)
class _JudgedJoins:
    rows: list[JoinRow]
    probabilities: np.ndarray
    right: np.ndarray


class _Ranking(NamedTuple):
    label: str  # in the plot
    prefix: str  # of its figures' names
    curve: Curve


def evaluate_export(set_folder: Path, result: Path, archive: Archive | None, plot: Path | None) -> dict[str, float]:
    comparison = _compare(set_folder, result)
    truth = comparison.truth
    figures = score(truth, comparison.placed)
    if archive:
        figures |= _coarse_figures(truth, _first_candidates(archive, comparison.true_names))
    if (result / "joins.csv").exists():
        joins = _judge_joins(comparison, result)
        rankings = _rankings(truth, joins)
        calibration = reliability(joins.probabilities, joins.right)
        figures |= _fine_figures(truth, joins)
        if not truth.gives_only_order and not truth.solids:
            figures["suggested_recall"] = suggested_recall(truth, comparison.placed, joins.rows)
        for ranking in rankings:
            figures[f"{ranking.prefix}precision_at_half_recall"] = ranking.curve.precision_at(0.5)
            figures[f"{ranking.prefix}recall_at_precision_95"] = ranking.curve.recall_at(0.95)
        figures["calibration_error"] = calibration.calibration_error
        if plot:
            draw_curves(plot, {ranking.label: ranking.curve for ranking in rankings}, calibration)
    return {key: value if isinstance(value, int) else float(value) for key, value in figures.items()}


def judged_joins(set_folder: Path, result: Path) -> tuple[np.ndarray, np.ndarray]:
    """The probability of each row of `joins.csv`, and whether it is right."""
    joins = _judge_joins(_compare(set_folder, result), result)
    return joins.probabilities, joins.right


def _compare(set_folder: Path, result: Path) -> _Comparison:
    truth = read_truth(set_folder)
    placements = read_placements(result / "placements.csv")
    if truth.solids:
        placements = in_the_plane(truth, placements, read_solid_poses(result / "solids.csv"))
    placed = identify(truth, placements)
    true_names = {row.fragment: true_name for true_name, row in placed.items() if row.side != "verso"}
    return _Comparison(truth, placed, true_names)


def _judge_joins(comparison: _Comparison, result: Path) -> _JudgedJoins:
    """A join that was used must be in the right pose, however short its seam; any other must be of true neighbours."""
    truth = comparison.truth
    rows = read_joins(result / "joins.csv", comparison.true_names)
    posed = right_pairs(truth, comparison.placed, [row.pair for row in rows if row.used])
    right = [row.pair in posed if row.used else truth.are_neighbours(row.pair) for row in rows]
    return _JudgedJoins(rows, np.array([row.probability for row in rows]), np.array(right, bool))


def _first_candidates(archive: Archive, true_names: dict[str, str]) -> Iterator[Pair]:
    keys = [key for key in last_metadata(archive).get("first_candidates", []) if key in archive.entries]
    if not keys:
        raise RestoreError(f"{archive.folder.url}: only a run from scratch keeps the candidates of its search")
    names = [true_names.get(fragment_name(fragment)) for fragment in Inventory(archive).ids.tolist()]
    for table in archive.segments.read([archive.segment(key) for key in keys], "candidates"):
        for a, b in table[["a", "b"]].tolist():
            name_a = names[a]
            name_b = names[b]
            if name_a and name_b:
                yield name_a, name_b


def _unordered(pairs: Iterable[Pair]) -> set[frozenset[str]]:
    return {frozenset(pair) for pair in pairs}


def _coarse_figures(truth: Truth, candidates: Iterable[Pair]) -> dict[str, float]:
    found = _unordered(candidates)
    wanted = _unordered(truth.pairs)
    hits = len(found & wanted)
    return {"coarse_precision": share(hits, len(found)), "coarse_recall": share(hits, len(wanted))}


def _fine_figures(truth: Truth, joins: _JudgedJoins) -> dict[str, float]:
    accepted = joins.probabilities >= FINE_THRESHOLD
    found = _unordered(row.pair for row in joins.rows if row.probability >= FINE_THRESHOLD)
    wanted = _unordered(truth.pairs)
    figures = {
        "fine_precision": share(joins.right[accepted].sum(), accepted.sum()),
        "fine_recall": share(len(found & wanted), len(wanted)),
    }
    if joins.right.any() and not joins.right.all():
        figures["score_auc"] = area_under_roc(joins.probabilities, joins.right)
    return figures


def _rankings(truth: Truth, joins: _JudgedJoins) -> list[_Ranking]:
    """By probability, and by the ribbon-matcher's error, each if any row has one."""
    wanted = joins.right & np.array([truth.are_neighbours(row.pair) for row in joins.rows], bool)
    ribbon_scores = -np.array([row.ribbon_error for row in joins.rows])
    scorings = [("Our probability", "", joins.probabilities), ("Ribbon-matcher error", "ribbon_", ribbon_scores)]
    return [
        _Ranking(label, prefix, precision_recall(scores, joins.right, wanted, len(truth.pairs)))
        for label, prefix, scores in scorings
        if np.isfinite(scores).any()
    ]
