"""Teaches the join classifier from an archive's known joins, for use there or on another archive."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.errors import ArchiveError, VerdictError
from archive_restore.materials.protocol import Material
from archive_restore.materials.registry import DEFAULT_MATERIAL, MATERIAL_BY_CODE, material_named
from archive_restore.materials.scorers import load_trees
from archive_restore.models.trees import Trees
from archive_restore.models.weights import TREES, Weights
from archive_restore.pipeline.loaded_archive import LoadedArchive
from archive_restore.runtime.progress import Progress
from archive_restore.training.join_classifier import LabelledSeams, add_trees, trees_file
from archive_restore.training.known_seams import FOLDS, KnownSeams, measure_known_seams
from archive_restore.training.weights_output import WeightsOutput

PAIRS_PER_BATCH = 40
LEAST_PAIRS = 12
LEAST_PROBABILITY = 1e-6  # so that the log loss stays finite
MORE_TREES = {"num_iterations": 40, "learning_rate": 0.08, "num_leaves": 6, "min_data_in_leaf": 5, "max_delta_step": 0}
TOO_FEW_SEAMS = "too few of the known pairs have a seam: refitting needs right ones, and wrong ones or rivals"


@dataclass(frozen=True)
class Refitted:
    material: str
    right: int  # seams learnt from
    wrong: int  # those ruled wrong, and the rivals of the right ones
    loss_before: float  # mean log loss on held-out seams
    loss_after: float
    adopted: bool


def _commonest(codes: np.ndarray) -> Material:
    return MATERIAL_BY_CODE[int(np.bincount(codes.ravel()).argmax())] if codes.size else DEFAULT_MATERIAL


def _weights_in_use(loaded: LoadedArchive, material: Material) -> Weights:
    every_scale = (level.scale.weights for level in loaded.plan.levels)
    return next(weights for weights in every_scale if weights.material == material.name)


def _measure(loaded: LoadedArchive, material: Material, constraints: np.ndarray, progress: Progress) -> KnownSeams:
    parts = []
    batches = np.array_split(constraints, len(constraints) // PAIRS_PER_BATCH + 1)
    with progress.bar("Measuring known joins", len(batches)) as advance:
        for batch in batches:
            part = measure_known_seams(loaded, material, batch, constraints)
            if part is not None:
                parts.append(part)
            advance()
    if not parts:
        raise VerdictError(TOO_FEW_SEAMS)
    columns = zip(*(part.seams for part in parts), strict=True)
    seams = LabelledSeams._make(np.concatenate(column) for column in columns)
    folds = np.concatenate([part.folds for part in parts])
    if len(set(folds)) < FOLDS or seams.right.all() or not seams.right.any():
        raise VerdictError(TOO_FEW_SEAMS)
    return KnownSeams(seams, folds)


def _held_out_probabilities(material: Material, trees: Trees, known: KnownSeams) -> np.ndarray:
    """Each seam's probability, from trees that were refitted without its fold."""
    probabilities = np.empty(len(known.folds))
    for fold in range(FOLDS):
        held_out = known.folds == fold
        refitted = add_trees(material, trees, known.seams.take(~held_out), MORE_TREES)
        probabilities[held_out] = refitted(known.seams.features[held_out])
    return probabilities


def _log_loss(probabilities: np.ndarray, right: np.ndarray) -> float:
    of_the_truth = np.where(right, probabilities, 1 - probabilities)
    return float(-np.log(np.maximum(of_the_truth, LEAST_PROBABILITY)).mean())


def refit(
    loaded: LoadedArchive, constraints: np.ndarray, material_name: str | None, out: Path, progress: Progress
) -> Refitted:
    """Writes a whole weights folder, which has the archive's own trees unchanged if more of them do no better."""
    archive_url = loaded.archive.folder.url
    if not loaded.is_embedded:
        raise ArchiveError(f"{archive_url} has fragments that are not described yet: use `run` first")
    codes = loaded.loose.placed["material"][[constraints["a"], constraints["b"]]]  # (2, pairs)
    material = material_named(material_name) if material_name else _commonest(codes)
    constraints = constraints[(codes == material.code).all(0)]
    if len(constraints) < LEAST_PAIRS:
        raise VerdictError(
            f"refitting needs {LEAST_PAIRS} known pairs of {material.name} pieces, and there are {len(constraints)}"
        )
    weights = _weights_in_use(loaded, material)
    known_pairs = sorted(constraints[["a", "b", "right"]].tolist())
    training = digest(archive_url, known_pairs, weights.digest(*sorted(weights.files)))
    output = WeightsOutput(out.expanduser(), training)
    output.check(weights.files)

    known = _measure(loaded, material, constraints, progress)
    right = known.seams.right
    trees = load_trees(weights)
    loss_before = _log_loss(trees(known.seams.features), right)
    loss_after = _log_loss(_held_out_probabilities(material, trees, known), right)
    adopted = loss_after < loss_before
    files = dict(weights.files)
    if adopted:
        files[TREES] = trees_file(add_trees(material, trees, known.seams, MORE_TREES))
    output.write(files)
    return Refitted(material.name, int(right.sum()), int((~right).sum()), loss_before, loss_after, adopted)
