"""Makes one join: merges two assemblies, and their reverse sides with them, unless something is in the way."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archive_restore.assembly.wear import WearPrior
from archive_restore.geometry.poses import IDENTITY, Pose
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.covering import any_covered
from archive_restore.matching.group_fitting import VETOED, GroupFit, fit_groups
from archive_restore.matching.outlines import pair_pose
from archive_restore.matching.reverse_sides import joins_own_back, mirrored_pose, two_sided_anchors
from archive_restore.matching.seam_matcher import SeamMatcher
from archive_restore.matching.seams import SHORTEST_SEAM_NODES
from archive_restore.matching.verification import hypothesis_pose

# A seam that has lost more of its score since it was verified has met what its assemblies have gained since.
LEAST_SHARE_OF_VERIFIED_SCORE = 0.8

Places = dict[tuple[int, int], complex]  # for each pair (a, b) that touches, the middle of their seam in b's frame


class _Move(NamedTuple):
    onto: int  # a fragment of the assembly that stays
    moving: np.ndarray
    pose: Pose
    fit: GroupFit
    seam: np.ndarray  # those of the fit's contacts that form the seam


class Merger:
    def __init__(self, matcher: SeamMatcher, wear: WearPrior) -> None:
        self.batch = matcher.batch
        self.outlines = matcher.outlines
        self.layout = matcher.layout
        self.settings = matcher.settings
        self.banned_poses = matcher.banned_poses
        self.wear = wear
        self.any_two_sided = self.outlines.any_two_sided()

    def merge(self, hypothesis: np.void, join: np.void) -> np.ndarray | None:
        """Merges the assemblies of a hypothesis, whose row of `FOUND` is `join`.

        Returns a join for each pair of fragments that this brings together, or None if it changed nothing.
        """
        moves = self._plan(hypothesis)
        if not moves or self._goes_against_verdict(hypothesis, moves[0]):
            return None
        places = self._places(hypothesis, moves)
        a, b = np.array(list(places)).T
        if len(self.batch.constraints) and self.batch.forbids(a, b).any():
            return None
        for move in moves:
            self._carry_out(move)
        return self._joins(join, places)

    def _plan(self, hypothesis: np.void) -> list[_Move]:
        """The move of the fronts, and of the backs if both assemblies have one; none if either is blocked."""
        a = int(hypothesis["a"])
        b = int(hypothesis["b"])
        fronts = self._try_move(a, b, hypothesis_pose(self.layout, hypothesis), refit=self.settings.group_matching)
        score_to_beat = LEAST_SHARE_OF_VERIFIED_SCORE * hypothesis["score"]
        if self.settings.overlap_veto and not fronts.fit.score > score_to_beat:
            return []
        if not self.any_two_sided:
            return [fronts]

        anchor_a, anchor_b = two_sided_anchors(self.outlines, self.layout)[[a, b]]
        if anchor_a < 0 or anchor_b < 0:
            return [fronts]
        if joins_own_back(self.outlines, self.layout, anchor_a, anchor_b):
            return []
        # The backs follow the fronts exactly: where a side is missing, they may touch too little to be fitted.
        pose = mirrored_pose(self.outlines, self.layout, anchor_a, anchor_b, fronts.pose)
        reverse_sides = self.outlines.reverse_sides
        backs = self._try_move(reverse_sides[anchor_a], reverse_sides[anchor_b], pose, refit=False)
        if backs.fit.score == VETOED:
            return []
        return [fronts, backs]

    def _goes_against_verdict(self, hypothesis: np.void, fronts: _Move) -> bool:
        """Whether, as it has been refitted, it brings about a banned pose or covers a locked fragment."""
        if not len(self.batch.constraints) and self.batch.obstacles is None:
            return False
        refitted = np.array([hypothesis])
        pose = pair_pose(self.layout, hypothesis["a"], hypothesis["b"], fronts.pose)
        refitted["rotation"], refitted["translation"] = pose
        is_obstructed = self.batch.obstacles is not None and self.batch.obstacles(self.layout, refitted).any()
        return bool(is_obstructed or self.banned_poses.rule_out(self.layout, refitted).any())

    def _try_move(self, a: int, b: int, pose: Pose, refit: bool) -> _Move:
        fixed = self.layout.members(a)
        moving = self.layout.members(b)
        fit = fit_groups(self.outlines, self.layout, fixed, moving, pose, self.settings.overlap_veto)
        if refit:
            pose = fit.pose
        if self.settings.overlap_veto and any_covered(self.outlines, self.layout, fit.pairs, pose):
            fit = fit._replace(score=VETOED)
        return _Move(a, moving, pose, fit, fit.contacts[fit.contacts["seam"]])

    def _places(self, hypothesis: np.void, moves: list[_Move]) -> Places:
        """The hypothesis's own pair comes first, however little it touches."""
        places = {(int(hypothesis["a"]), int(hypothesis["b"])): hypothesis["place"]}
        for move in moves:
            lengths = np.bincount(move.seam["pair"])
            for pair in np.flatnonzero(lengths >= SHORTEST_SEAM_NODES):
                a, b = move.fit.pairs[pair].tolist()
                nodes = move.seam["node"][move.seam["pair"] == pair]
                places[a, b] = self.outlines.points[POINTS_PER_NODE * nodes[len(nodes) // 2]]
        return places

    def _carry_out(self, move: _Move) -> None:
        self.wear.absorb_gap(self.layout, move.onto, move.moving[0], move.fit.gap_px)
        self.layout.move(move.moving, move.onto, move.pose)
        self.layout.free[move.seam["node"]] = False
        self.layout.free[move.seam["partner"]] = False

    def _joins(self, join: np.void, places: Places) -> np.ndarray:
        """Copies of `join` for all the pairs, in the poses that they now have. They share its votes."""
        a, b = np.array(list(places)).T
        joins = np.repeat(join, len(places))
        joins["a"] = a
        joins["b"] = b
        joins["rotation"], joins["translation"] = pair_pose(self.layout, a, b, IDENTITY)
        joins["place"] = list(places.values())
        joins["votes"] /= len(places)
        return joins
