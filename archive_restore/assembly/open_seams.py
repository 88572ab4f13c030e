"""The seams that have not been joined, with their probabilities, kept up to date as assemblies grow."""

from __future__ import annotations

from functools import partial

import numpy as np

from archive_restore.assembly.found_joins import contest, found_joins
from archive_restore.matching.constraints import pair_keys
from archive_restore.matching.join_scorer import JoinScorer, ScorerInput
from archive_restore.matching.rivals import rival_scores
from archive_restore.matching.seam_matcher import SeamMatcher
from archive_restore.matching.seam_windows import cut_windows
from archive_restore.matching.seams import POSE_HYPOTHESIS

RESCORING_DRIFT = 0.1  # a seam keeps its probability until its `rival_share` or `lone_share` has moved this far
CONTEST_TEMPERATURE = 2  # in units of a seam's score


class OpenSeams:
    def __init__(self, matcher: SeamMatcher, scorer: JoinScorer) -> None:
        self.matcher = matcher
        self.scorer = scorer
        self.seams = matcher.verify(np.empty(0, POSE_HYPOTHESIS))
        self.probabilities = np.empty(0)
        self.rivals = np.empty((0, 2))  # see `rival_scores`

    def add(self, hypotheses: np.ndarray) -> None:
        """Verifies new hypotheses, together with the open seams between the same assemblies, which they may repeat."""
        self._verify_again(self.between_assemblies_of(hypotheses), hypotheses)

    def between_assemblies_of(self, hypotheses: np.ndarray) -> np.ndarray:
        """Whether each open seam is between the same two assemblies as one of these."""
        return np.isin(self._assembly_pairs(self.seams.hypotheses), self._assembly_pairs(hypotheses))

    def refresh(self, changed: np.ndarray) -> None:
        """Verifies the seams of the `changed` fragments again, and drops those that now lie within one assembly."""
        hypotheses = self.seams.hypotheses
        stale = np.isin(hypotheses["a"], changed) | np.isin(hypotheses["b"], changed)
        self._verify_again(stale, np.empty(0, POSE_HYPOTHESIS))

    def as_joins(self, rows: np.ndarray, used: bool = False) -> np.ndarray:
        """Of `FOUND`."""
        hypotheses = self.seams.hypotheses[rows]
        return found_joins(
            hypotheses,
            self.probabilities[rows],
            used=used,
            reasons=self.scorer.reasons(self.seams.features.values[rows]),
            **contest(hypotheses["score"], self.rivals[rows, :, None], CONTEST_TEMPERATURE),
        )

    def _assembly_pairs(self, hypotheses: np.ndarray) -> np.ndarray:
        assembly_of = self.matcher.layout.assembly_of
        return pair_keys(assembly_of[hypotheses["a"]], assembly_of[hypotheses["b"]])

    def _verify_again(self, stale: np.ndarray, new_hypotheses: np.ndarray) -> None:
        hypotheses = np.concatenate([self.seams.hypotheses[stale], new_hypotheses], dtype=POSE_HYPOTHESIS)
        fresh = self.matcher.verify(hypotheses)
        self.seams = self.seams.select(~stale).followed_by(fresh)
        self.probabilities = np.concatenate([self.probabilities[~stale], np.zeros(len(fresh.hypotheses))])
        if len(self.probabilities):
            self._score(self._update_context())

    def _update_context(self) -> np.ndarray:
        """Works out every seam's rivals. Returns the rows that are new or whose context has drifted."""
        layout = self.matcher.layout
        features = self.seams.features
        scores = self.seams.hypotheses["score"]
        self.rivals = rival_scores(self.seams, len(layout.free))
        rival_share = (self.rivals.mean(1) / scores).astype(np.float32)
        lone_share = np.float32(np.mean(layout.assembly_sizes() == 1))

        drift = np.maximum(np.abs(rival_share - features["rival_share"]), np.abs(lone_share - features["lone_share"]))
        is_new = np.isnan(drift)
        rows = np.flatnonzero(is_new | (drift >= RESCORING_DRIFT))

        best_rivals = self.rivals[rows].max(1)
        features["rival_share"][rows] = rival_share[rows]
        features["best_rival_share"][rows] = best_rivals / scores[rows]
        features["lead"][rows] = scores[rows] - best_rivals
        features["lone_share"][rows] = lone_share
        return rows

    def _score(self, rows: np.ndarray) -> None:
        if not len(rows):
            return
        seams = self.seams
        self.matcher.measure_before_scoring(seams, rows)
        windows = partial(cut_windows, self.matcher.outlines, seams)
        self.probabilities[rows] = self.scorer(ScorerInput(seams.hypotheses, seams.features.values, windows), rows)
