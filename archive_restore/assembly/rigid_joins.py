"""Joins two fragments in a given pose, with no fitting. It serves every material, and fragments with no descriptors."""

from __future__ import annotations

from copy import deepcopy

import numpy as np

from archive_restore.assembly.silhouettes import Silhouettes
from archive_restore.clustering.labelling import component_labels
from archive_restore.geometry.poses import IDENTITY, invert
from archive_restore.matching.banned_poses import BannedPoses
from archive_restore.matching.constraints import among_constraints, never_neighbours, same_poses
from archive_restore.matching.outlines import Layout, assembly_pose, pair_pose
from archive_restore.matching.reverse_sides import Sides, gather_backs
from archive_restore.matching.seams import POSE_HYPOTHESIS


class RigidJoiner:
    """Poses are between masks. Each join that it makes replaces its `layout`."""

    def __init__(self, layout: Layout, silhouettes: Silhouettes, sides: Sides, constraints: np.ndarray) -> None:
        self.layout = layout
        self.silhouettes = silhouettes
        self.sides = sides
        self.never = never_neighbours(constraints)
        self.banned_poses = BannedPoses(constraints, lambda fragment: silhouettes[fragment].outline)
        self.moved = np.zeros(len(layout.assembly_of), bool)  # the fragments of each assembly that has changed
        self.touching: dict[tuple[int, int], complex] = {}  # the pairs that joins brought together, with a place on b

    def join(self, hypothesis: np.void) -> bool:
        """Lays one assembly against another, and their backs likewise. False if anything is in the way."""
        a = int(hypothesis["a"])
        b = int(hypothesis["b"])
        if self._are_one_sheet(a, b) or self.banned_poses.rule_out(self.layout, np.array([hypothesis])).any():
            return False
        trial = deepcopy(self.layout)
        trial.lay_against(a, b, (hypothesis["rotation"], hypothesis["translation"]))
        gather_backs(self.sides, trial)

        pairs = self._near_across(trial)
        if self.silhouettes.any_overlap(trial, pairs):
            return False
        places = {pair: self.silhouettes.meeting_place(trial, *pair) for pair in pairs}
        touching = {pair: place for pair, place in places.items() if place is not None}
        if touching and among_constraints(self.never, *np.array(list(touching)).T).any():
            return False
        self.moved |= trial.assembly_sizes() > self.layout.assembly_sizes()
        self.touching |= touching
        self.layout = trial
        return True

    def correct(self, hypothesis: np.void, bodies: np.ndarray) -> bool:
        """For two fragments of one assembly that lie near this pose: moves the smaller of their rigid bodies into it.

        False if they lie otherwise, are of one body, or a neighbour is in the way.
        """
        a = int(hypothesis["a"])
        b = int(hypothesis["b"])
        if bodies[a] == bodies[b] or not same_poses(hypothesis, self.as_placed(a, b), *self.silhouettes.extent(b)):
            return False
        members = self.layout.members(a)
        move = assembly_pose(self.layout, a, b, (hypothesis["rotation"], hypothesis["translation"]))
        moving = members[bodies[members] == bodies[b]]
        body_of_a = members[bodies[members] == bodies[a]]
        if len(body_of_a) < len(moving):
            moving = body_of_a
            move = invert(move)
        trial = deepcopy(self.layout)
        trial.move(moving, a, move)
        if self.silhouettes.any_overlap(
            trial, self.silhouettes.near_pairs(trial, np.setdiff1d(members, moving), moving)
        ):
            return False
        self.moved[members] = True
        self.layout = trial
        return True

    def as_placed(self, a: int, b: int) -> np.void:
        """A `POSE_HYPOTHESIS` of two fragments of one assembly, as they lie."""
        (placed,) = np.zeros(1, POSE_HYPOTHESIS)
        placed["a"] = a
        placed["b"] = b
        placed["rotation"], placed["translation"] = pair_pose(self.layout, a, b, IDENTITY)
        placed["place"] = self.touching.get((a, b), self.silhouettes.centres[b])
        return placed

    def _are_one_sheet(self, a: int, b: int) -> bool:
        """Whether they are in one assembly, or in an assembly and its back."""
        assembly_of = self.layout.assembly_of
        paired = np.flatnonzero(self.sides.reverse_sides >= 0)
        sheets = component_labels(len(assembly_of), assembly_of[paired], assembly_of[self.sides.reverse_sides[paired]])
        return sheets[assembly_of[a]] == sheets[assembly_of[b]]

    def _near_across(self, trial: Layout) -> list[tuple[int, int]]:
        """The pairs that are near each other in `trial` and were in different assemblies, the lower of each first."""
        before = self.layout.assembly_of
        pairs = []
        for absorbed in np.unique(before[trial.assembly_of != before]):
            newcomers = np.flatnonzero(before == absorbed)
            others = np.setdiff1d(trial.members(newcomers[0]), newcomers)
            pairs += self.silhouettes.near_pairs(trial, others, newcomers)
        return sorted({(min(pair), max(pair)) for pair in pairs})
