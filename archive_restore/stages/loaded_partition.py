"""One partition in memory. It turns the archive's numbers and pixels into the assembler's, and back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.archive.tables import JOIN
from archive_restore.clustering.labelling import first_members, group_sizes
from archive_restore.geometry.scale import MM_PER_INCH
from archive_restore.geometry.sectors import free_masks
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.held_locks import are_held, rigid_bodies
from archive_restore.results.joins import renumbered
from archive_restore.results.run_plan import WorkingScale
from archive_restore.results.run_state import State
from archive_restore.retrieval.votes import distinct_pairs
from archive_restore.settings import AssemblySettings

if TYPE_CHECKING:
    from archive_restore.assembly.assembler import Assembler
    from archive_restore.matching.fragment_batch import FragmentBatch, Obstacles
    from archive_restore.matching.join_scorer import JoinScorer
    from archive_restore.matching.outlines import Layout


@dataclass(frozen=True)
class TaskContext:
    """What a round knows of its fragments. Each task is told only its own `part`."""

    reader: FragmentReader
    state: State
    scale: WorkingScale
    constraints: np.ndarray
    settings: AssemblySettings
    sure_only: bool = False
    scans: FragmentReader | None = None  # for the masks of locked fragments. Without it, an assembler may cover those

    def part(self, numbers: np.ndarray) -> TaskContext:
        """For these sorted fragments alone, numbered afresh."""
        return replace(
            self,
            reader=self.reader.part(numbers),
            scans=self.scans.part(numbers) if self.scans else None,
            state=self.state.part(numbers),
            constraints=renumbered(self.constraints, numbers),
        )

    @property
    def digest(self) -> str:
        """Of what it says about its fragments."""
        return digest(self.state.assembly_of, self.state.placed, self.constraints)


class Solved(NamedTuple):
    placed: np.ndarray  # of `PLACEMENT`; each assembly goes by the id of its first member
    joins: np.ndarray  # of `JOIN`


def _guides(assembly_of: np.ndarray, bodies: np.ndarray, described: np.ndarray) -> np.ndarray:
    """For each fragment, the one that it moves with: itself if it is described, or else one that is.

    That is one of its rigid body if there is any, and otherwise one of its assembly.
    """
    places = np.arange(len(assembly_of))
    guides = places.copy()
    for groups in (assembly_of, bodies):
        guide_of_group = np.full(len(places), -1)
        guide_of_group[groups[described]] = places[described]
        guides = np.where(guide_of_group[groups] >= 0, guide_of_group[groups], guides)
    return np.where(described, places, guides)


def _move_with_guides(placed: np.ndarray, before: np.ndarray, followers: np.ndarray, guides: np.ndarray) -> None:
    rotations = placed["rotation"][guides] / before["rotation"][guides]
    offsets = before["translation"][followers] - before["translation"][guides]
    translations = rotations * offsets + placed["translation"][guides]
    placed["rotation"][followers] = rotations * before["rotation"][followers]
    placed["translation"][followers] = translations


class LoadedPartition:
    """The assembler sees only the `members` that are described at this level, numbered from 0, in working pixels."""

    def __init__(self, context: TaskContext, fragments: np.ndarray) -> None:
        nodes = context.reader.read("nodes", fragments)
        self.context = context
        self._fragments = fragments
        self._described = np.array([len(outline) > 0 for outline in nodes])
        self.members = fragments[self._described]
        self._zooms = context.state.placed["scale"][self.members] * context.scale.zoom  # from each one's mask
        self._bodies = self._rigid_bodies()
        self._guides = _guides(first_members(context.state.assembly_of[fragments]), self._bodies, self._described)
        self.batch = self._read_batch([outline for outline in nodes if len(outline)])
        self.layout = self._starting_layout()

    def _rigid_bodies(self) -> np.ndarray:
        """Of all the partition's fragments, since a lock may hold two described ones by way of one that is not."""
        state = self.context.state.part(self._fragments)
        constraints = renumbered(self.context.constraints, self._fragments)
        return rigid_bodies(constraints[are_held(constraints, state)], state)

    def _obstacles(self) -> Obstacles | None:
        """The locked fragments that move with this level's, and are not described themselves."""
        is_guided = self._described[self._guides]
        hidden = is_guided & ~self._described & (group_sizes(self._bodies) > 1)
        if not hidden.any() or self.context.scans is None:
            return None
        from archive_restore.stages.locked_obstacles import LockedObstacles

        numbers = self._fragments[is_guided]
        return LockedObstacles(
            scans=self.context.scans.part(numbers),
            state=self.context.state.part(numbers),
            guides=np.searchsorted(numbers, self._fragments[self._guides[is_guided]]),
            seen=self._described[is_guided],
            hidden=hidden[is_guided],
            zoom=self.context.scale.zoom,
        )

    def _read_batch(self, nodes: list[np.ndarray]) -> FragmentBatch:
        from archive_restore.matching.fragment_batch import UNKNOWN_MM_PER_PX, FragmentBatch

        state = self.context.state
        scale = self.context.scale
        return FragmentBatch(
            nodes=nodes,
            details=self.context.reader.read("details", self.members),
            reverse_sides=state.reverse_sides_among(self.members),
            mirrors=state.mirrors[self.members] * [1, scale.zoom],
            population=scale.population,
            mm_per_px=MM_PER_INCH / (scale.dpi * scale.zoom) if scale.dpi else UNKNOWN_MM_PER_PX,
            constraints=self.to_local(self.context.constraints),
            bodies=first_members(self._bodies[self._described]),
            obstacles=self._obstacles(),
        )

    def _starting_layout(self) -> Layout:
        from archive_restore.matching.outlines import loose_layout

        placed = self.context.state.placed[self.members]
        zoom = self.context.scale.zoom
        return loose_layout(self.batch.counts)._replace(
            assembly_of=first_members(self.context.state.assembly_of[self.members]),
            rotations=placed["rotation"].copy(),
            translations=placed["translation"] * zoom,
            wear_px=placed["wear_px"] * zoom,
        )

    @property
    def scorer(self) -> JoinScorer:
        from archive_restore.materials.scorers import load_cascade

        return load_cascade(self.context.scale.weights, self.context.settings.pair_network)

    def new_assembler(self, scorer: JoinScorer | None = None) -> Assembler:
        """The material's, over this partition's layout; with the scorer of its weights unless another is given."""
        matcher = self.context.scale.material.matcher
        return matcher.new_assembler(self.batch, self.layout, scorer or self.scorer, self.context.settings)

    def to_local(self, pairs: np.ndarray) -> np.ndarray:
        """Those of a table's pairs that lie in this partition, in the assembler's numbers and pixels."""
        pairs = renumbered(pairs, self.members)
        if "rotation" in (pairs.dtype.names or ()):
            pairs["rotation"] = np.exp(1j * np.angle(pairs["rotation"]))
            pairs["translation"] = pairs["translation"] * self._zooms[pairs["a"]]
        return pairs

    def to_joins(self, found: np.ndarray) -> np.ndarray:
        """The assembler's joins as rows of `JOIN`: by id, the lower first, and in the pixels of the masks."""
        from archive_restore.geometry.poses import flipped

        found = np.where(found["a"] > found["b"], flipped(found), found)
        joins = np.zeros(len(found), JOIN)
        for name in JOIN.names or ():
            joins[name] = found[name]
        ids = self.context.reader.ids[self.members]
        zoom_a = self._zooms[found["a"]]
        zoom_b = self._zooms[found["b"]]
        joins["a"] = ids[found["a"]]
        joins["b"] = ids[found["b"]]
        joins["rotation"] = found["rotation"] * zoom_b / zoom_a
        joins["translation"] = found["translation"] / zoom_a
        joins["place"] = found["place"] / zoom_b
        return joins

    def solve(self, candidates: np.ndarray) -> Solved:
        """Matches and assembles. The placements are of all the partition's fragments, described or not."""
        from archive_restore.assembly.assembler import assemble

        sizes_before = group_sizes(self.layout.assembly_of)
        candidates = self.to_local(distinct_pairs(candidates))
        found = assemble(self.new_assembler(), candidates, self.context.settings, self.context.sure_only)
        grown = group_sizes(self.layout.assembly_of) > sizes_before
        return Solved(self._placements(grown), self.to_joins(found))

    def settle(self, rearranged: np.ndarray) -> np.ndarray:
        """The placements once the assembler has taken stock of some `rearranged` assemblies, given by fragment."""
        self.new_assembler().finish()
        return self._placements(rearranged[self.members])

    def _placements(self, grown: np.ndarray) -> np.ndarray:
        """From the layout. Members whose assembly has not `grown` must not move by so much as a rounding."""
        scale = self.context.scale
        described = self._described
        before = self.context.state.placed[self._fragments]
        placed = before.copy()
        moved = np.flatnonzero(described)[grown]
        placed["rotation"][moved] = self.layout.rotations[grown]
        placed["translation"][moved] = self.layout.translations[grown] / scale.zoom
        placed["wear_px"][moved] = self.layout.wear_px[grown] / scale.zoom
        placed["free"][described, scale.number] = free_masks(self.layout.free, self.batch.counts)

        assembly_before = first_members(self.context.state.assembly_of[self._fragments])
        guides = self._guides
        _move_with_guides(placed, before, ~described, guides[~described])

        labels = len(placed) + assembly_before  # past the layout's, for assemblies with no described member
        labels[described] = self.layout.assembly_of
        labels = np.where(described[guides], labels[guides], labels)
        placed["assembly"] = placed["id"][first_members(labels)]
        return placed
