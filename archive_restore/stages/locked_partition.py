"""One partition's locks. They are made on the masks, so that blank fragments and those of any size can be locked.

A lock has probability 1. Every other join that comes of a verdict has the probability of its seam by itself.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from archive_restore.archive.tables import JOIN
from archive_restore.assembly.rigid_joins import RigidJoiner
from archive_restore.clustering.labelling import first_members
from archive_restore.geometry.curves import unit
from archive_restore.matching.constraints import among_constraints, has_pose, same_poses
from archive_restore.matching.reverse_sides import MaskSides
from archive_restore.matching.seams import POSE_HYPOTHESIS
from archive_restore.results.held_locks import are_held, rigid_bodies, unmade_locks
from archive_restore.results.joins import renumbered, surest_first
from archive_restore.results.run_state import NO_REVERSE_SIDE, State
from archive_restore.retrieval.votes import CANDIDATE
from archive_restore.stages.loaded_partition import LoadedPartition, Solved, TaskContext
from archive_restore.stages.lock_context import DescribedAt, LockContext
from archive_restore.stages.locked_obstacles import mask_layout, read_silhouettes

LIKELY = 0.5  # neighbours are joined by a seam that is likelier right than wrong


def _working_zooms(context: LockContext) -> np.ndarray:
    """For each fragment, that of the coarsest level that describes it; or of its material's coarsest, if none does."""
    placed = context.state.placed
    zooms = np.ones(len(placed))
    finest_first = sorted(context.levels, key=lambda level: -level.scale.zoom)
    for level in finest_first:
        zooms[placed["material"] == level.scale.material.code] = level.scale.zoom
    for level in finest_first:
        zooms[level.described] = level.scale.zoom
    return zooms


def _mask_sides(state: State, centres: np.ndarray) -> MaskSides:
    scales = state.placed["scale"]
    back_scales = scales[state.reverse_sides]
    mirrors = state.mirrors * np.stack([scales, np.ones(len(scales))], axis=1) / back_scales[:, None]
    return MaskSides(state.reverse_sides, mirrors, centres)


def _all_loose(state: State) -> State:
    placed = state.placed.copy()
    placed["rotation"] = 1
    placed["translation"] = 0
    placed["wear_px"] = 0
    return replace(state, assembly_of=np.arange(len(placed)), placed=placed)


