"""Teaches the join classifier from an archive's known joins, for use there or on another archive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from archive_restore.archive.folders import open_folder
from archive_restore.errors import ArchiveError, VerdictError
from archive_restore.matching.constraints import among_constraints, pair_keys
from archive_restore.matching.join_scorer import Evidence, JoinScorer
from archive_restore.materials.registry import material_named
from archive_restore.materials.scorers import load_trees
from archive_restore.models.weights import TREES
from archive_restore.pipeline.apply_verdicts import Amender
from archive_restore.pipeline.suggestions import loose_unit
from archive_restore.runtime.progress import Progress
from archive_restore.settings import MATERIALS, MaterialName
from archive_restore.training.join_classifier import Lessons, fit_trees, merged

PAIRS_PER_UNIT = 40
FOLDS, LEAST_PAIRS = 4, 12
SAME_STRETCH_PX = 16.0
MORE_TREES = {"num_iterations": 40, "learning_rate": 0.08, "num_leaves": 6, "min_data_in_leaf": 5, "max_delta_step": 0}


@dataclass(frozen=True)
class Refitted:
    material: MaterialName
    right: int  # seams learnt from
    wrong: int  # those ruled wrong, and the rivals of the right ones
    loss_before: float  # mean log loss on held-out seams
    loss_after: float
    adopted: bool


@dataclass
class _Witness:
    scorer: JoinScorer
    seen: list[Evidence] = field(default_factory=list)

    def __call__(self, evidence: Evidence, rows: np.ndarray) -> np.ndarray:
        self.seen.append(evidence)
        return self.scorer(evidence, rows)

    def reasons(self, features: np.ndarray) -> np.ndarray:
        return self.scorer.reasons(features)


def _lessons(amender: Amender, asked: np.ndarray, constraints: np.ndarray) -> Lessons:
    """The seams of the `asked` pairs. Of a right pair's, the best is right, and any that claims the same edge wrong."""
    from archive_restore.retrieval.votes import CANDIDATE, distinct_pairs

    ends = np.union1d(asked["a"], asked["b"])
    if not (loaded := loose_unit(amender, ends, ends)):
        return {}
    (unit, found), witness = loaded, _Witness(loaded[0].scorer)
    asked, constraints, assembler = (
        unit.inward(asked),
        unit.inward(constraints),
        material_named(unit.batch.material).matcher.new_assembler(
            unit.batch, unit.layout, witness, unit.context.settings
        ),
    )
    named = np.zeros(len(asked), CANDIDATE)
    named["a"], named["b"] = asked["a"], asked["b"]
    assembler.consider(distinct_pairs(np.concatenate([found, named])))
    if not witness.seen:
        return {}
    seeds, features, _ = witness.seen[-1]
    pairs, places = (
        np.stack([seeds["a"], seeds["b"]], 1),
        np.stack([seeds["rotation"] * seeds["place"] + seeds["translation"], seeds["place"]], 1),
    )
    edges: Any = getattr(assembler, "pairs", None)  # a strip's seam takes its whole edge
    places = places if edges is None else edges * 2 * SAME_STRETCH_PX
    keys, order = pair_keys(*pairs.T), np.argsort(-features[:, 0], kind="stable")
    best = order[np.unique(keys[order], return_index=True)[1]]
    right = best[among_constraints(asked[asked["right"]], *pairs[best].T)]
    groups = np.where(among_constraints(asked[~asked["right"]], *pairs.T), keys, -1)
    for row in right:
        claims = (pairs[..., None] == pairs[row]) & (np.abs(places[..., None] - places[row]) < SAME_STRETCH_PX)
        groups[claims.any((1, 2)) & ~among_constraints(constraints[constraints["right"]], *pairs.T)] = keys[row]
    groups[right] = keys[right]
    kept = np.flatnonzero(groups >= 0)
    folds = np.unique(groups[kept], return_inverse=True)[1] % FOLDS
    return {"features": features[kept], "right": np.isin(kept, right), "weights": np.ones(len(kept)), "folds": folds}


def _log_loss(probabilities: np.ndarray, right: np.ndarray) -> float:
    return float(-np.log(np.maximum(np.where(right, probabilities, 1 - probabilities), 1e-6)).mean())


def refit(
    amender: Amender, constraints: np.ndarray, material: MaterialName | None, out: Path, progress: Progress
) -> Refitted:
    """Writes a whole weights folder, which has the archive's own trees unchanged if more of them do no better."""
    if not amender.ready:
        raise ArchiveError(f"{amender.archive.folder.url} has fragments that are not described yet: use `run` first")
    kinds = amender.loose.placed["material"][[constraints["a"], constraints["b"]]]
    material = material or MATERIALS[np.bincount(kinds.ravel(), minlength=1).argmax()]
    constraints = constraints[(kinds == MATERIALS.index(material)).all(0)]
    if len(constraints) < LEAST_PAIRS:
        raise VerdictError(
            f"refitting needs {LEAST_PAIRS} known pairs of {material} pieces, and there are {len(constraints)}"
        )
    parts: list[Lessons] = []
    batches: Sequence[np.ndarray] = np.array_split(constraints, len(constraints) // PAIRS_PER_UNIT + 1)
    with progress.bar("Measuring known joins", len(batches)) as advance:
        for batch in batches:
            parts.append(_lessons(amender, batch, constraints))
            advance()
    lessons = merged(parts)
    if len(set(lessons.get("folds", []))) < FOLDS or len(set(lessons["right"])) < 2:
        raise VerdictError(
            "too few of the known pairs have a seam: refitting needs right ones, and wrong ones or rivals"
        )
    weights = next(level.scale.weights for level in amender.recipe.levels if level.scale.weights.material == material)
    trees, held_out = load_trees(weights), np.empty(len(lessons["right"]))
    for fold in (lessons["folds"] == fold for fold in range(FOLDS)):
        rest = {name: values[~fold] for name, values in lessons.items()}
        held_out[fold] = fit_trees(material, rest, trees, **MORE_TREES)(lessons["features"][fold])
    before, after = (_log_loss(stated, lessons["right"]) for stated in (trees(lessons["features"]), held_out))
    files = dict(weights.files)
    if after < before:
        files[TREES] = fit_trees(material, lessons, trees, **MORE_TREES).booster.model_to_string().encode()
    open_folder(out).write(files)
    return Refitted(
        material, int(lessons["right"].sum()), int((~lessons["right"]).sum()), before, after, after < before
    )
