"""The seams that have not been joined, with their probabilities, kept up to date as assemblies grow."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.special import logit

from archive_restore.assembly.found_joins import contest, found_joins
from archive_restore.matching.constraints import pair_keys
from archive_restore.matching.join_scorer import JoinScorer, ScorerInput
from archive_restore.matching.loop_features import LOOP_RECORD, measure_loops
from archive_restore.matching.rivals import contested_shares, rival_scores
from archive_restore.matching.seam_matcher import SeamMatcher
from archive_restore.matching.seams import POSE_HYPOTHESIS

RESCORING_DRIFT = 0.1  # a seam keeps its probability until its `rival_share` or `lone_share` has moved this far
CONTEST_TEMPERATURE = 2  # in units of a seam's score
CLOSE_RIVAL_SHARE = 0.75  # of a seam's score: a rival with this much may have the very same shape
OUTRIGHT_SHARE = 0.85  # of its probability, which a seam must keep beside its rivals to be joined
NETWORK_FLOOR = -4.0  # a rival with a lower logit, or none, is no rival in the pair network's eyes
NETWORK_LEAD_DRIFT = 0.5
LEAST_FOR_LOOPS = 0.004  # a seam that is less likely by itself is not tried in loops


class OpenSeams:
    def __init__(self, matcher: SeamMatcher, scorer: JoinScorer) -> None:
        self.matcher = matcher
        self.scorer = scorer
        self.seams = matcher.verify(np.empty(0, POSE_HYPOTHESIS))
        self.stated = np.empty(0)  # each seam's probability as the scorer gave it
        self.probabilities = np.empty(0)  # and what it keeps of that beside its rivals
        self.without_loops = np.empty(0)  # each seam's probability before it was tried in loops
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

    def look_for_loops(self) -> None:
        """Tries the seams that have not been tried yet in loops through a third piece, and scores them again."""
        features = self.seams.features
        rows = np.flatnonzero(self.without_loops >= LEAST_FOR_LOOPS)
        before = features.records(LOOP_RECORD, rows)
        loops = before.copy()
        log_odds = logit(self.without_loops[rows])
        measure_loops(self.matcher.outlines, self.matcher.layout, self.seams.hypotheses[rows], log_odds, loops)
        features.fill(loops, rows)
        self._score(rows[loops != before])

    def forget(self, dropped: np.ndarray) -> None:
        kept = ~dropped
        self.seams = self.seams.select(kept)
        self.stated = self.stated[kept]
        self.probabilities = self.probabilities[kept]
        self.without_loops = self.without_loops[kept]
        self.rivals = self.rivals[kept]

    def are_outright(self) -> np.ndarray:
        """Whether each seam clearly beats its rivals. If not it must wait, since no loop would show it to be false."""
        return self.probabilities >= OUTRIGHT_SHARE * self.stated

    def limit(self, rows: np.ndarray | int, most: float) -> None:
        """These seams are no likelier than this, until they are scored again."""
        self.stated[rows] = np.minimum(self.stated[rows], most)
        self.probabilities[rows] = np.minimum(self.probabilities[rows], most)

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
        self.forget(stale)
        self.seams = self.seams.followed_by(fresh)
        self.stated = np.pad(self.stated, (0, len(fresh.hypotheses)))
        self.without_loops = np.pad(self.without_loops, (0, len(fresh.hypotheses)))
        self.probabilities = self.stated.copy()
        if len(self.stated):
            self._score(self._update_context())

    def _update_context(self) -> np.ndarray:
        """Works out every seam's rivals. Returns the rows that are new or whose context has drifted."""
        layout = self.matcher.layout
        features = self.seams.features
        scores = self.seams.hypotheses["score"]
        self.rivals = rival_scores(self.seams, scores, len(layout.free))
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

    def _update_network_leads(self) -> np.ndarray:
        """Returns the rows whose lead in the pair network's eyes is new, or has drifted."""
        features = self.seams.features
        has_logit = ~np.isnan(features["network"])
        if not has_logit.any():
            return np.empty(0, int)
        standings = np.fmax(features["network"], NETWORK_FLOOR) - NETWORK_FLOOR
        leads = standings - rival_scores(self.seams, standings, len(self.matcher.layout.free)).max(1)
        is_steady = np.abs(leads - features["network_lead"]) < NETWORK_LEAD_DRIFT
        rows = np.flatnonzero(has_logit & ~is_steady)
        features["network_lead"][rows] = leads[rows]
        return rows

    def _score(self, rows: np.ndarray) -> None:
        """Once the pair network has looked at the doubtful ones, they are scored again beside their rivals."""
        self.matcher.measure_before_scoring(self.seams, rows)
        self._ask_scorer(rows)
        self._ask_scorer(self._update_network_leads())
        self.probabilities = self.stated * contested_shares(self.seams, self.stated, len(self.matcher.layout.free))

    def _ask_scorer(self, rows: np.ndarray) -> None:
        if not len(rows):
            return
        seams = self.seams
        contested = seams.features["best_rival_share"] > CLOSE_RIVAL_SHARE
        scored = ScorerInput(
            seams.hypotheses, seams.features.values, partial(self.matcher.pair_input, seams), contested
        )
        self.stated[rows] = self.scorer(scored, rows)
        untried = rows[np.isnan(seams.features["loop_support"][rows])]
        self.without_loops[untried] = self.stated[untried]
