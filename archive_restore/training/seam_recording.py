"""Records the seams that are met in restoring a practice heap, with their truth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from archive_restore.matching.join_scorer import CascadeScorer, ScorerInput, undecided
from archive_restore.materials.training import PracticeHeap
from archive_restore.models.trees import REASONS
from archive_restore.training.join_classifier import LabelledSeams

EASY_BELOW = 0.003  # a wrong seam with a lower probability is plainly wrong
EASY_SHARE = 0.1  # only this share of those is kept, with a weight to match
DECIDED_RIGHT_SHARE = 0.3  # the pair network learns from every undecided seam, and from these shares of the others
DECIDED_WRONG_SHARE = 0.03
PAIR_LABELS = "window_right"

# Arrays by name, as a checkpoint holds them. The fields of `LabelledSeams` are for the trees. `PAIR_LABELS` and the
# fields of the pair network's input are for that network, and have rows of their own.
Recording = dict[str, np.ndarray]


def merged(recordings: Sequence[Recording]) -> Recording:
    names = {name for recording in recordings for name in recording}
    return {name: np.concatenate([part[name] for part in recordings if name in part]) for name in names}


def labelled_seams(recording: Recording) -> LabelledSeams:
    return LabelledSeams._make(recording[name] for name in LabelledSeams._fields)


@dataclass
class _Recorder:
    """A join scorer that passes on a cascade's probabilities, and notes what it was shown."""

    heap: PracticeHeap
    cascade: CascadeScorer
    rng: np.random.Generator
    with_pair_inputs: bool
    parts: list[Recording] = field(default_factory=list)
    seen: set[tuple[int, int, complex]] = field(default_factory=set)  # the seams whose pair inputs have been noted

    def __call__(self, seams: ScorerInput, rows: np.ndarray) -> np.ndarray:
        right = self.heap.right(seams.hypotheses[rows])
        cheap_features = seams.features[rows]
        cheap_features[:, self.cascade.from_network] = np.nan
        first_opinion = self.cascade.trees(cheap_features)
        probabilities = self.cascade(seams, rows)  # this fills in the pair network's feature, where it is asked
        self._note_without_network(cheap_features, right, first_opinion)
        self._note_with_network(seams.features[rows], right)
        self._note_pair_inputs(seams, rows, right, first_opinion)
        return probabilities

    def reasons(self, features: np.ndarray) -> np.ndarray:
        return np.zeros((len(features), REASONS))

    def _note_without_network(self, features: np.ndarray, right: np.ndarray, first_opinion: np.ndarray) -> None:
        easy = (first_opinion < EASY_BELOW) & ~right
        kept = ~easy | (self.rng.random(len(right)) < EASY_SHARE)
        weights = np.where(easy, 1 / EASY_SHARE, 1).astype(np.float32)
        self.parts.append(LabelledSeams(features, right, weights).take(kept)._asdict())

    def _note_with_network(self, features: np.ndarray, right: np.ndarray) -> None:
        asked = ~np.isnan(features[:, self.cascade.network_column])
        self.parts.append(LabelledSeams(features, right, np.ones(len(right), np.float32)).take(asked)._asdict())

    def _note_pair_inputs(
        self, seams: ScorerInput, rows: np.ndarray, right: np.ndarray, first_opinion: np.ndarray
    ) -> None:
        by_chance = self.rng.random(len(rows)) < np.where(right, DECIDED_RIGHT_SHARE, DECIDED_WRONG_SHARE)
        keys = seams.hypotheses[rows][["a", "b", "rotation"]].tolist()
        is_new = np.array([key not in self.seen for key in keys])
        chosen = is_new & (undecided(seams, rows, first_opinion) | by_chance)
        if self.with_pair_inputs and chosen.any():
            self.seen.update(compress(keys, chosen))
            self.parts.append(seams.network_input(rows[chosen])._asdict() | {PAIR_LABELS: right[chosen]})


def record_heap(
    heap: PracticeHeap, cascade: CascadeScorer, rng: np.random.Generator, with_pair_inputs: bool
) -> Recording:
    recorder = _Recorder(heap, cascade, rng, with_pair_inputs)
    heap.restore(recorder)
    return merged(recorder.parts)
