"""What erosion changes in matching and assembly: gaps are wider, and descriptors say less."""

from __future__ import annotations

import numpy as np

from archive_restore.assembly.wear import WearPrior
from archive_restore.geometry.close_up import split_detail
from archive_restore.matching.fragment_batch import FragmentBatch
from archive_restore.matching.outlines import Layout
from archive_restore.matching.seam_matcher import SeamMatcher
from archive_restore.matching.seams import POSE_HYPOTHESIS, Seams
from archive_restore.materials.fresco.details import unpack_detail
from archive_restore.materials.fresco.face_search import propose_by_faces
from archive_restore.materials.fresco.face_slopes import gather_faces, measure_faces
from archive_restore.materials.fresco.fresco_schema import FRESCO_FEATURES
from archive_restore.materials.fresco.funkhouser_features import match_properties
from archive_restore.materials.fresco.profiles import gather_profiles
from archive_restore.materials.fresco.ribbon_matcher import propose_by_shape
from archive_restore.settings import AssemblySettings

HYPOTHESES_FACTOR = 2  # an eroded seam is often outscored by false ones
HOPELESS_RIVAL_SHARE = 1.4  # the properties cost more than all the rest, so a seam this far behind a rival waits
EROSION = WearPrior(typical_px=1.5, pull_to_zero=0.003)  # the pieces of a find may have lost much


class ErodedSeamMatcher(SeamMatcher):
    schema = FRESCO_FEATURES

    def __init__(self, batch: FragmentBatch, layout: Layout, settings: AssemblySettings) -> None:
        super().__init__(batch, layout, settings)
        outlines = [self.outlines.points_of(fragment) for fragment in range(len(batch.nodes))]
        details = [split_detail(detail, len(points))[1] for detail, points in zip(batch.details, outlines, strict=True)]
        self.profiles = gather_profiles(outlines, details, batch.mm_per_px)
        self.faces = gather_faces([unpack_detail(detail)[1] for detail in details], self.outlines.starts)
        self.has_proposed = False

    def propose(self, candidates: np.ndarray) -> np.ndarray:
        """Slabs and plain pieces that the leading candidates have left alone are also tried exhaustively."""
        hypotheses = super().propose(candidates)
        if self.settings.ribbon_matcher and self.has_proposed:
            lone = np.flatnonzero(self.layout.assembly_sizes() == 1)
            by_shape = self.match(*propose_by_shape(self.profiles, lone))
            by_faces = self.match(*propose_by_faces(self.outlines, self.layout, self.profiles, self.faces, lone))
            hypotheses = np.concatenate([hypotheses, by_shape, by_faces], dtype=POSE_HYPOTHESIS)
        self.has_proposed = True
        return hypotheses

    def hypotheses_per_pair(self) -> int:
        return HYPOTHESES_FACTOR * super().hypotheses_per_pair()

    def verify(self, hypotheses: np.ndarray) -> Seams:
        seams = super().verify(hypotheses)
        if np.isfinite(self.profiles.thicknesses_mm).any():
            seams.features.fill(measure_faces(self.faces, seams))
        return seams

    def measure_before_scoring(self, seams: Seams, rows: np.ndarray) -> None:
        has_a_chance = seams.features["best_rival_share"][rows] < HOPELESS_RIVAL_SHARE
        is_unmeasured = np.isnan(seams.features["area_fraction"][rows])  # a property that every pair has
        due = rows[has_a_chance & is_unmeasured]
        seams.features.fill(match_properties(self.profiles, seams.hypotheses[due]), due)

    def annotate(self, joins: np.ndarray) -> None:
        joins["ribbon_error"] = match_properties(self.profiles, joins)["ribbon_matcher_error"]
