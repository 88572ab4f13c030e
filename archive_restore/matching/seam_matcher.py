"""Matching of outlines, from candidate pairs to measured seams. A material changes it by making a subclass."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from archive_restore.geometry.close_up import CLOSE_UP, split_detail
from archive_restore.geometry.poses import Pose
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.banned_poses import BannedPoses
from archive_restore.matching.close_look import cut_close_look
from archive_restore.matching.feature_schema import OUTLINE_FEATURES, Schema
from archive_restore.matching.fragment_batch import FragmentBatch
from archive_restore.matching.gap_features import measure_gaps
from archive_restore.matching.group_fitting import fit_groups
from archive_restore.matching.hypotheses import ANY_NODE, match_pairs
from archive_restore.matching.outlines import Layout, assembly_pose, gather_outlines, pair_pose
from archive_restore.matching.seam_windows import cut_windows
from archive_restore.matching.seams import POSE_HYPOTHESIS, SHORTEST_SEAM_NODES, Seams, fragment_pairs
from archive_restore.matching.verification import verify_backs, verify_hypotheses
from archive_restore.models.windows import PairInput
from archive_restore.settings import AssemblySettings

GAP_SPREAD_PX = 1.5  # see `Outlines`
SNAP_PX = 12.0  # a reviewer's pose is refitted only if that moves the seam less than this
SNAP_SEARCH_STRIDE = 4  # one point of a in so many is enough to find roughly where b comes nearest


class SeamMatcher:
    """Finds and measures the seams between a batch's assemblies, as `layout` has them at the time."""

    schema: Schema = OUTLINE_FEATURES

    def __init__(self, batch: FragmentBatch, layout: Layout, settings: AssemblySettings) -> None:
        self.batch = batch
        self.layout = layout
        self.settings = settings
        self.outlines = gather_outlines(batch.nodes, batch.reverse_sides, batch.mirrors, GAP_SPREAD_PX)
        self.banned_poses = BannedPoses(batch.constraints, self.outlines.points_of)

    def propose(self, candidates: np.ndarray) -> np.ndarray:
        """Of `POSE_HYPOTHESIS`: the ways that these candidates may fit."""
        apart = self.layout.apart(candidates)
        return self.match(fragment_pairs(apart), votes=apart["votes"])

    def match(
        self, pairs: np.ndarray, start_nodes: np.ndarray | None = None, votes: np.ndarray | int = 0
    ) -> np.ndarray:
        """Of `POSE_HYPOTHESIS`: the ways that each pair may fit. See `match_pairs` for `start_nodes`."""
        if start_nodes is None:
            start_nodes = np.full(pairs.shape, ANY_NODE)
        most = self.hypotheses_per_pair()
        hypotheses = match_pairs(self.outlines, self.layout, pairs.astype(np.int64), start_nodes, most)
        hypotheses["votes"] = np.reshape(votes, (-1, 1))
        found = hypotheses[hypotheses["score"] > 0]
        return found[~self.banned_poses.rule_out(self.layout, found)]

    def verify(self, hypotheses: np.ndarray) -> Seams:
        """The distinct seams that these hypotheses stand for, less those that overlap or that a verdict forbids."""
        apart = self.layout.apart(hypotheses)
        verified = verify_hypotheses(self.outlines, self.layout, apart, self.schema, self.settings)
        seams = verified.seams
        seams.features.fill(measure_gaps(self.outlines, self.layout, verified))
        seams.features["population"] = self.batch.population
        if self.outlines.any_two_sided():
            seams = seams.select(verify_backs(self.outlines, self.layout, seams, self.settings.overlap_veto))
        if len(self.batch.constraints):
            seams = seams.select(~self._is_forbidden(seams))
        return seams

    def pair_input(self, seams: Seams, rows: np.ndarray) -> PairInput:
        """What the pair network reads of these seams."""
        windows = cut_windows(self.outlines, seams, rows)
        return PairInput(*windows, *cut_close_look(self.outlines, self.layout, self._close_ups, seams, rows))

    @cached_property
    def _close_ups(self) -> np.ndarray:
        details = zip(self.batch.details, POINTS_PER_NODE * self.batch.counts, strict=True)
        return np.concatenate([split_detail(detail, points)[0] for detail, points in details]).view(CLOSE_UP)

    def snap(self, a: int, b: int, pose: Pose) -> np.ndarray:
        """One `POSE_HYPOTHESIS`: the fit nearest to a pose of `b` in `a`'s frame, or that pose with a score of 0."""
        rotation, translation = pose
        place = self._nearest_place(a, b, pose)
        start = assembly_pose(self.layout, a, b, pose)
        fit = fit_groups(self.outlines, self.layout, np.array([a]), np.array([b]), start, False)
        fitted_rotation, fitted_translation = pair_pose(self.layout, a, b, fit.pose)
        moved_px = abs((fitted_rotation - rotation) * place + fitted_translation - translation)

        snapped = np.zeros(1, POSE_HYPOTHESIS)
        snapped["a"] = a
        snapped["b"] = b
        snapped["place"] = place
        if fit.score > 0 and moved_px < SNAP_PX:
            rotation = fitted_rotation
            translation = fitted_translation
            snapped["score"] = fit.score
        snapped["rotation"] = rotation
        snapped["translation"] = translation
        return snapped

    def _nearest_place(self, a: int, b: int, pose: Pose) -> complex:
        """The point of `b`, in its own frame, that the pose brings nearest to `a`."""
        rotation, translation = pose
        points_a = self.outlines.points_of(a)[::SNAP_SEARCH_STRIDE]
        points_b = self.outlines.points_of(b)
        distances = np.abs(rotation * points_b[:, None] + translation - points_a)
        return points_b[distances.min(1).argmin()]

    def _is_forbidden(self, seams: Seams) -> np.ndarray:
        """Whether each seam was grown from a forbidden pair, brings one together, or has a banned pose."""
        a, b = self.outlines.fragments_of(seams.nodes.T)
        count = len(seams.hypotheses)
        seam_of_node = np.arange(count).repeat(seams.lengths)
        forbidden_nodes = np.bincount(seam_of_node, self.batch.forbids(a, b), count)
        own_pair = self.batch.forbids(seams.hypotheses["a"], seams.hypotheses["b"])
        is_banned = self.banned_poses.rule_out(self.layout, seams.hypotheses)
        return own_pair | (forbidden_nodes >= SHORTEST_SEAM_NODES) | is_banned

    # The rest is there to be overridden.

    def hypotheses_per_pair(self) -> int:
        return self.settings.hypotheses

    def measure_before_scoring(self, seams: Seams, rows: np.ndarray) -> None:
        """Fills in any features of the material's own. These rows' rivals are known by now."""

    def annotate(self, joins: np.ndarray) -> None:
        """Fills in any fields of the reported joins that only the material can."""
