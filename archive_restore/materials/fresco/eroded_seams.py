"""What erosion changes in matching and assembly: seams have gaps, and their descriptors say less."""

from __future__ import annotations

import numpy as np

from archive_restore.assembly.wear import WearPrior
from archive_restore.matching.fragment_batch import FragmentBatch
from archive_restore.matching.outlines import Layout
from archive_restore.matching.seam_matcher import SeamMatcher
from archive_restore.matching.seams import POSE_HYPOTHESIS, Seams
from archive_restore.matching.verification import Verified
from archive_restore.materials.fresco.fresco_schema import FRESCO_FEATURES
from archive_restore.materials.fresco.funkhouser_features import match_properties
from archive_restore.materials.fresco.gap_features import measure_gaps
from archive_restore.materials.fresco.profiles import gather_profiles
from archive_restore.materials.fresco.ribbon_matcher import propose_by_shape
from archive_restore.settings import AssemblySettings

# An eroded seam is often outscored by a false one, until a second seam bears it out. So a pair gets more hypotheses,
# and keeps them all once there is an assembly to try them against, or if the pieces are few.
HYPOTHESES_FACTOR = 2
FEW_PIECES = 60
HOPELESS_RIVAL_SHARE = 1.4  # the properties cost more than all the rest, so a seam this far behind a rival waits

TYPICAL_WEAR_PX = 1.5  # what a piece is taken to have lost, until seams tell
TYPICAL_WEAR_WEIGHT = 5  # it counts as this many pieces
LEAST_TELLING_ASSEMBLY = 3  # the pieces of an assembly this large count too


class ErodedSeamMatcher(SeamMatcher):
    schema = FRESCO_FEATURES
    gap_spread_px = 1.5

    def __init__(self, batch: FragmentBatch, layout: Layout, settings: AssemblySettings) -> None:
        super().__init__(batch, layout, settings)
        outlines = [self.outlines.points_of(fragment) for fragment in range(len(batch.nodes))]
        self.profiles = gather_profiles(outlines, batch.details, batch.mm_per_px)
        self.has_proposed = False

    def propose(self, candidates: np.ndarray) -> np.ndarray:
        """Plain pieces that the leading candidates have left alone are also tried by shape."""
        hypotheses = super().propose(candidates)
        if self.settings.ribbon_matcher and self.has_proposed:
            lone = np.flatnonzero(self.layout.assembly_sizes() == 1)
            pairs, start_nodes = propose_by_shape(self.profiles, lone)
            hypotheses = np.concatenate([hypotheses, self.match(pairs, start_nodes)], dtype=POSE_HYPOTHESIS)
        self.has_proposed = True
        return hypotheses

    def hypotheses_per_pair(self) -> int:
        return HYPOTHESES_FACTOR * super().hypotheses_per_pair()

    def worth_verifying(self, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
        has_assembly = (self.layout.assembly_sizes()[pairs] > 1).any(1)
        keeps_all = has_assembly | (self.batch.population < FEW_PIECES)
        return keeps_all[:, None] | super().worth_verifying(pairs, scores)

    def measure_verified(self, verified: Verified) -> None:
        features = verified.seams.features
        features.fill(measure_gaps(self.outlines, self.layout, verified))
        features["population"] = self.batch.population

    def measure_before_scoring(self, seams: Seams, rows: np.ndarray) -> None:
        has_a_chance = seams.features["best_rival_share"][rows] < HOPELESS_RIVAL_SHARE
        is_unmeasured = np.isnan(seams.features["area_fraction"][rows])  # a property that every pair has
        due = rows[has_a_chance & is_unmeasured]
        seams.features.fill(match_properties(self.profiles, seams.hypotheses[due]), due)

    def annotate(self, joins: np.ndarray) -> None:
        joins["ribbon_error"] = match_properties(self.profiles, joins)["ribbon_matcher_error"]


class ErosionPrior(WearPrior):
    """The pieces of one find have lost about as much as each other, and that may be much."""

    pull_to_zero = 0.003

    def absorb_gap(self, layout: Layout, a: int, b: int, gap_px: float) -> None:
        """A lone piece, whose wear was only predicted, takes its half of the gap."""
        for fragment in (a, b):
            if len(layout.members(fragment)) == 1:
                layout.wear_px[fragment] += gap_px / 2

    def predict_lone_fragments(self, layout: Layout) -> None:
        sizes = layout.assembly_sizes()
        measured_px = layout.wear_px[sizes >= LEAST_TELLING_ASSEMBLY]
        assumed_px = np.full(TYPICAL_WEAR_WEIGHT, TYPICAL_WEAR_PX)
        layout.wear_px[sizes == 1] = np.median(np.concatenate([measured_px, assumed_px]))
