"""Matches the pairs that people have ruled on afresh, and labels their seams and those seams' rivals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from archive_restore.geometry.poses import invert
from archive_restore.matching.constraints import among_constraints, pair_keys, same_poses
from archive_restore.matching.join_scorer import JoinScorer, ScorerInput
from archive_restore.materials.protocol import Material
from archive_restore.materials.training import SAME_STRETCH_PX
from archive_restore.pipeline.loaded_archive import LoadedArchive
from archive_restore.pipeline.suggestions import loose_partition
from archive_restore.retrieval.votes import CANDIDATE, distinct_pairs
from archive_restore.stages.loaded_partition import LoadedPartition
from archive_restore.training.join_classifier import LabelledSeams

FOLDS = 4
UNLABELLED = -1


class KnownSeams(NamedTuple):
    seams: LabelledSeams
    folds: np.ndarray  # a right seam and its rivals are held out together


class OpenSeams(NamedTuple):
    pairs: np.ndarray  # (seams, 2): the two fragments of each
    places: np.ndarray  # (seams, 2): where it lies on each of them
    scores: np.ndarray


class Labels(NamedTuple):
    right: np.ndarray
    groups: np.ndarray  # the key of the known pair that each seam is labelled by, or `UNLABELLED`


@dataclass
class _Witness:
    """A join scorer that passes on another's probabilities, and keeps the last seams that it was shown."""

    scorer: JoinScorer
    last_seen: ScorerInput | None = None

    def __call__(self, seams: ScorerInput, rows: np.ndarray) -> np.ndarray:
        self.last_seen = seams
        return self.scorer(seams, rows)

    def reasons(self, features: np.ndarray) -> np.ndarray:
        return self.scorer.reasons(features)


def _best_of_each_pair(keys: np.ndarray, scores: np.ndarray) -> np.ndarray:
    best_first = np.argsort(-scores, kind="stable")
    _, firsts = np.unique(keys[best_first], return_index=True)
    return best_first[firsts]


def _claim_the_stretch_of(seams: OpenSeams, row: int) -> np.ndarray:
    """Which seams lie where this one does, on either of its fragments."""
    same_fragment = seams.pairs[..., None] == seams.pairs[row]
    same_place = np.abs(seams.places[..., None] - seams.places[row]) < SAME_STRETCH_PX
    return (same_fragment & same_place).any((1, 2))


def seams_meant(hypotheses: np.ndarray, asked: np.ndarray, centres: np.ndarray, areas_px: np.ndarray) -> np.ndarray:
    """(seams, asked): whether each verdict is about each seam. One with a pose is about the seams in that pose alone.

    `centres` and `areas_px` are by fragment.
    """
    seam_keys = pair_keys(hypotheses["a"], hypotheses["b"])
    meant = seam_keys[:, None] == pair_keys(asked["a"], asked["b"])
    rows, numbers = np.nonzero(meant & ~np.isnan(asked["rotation"]))
    seams = hypotheses[rows]
    stated = asked[numbers]
    swapped = stated["a"] != seams["a"]
    other_way = stated[swapped]
    stated["rotation"][swapped], stated["translation"][swapped] = invert(
        (other_way["rotation"], other_way["translation"])
    )
    meant[rows, numbers] = same_poses(seams, stated, centres[seams["b"]], areas_px[seams["b"]])
    return meant


def label_seams(seams: OpenSeams, asked: np.ndarray, meant: np.ndarray, constraints: np.ndarray) -> Labels:
    """The best seam that a `right` is about is right. Its rivals are wrong, and so is every seam that a ban is about.

    `meant` is `seams_meant` for the `asked`. No pair that is right among all the `constraints` counts as a rival.
    """
    a, b = seams.pairs.T
    keys = pair_keys(a, b)
    ruled_right = np.flatnonzero(meant[:, asked["right"]].any(1))
    right_rows = ruled_right[_best_of_each_pair(keys[ruled_right], seams.scores[ruled_right])]
    of_right_pair = among_constraints(constraints[constraints["right"]], a, b)
    ruled_wrong = meant[:, ~asked["right"]].any(1)
    groups = np.where(ruled_wrong, keys, UNLABELLED)
    for row in right_rows:
        groups[_claim_the_stretch_of(seams, row) & ~of_right_pair] = keys[row]
    groups[right_rows] = keys[right_rows]
    return Labels(np.isin(np.arange(len(keys)), right_rows), groups)


def _as_candidates(constraints: np.ndarray) -> np.ndarray:
    candidates = np.zeros(len(constraints), CANDIDATE)
    candidates["a"] = constraints["a"]
    candidates["b"] = constraints["b"]
    return candidates


def _shapes(loaded: LoadedArchive, partition: LoadedPartition) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the area of each member, in working pixels."""
    fragments = loaded.inventory.batches.fragments[loaded.inventory.live[partition.members]]
    zooms = loaded.plan.scales[partition.members] * partition.context.scale.zoom
    return (fragments["centre"] - fragments["origin"]) * zooms, fragments["area_px"] * zooms**2


def measure_known_seams(
    loaded: LoadedArchive, material: Material, asked: np.ndarray, constraints: np.ndarray
) -> KnownSeams | None:
    """The labelled seams of the `asked` pairs as loose pieces, or None if they have no seam at all."""
    fragments = np.union1d(asked["a"], asked["b"])
    loose = loose_partition(loaded, fragments, fragments)
    if not loose:
        return None
    partition, retrieved = loose
    asked = partition.to_local(asked)
    witness = _Witness(partition.scorer)
    assembler = partition.new_assembler(witness)
    assembler.add_candidates(distinct_pairs(np.concatenate([retrieved, _as_candidates(asked)])))
    if witness.last_seen is None:
        return None

    hypotheses = witness.last_seen.hypotheses
    features = witness.last_seen.features
    seams = OpenSeams(
        pairs=np.stack([hypotheses["a"], hypotheses["b"]], axis=1),
        places=material.trainer.seam_places(assembler, hypotheses),
        scores=features[:, list(material.matcher.features).index("score")],
    )
    centres, areas_px = _shapes(loaded, partition)
    meant = seams_meant(hypotheses, asked, centres, areas_px)
    labels = label_seams(seams, asked, meant, partition.to_local(constraints))
    labelled = labels.groups != UNLABELLED
    _, group_numbers = np.unique(labels.groups[labelled], return_inverse=True)
    return KnownSeams(
        LabelledSeams(features, labels.right, np.ones(len(hypotheses))).take(labelled), group_numbers % FOLDS
    )
