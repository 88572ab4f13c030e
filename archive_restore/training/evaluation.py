"""`evaluate`: the whole result's figures, and ShreddingNet's for each stage."""

from __future__ import annotations

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy.stats import rankdata

from archive_restore.archive.archive import Archive
from archive_restore.errors import RestoreError
from archive_restore.export.result import name
from archive_restore.pipeline.inventory import Inventory
from archive_restore.pipeline.recipe import last_facts
from archive_restore.training.scoring import (
    Pair,
    Placement,
    Truth,
    identify,
    posed_pairs,
    read_placements,
    read_truth,
    score,
    share,
)

FINE_THRESHOLD = 0.5  # the paper's


def _precision_and_recall(stage: str, truth: Truth, pairs: Iterable[Pair]) -> dict[str, float]:
    found, wanted = {frozenset(pair) for pair in pairs}, {frozenset(pair) for pair in truth.pairs}
    return {
        f"{stage}_precision": share(len(found & wanted), len(found)),
        f"{stage}_recall": share(len(found & wanted), len(wanted)),
    }


def _read_joins(path: Path, names: dict[str, str]) -> list[tuple[Pair, float, bool]]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as stream:
            rows = [row for row in csv.DictReader(stream) if row["a"] in names and row["b"] in names]
        return [((names[row["a"]], names[row["b"]]), float(row["probability"]), bool(int(row["used"]))) for row in rows]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RestoreError(f"{path}: not a table of joins as `export` writes it ({error!r})") from error


def _first_candidates(archive: Archive, names: dict[str, str]) -> Iterable[Pair]:
    keys = [key for key in last_facts(archive).get("first_candidates", []) if key in archive.entries]
    if not keys:
        raise RestoreError(f"{archive.folder.url}: only a run from scratch keeps the candidates of its search")
    known = [names.get(name("f", fragment)) for fragment in Inventory(archive).ids.tolist()]
    for table in archive.segments.read([archive.segment(key) for key in keys], "candidates"):
        yield from ((one, other) for a, b in table[["a", "b"]].tolist() if (one := known[a]) and (other := known[b]))


def _identified(set_folder: Path, result: Path) -> tuple[Truth, dict[str, Placement], dict[str, str]]:
    """The truth, each true fragment's placement, and the true name of each id."""
    truth = read_truth(set_folder)
    placed = identify(truth, read_placements(result / "placements.csv"))
    return truth, placed, {row.fragment: true_name for true_name, row in placed.items() if row.side != "verso"}


def _right(truth: Truth, placed: dict[str, Placement], joins: list[tuple[Pair, float, bool]]) -> np.ndarray:
    """A join that was used must be in the right pose, however short its seam; any other must be of true neighbours."""
    posed = posed_pairs(truth, placed, (pair for pair, _, used in joins if used), truth.tolerance_px)
    return np.array([p in posed if used else not truth.pairs.isdisjoint({p, p[::-1]}) for p, _, used in joins], bool)


def judged_joins(set_folder: Path, result: Path) -> tuple[np.ndarray, np.ndarray]:
    """The probability of each row of `joins.csv`, and whether it is right."""
    truth, placed, names = _identified(set_folder, result)
    joins = _read_joins(result / "joins.csv", names)
    return np.array([probability for _, probability, _ in joins]), _right(truth, placed, joins)


def evaluate_export(set_folder: Path, result: Path, archive: Archive | None) -> dict[str, float]:
    truth, placed, names = _identified(set_folder, result)
    figures = score(truth, placed)
    if archive:
        figures |= _precision_and_recall("coarse", truth, _first_candidates(archive, names))
    if (result / "joins.csv").exists():
        joins = _read_joins(result / "joins.csv", names)
        right, probabilities = _right(truth, placed, joins), np.array([probability for _, probability, _ in joins])
        figures |= _precision_and_recall("fine", truth, (pair for pair, p, _ in joins if p >= FINE_THRESHOLD))
        figures["fine_precision"] = share(
            right[probabilities >= FINE_THRESHOLD].sum(), (probabilities >= FINE_THRESHOLD).sum()
        )
        if 0 < right.sum() < len(right):
            wins = rankdata(probabilities)[right].sum() - right.sum() * (right.sum() + 1) / 2
            figures["score_auc"] = wins / (right.sum() * (~right).sum())
    return {key: value if isinstance(value, int) else float(value) for key, value in figures.items()}
