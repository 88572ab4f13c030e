"""The poses that reviewers have ruled out. Other poses of the same pairs stay possible."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from archive_restore.geometry.curves import signed_area
from archive_restore.geometry.poses import flipped
from archive_restore.matching.constraints import has_pose, pair_keys, same_poses
from archive_restore.matching.outlines import Layout, assembly_pose, pair_pose


class BannedPoses:
    def __init__(self, constraints: np.ndarray, outline_of: Callable[[int], np.ndarray]) -> None:
        """`outline_of` gives a fragment's points, in the frame that the constraints' poses are between."""
        self.bans = constraints[~constraints["right"] & has_pose(constraints)]
        outlines = [outline_of(b) for b in self.bans["b"].tolist()]
        self.centres = np.array([points.mean() for points in outlines])
        self.areas_px = np.array([abs(signed_area(points)) for points in outlines])

    def rule_out(self, layout: Layout, hypotheses: np.ndarray) -> np.ndarray:
        """Whether joining by each hypothesis would bring any pair from its two assemblies into a banned pose."""
        ruled_out = np.zeros(len(hypotheses), bool)
        if not len(self.bans):
            return ruled_out
        assembly_of = layout.assembly_of
        between = pair_keys(assembly_of[hypotheses["a"]], assembly_of[hypotheses["b"]])
        banned_between = pair_keys(assembly_of[self.bans["a"]], assembly_of[self.bans["b"]])
        for number in np.flatnonzero(np.isin(banned_between, between)):
            ban = self.bans[number]
            rows = np.flatnonzero(between == banned_between[number])
            posed = _as_poses_of(ban["a"], ban["b"], layout, hypotheses[rows])
            ruled_out[rows] |= same_poses(ban, posed, self.centres[number], self.areas_px[number])
        return ruled_out


def _as_poses_of(a: int, b: int, layout: Layout, hypotheses: np.ndarray) -> np.ndarray:
    """Hypotheses between the assemblies of `a` and `b`, each with the pose of `b` on `a` that it would bring about."""
    is_backwards = layout.assembly_of[hypotheses["a"]] != layout.assembly_of[a]
    posed = np.where(is_backwards, flipped(hypotheses), hypotheses)
    between_assemblies = assembly_pose(layout, posed["a"], posed["b"], (posed["rotation"], posed["translation"]))
    posed["rotation"], posed["translation"] = pair_pose(layout, a, b, between_assemblies)
    return posed
