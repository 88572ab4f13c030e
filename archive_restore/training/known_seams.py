"""Matches the pairs that people have ruled on afresh, and labels their seams and those seams' rivals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from archive_restore.matching.constraints import among_constraints, pair_keys
from archive_restore.matching.join_scorer import JoinScorer, ScorerInput
from archive_restore.materials.protocol import Material
from archive_restore.materials.training import SAME_STRETCH_PX
from archive_restore.pipeline.loaded_archive import LoadedArchive
from archive_restore.pipeline.suggestions import loose_partition
from archive_restore.retrieval.votes import CANDIDATE, distinct_pairs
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


def label_seams(seams: OpenSeams, asked: np.ndarray, constraints: np.ndarray) -> Labels:
    """The best seam of a right pair is right. Its rivals are wrong, and so is every seam of a wrong pair.

    Only the `asked` pairs are labelled. No pair that is right among all the `constraints` counts as a rival.
    """
    a, b = seams.pairs.T
    keys = pair_keys(a, b)
    best = _best_of_each_pair(keys, seams.scores)
    right_rows = best[among_constraints(asked[asked["right"]], a[best], b[best])]
    of_right_pair = among_constraints(constraints[constraints["right"]], a, b)
    of_wrong_pair = among_constraints(asked[~asked["right"]], a, b)
    groups = np.where(of_wrong_pair, keys, UNLABELLED)
    for row in right_rows:
        groups[_claim_the_stretch_of(seams, row) & ~of_right_pair] = keys[row]
    groups[right_rows] = keys[right_rows]
    return Labels(np.isin(np.arange(len(keys)), right_rows), groups)


def _as_candidates(constraints: np.ndarray) -> np.ndarray:
    candidates = np.zeros(len(constraints), CANDIDATE)
    candidates["a"] = constraints["a"]
    candidates["b"] = constraints["b"]
    return candidates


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
    labels = label_seams(seams, asked, partition.to_local(constraints))
    labelled = labels.groups != UNLABELLED
    _, group_numbers = np.unique(labels.groups[labelled], return_inverse=True)
    return KnownSeams(
        LabelledSeams(features, labels.right, np.ones(len(hypotheses))).take(labelled), group_numbers % FOLDS
    )