class LockedPartition:
    """It changes the context's state in place. Its tables of `JOIN` name fragments by number until the end."""

    def __init__(self, context: LockContext) -> None:
        self.context = context
        self.state = context.state
        self.silhouettes = read_silhouettes(context.scans, self.state, _working_zooms(context))
        sides = _mask_sides(self.state, self.silhouettes.centres)
        self.joiner = RigidJoiner(mask_layout(self.state), self.silhouettes, sides, context.constraints)

    def solve(self) -> Solved:
        unmade = unmade_locks(self.context.constraints, self.state)
        for lock in unmade[has_pose(unmade)]:
            self._lock(lock)
        neighbours = self._join_neighbours(unmade[~has_pose(unmade)])
        ruled = np.concatenate([self._lock_joins(), neighbours])
        joins = np.concatenate([ruled, self._contact_joins(ruled)])

        placed = self.state.placed
        placed["assembly"] = placed["id"][self.state.assembly_of]
        for level in self.context.levels:
            if (level.described & self.joiner.moved).any():
                placed[:] = self._partition(level, self.state).settle(self.joiner.moved)
        joins["a"] = placed["id"][joins["a"]]
        joins["b"] = placed["id"][joins["b"]]
        return Solved(placed, joins)

    def _lock(self, lock: np.void) -> None:
        if self.state.assembly_of[lock["a"]] == self.state.assembly_of[lock["b"]]:
            self.joiner.correct(self._hypothesis(lock), rigid_bodies(self._held_locks(), self.state))
        else:
            self.joiner.join(self._hypothesis(lock))
        self._update_state()

    def _join_neighbours(self, neighbours: np.ndarray) -> np.ndarray:
        """Joins pairs that were ruled right with no pose by their likeliest seams, and returns those."""
        seams = self._seams_alone(neighbours)
        likely = seams[seams["probability"] >= LIKELY]
        were_made = np.array([self.joiner.join(self._hypothesis(seam)) for seam in likely], bool)
        self._update_state()
        joins = likely[were_made]
        joins["used"] = True
        joins["locked"] = True
        return joins

    def _lock_joins(self) -> np.ndarray:
        """One for each lock that is held, and one for the same join seen from the back."""
        held = self._held_locks()
        fronts = self._as_placed(held[["a", "b"]].tolist())
        fronts["locked"] = True  # a verdict is on its own pair alone
        reverse_sides = self.state.reverse_sides
        assembly_of = self.state.assembly_of
        backs = [
            (a, b)
            for a, b in zip(reverse_sides[held["a"]].tolist(), reverse_sides[held["b"]].tolist(), strict=True)
            if NO_REVERSE_SIDE not in (a, b) and assembly_of[a] == assembly_of[b]
        ]
        joins = np.concatenate([fronts, self._as_placed(backs)])
        joins["probability"] = 1
        return joins

    def _contact_joins(self, ruled: np.ndarray) -> np.ndarray:
        """For the other pairs that the `ruled` joins brought together. With no seam in its pose, a pair has 0."""
        contacts = self._as_placed(list(self.joiner.touching))
        contacts = contacts[~among_constraints(ruled, contacts["a"], contacts["b"])]
        seams = self._seams_alone(contacts)
        for contact in contacts:
            of_pair = seams[(seams["a"] == contact["a"]) & (seams["b"] == contact["b"])]
            in_pose = of_pair[same_poses(of_pair, contact, *self.silhouettes.extent(int(contact["b"])))]
            if len(in_pose):
                for name in ("probability", "reasons", "ribbon_error", "margins", "entropies"):
                    contact[name] = in_pose[0][name]
        return contacts

    def _seams_alone(self, pairs: np.ndarray) -> np.ndarray:
        """Of `JOIN`, the likeliest first: the seams of these pairs, scored as if no fragment were joined.

        A pair that has a pose is tried in it too, since a short seam is seldom among the best that a search finds.
        """
        candidates = np.zeros(len(pairs), CANDIDATE)
        candidates["a"] = pairs["a"]
        candidates["b"] = pairs["b"]
        found = [np.empty(0, JOIN)]
        for level in self.context.levels:
            if (level.described[candidates["a"]] & level.described[candidates["b"]]).any():
                partition = self._partition(level, _all_loose(self.state))
                assembler = partition.new_assembler()
                assembler.add_candidates(partition.to_local(candidates))
                assembler.add_poses(partition.to_local(pairs[~np.isnan(pairs["rotation"])]))
                found.append(partition.to_joins(assembler.joins(least=0)))
        seams = renumbered(np.concatenate(found), self.context.scans.ids)
        return surest_first(seams[among_constraints(candidates, seams["a"], seams["b"])])

    def _partition(self, level: DescribedAt, state: State) -> LoadedPartition:
        context = TaskContext(level.reader, state, level.scale, self.context.constraints, self.context.settings)
        return LoadedPartition(context, np.arange(len(state.placed)))

    def _held_locks(self) -> np.ndarray:
        return self.context.constraints[are_held(self.context.constraints, self.state)]

    def _hypothesis(self, pair: np.void) -> np.void:
        """Of a posed pair. The sizes of their pixels decide the zoom, whatever the pose says."""
        scales = self.state.placed["scale"]
        (hypothesis,) = np.zeros(1, POSE_HYPOTHESIS)
        hypothesis["a"] = pair["a"]
        hypothesis["b"] = pair["b"]
        hypothesis["rotation"] = unit(np.array(pair["rotation"], complex)) * scales[pair["b"]] / scales[pair["a"]]
        hypothesis["translation"] = pair["translation"]
        return hypothesis

    def _as_placed(self, pairs: list[tuple[int, int]]) -> np.ndarray:
        """Used joins of these pairs, as they lie, the lower of each first."""
        placed = np.array([self.joiner.as_placed(min(pair), max(pair)) for pair in pairs], POSE_HYPOTHESIS)
        joins = np.zeros(len(placed), JOIN)
        for name in ("a", "b", "rotation", "translation", "place"):
            joins[name] = placed[name]
        joins["used"] = True
        joins["ribbon_error"] = np.nan
        return joins

    def _update_state(self) -> None:
        """From the joiner's layout. The other assemblies must not move by so much as a rounding."""
        layout = self.joiner.layout
        moved = self.joiner.moved
        placed = self.state.placed
        placed["rotation"][moved] = layout.rotations[moved] / placed["scale"][moved]
        placed["translation"][moved] = layout.translations[moved]
        self.state.assembly_of[:] = first_members(layout.assembly_of)
