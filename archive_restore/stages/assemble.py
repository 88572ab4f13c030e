"""Match and assemble: one task a cluster."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from archive_restore.archive.segments import Segment
from archive_restore.archive.tables import JOIN
from archive_restore.geometry.sectors import free_masks
from archive_restore.materials.registry import material_named
from archive_restore.meters import observe
from archive_restore.results.inventory import FragmentReader, find_ids
from archive_restore.results.run_plan import Scale
from archive_restore.results.run_state import State, first_members
from archive_restore.settings import AssemblySettings

if TYPE_CHECKING:
    from archive_restore.matching.join_scorer import JoinScorer


@dataclass(frozen=True)
class TaskContext:
    """What every task of a round is told."""

    reader: FragmentReader
    state: State
    scale: Scale
    constraints: np.ndarray
    settings: AssemblySettings
    sure_only: bool


def _carry_along(placed: np.ndarray, before: np.ndarray, assembly_of: np.ndarray, described: np.ndarray) -> np.ndarray:
    """Moves the fragments that take no part at this scale with one of their assembly that does.

    Returns, for each fragment, the one that it goes with.
    """
    guides = np.arange(len(placed))
    guides[assembly_of[described]] = np.flatnonzero(described)
    guides = np.where(described, np.arange(len(placed)), guides[assembly_of])
    rotations = placed["rotation"][guides] / before["rotation"][guides]
    translations = rotations * (before["translation"] - before["translation"][guides]) + placed["translation"][guides]
    placed["rotation"][~described], placed["translation"][~described] = (
        (rotations * before["rotation"])[~described],
        translations[~described],
    )
    return guides


class Unit:
    """One cluster, loaded. It turns the archive's numbers and pixels into the assembler's, and back."""

    def __init__(self, context: TaskContext, everyone: np.ndarray) -> None:
        from archive_restore.assembly.found_joins import UNKNOWN_MM_PER_PX, FragmentBatch
        from archive_restore.matching.outlines import loose_layout

        state, scale, nodes = context.state, context.scale, context.reader.read("nodes", everyone)
        self.context, self.everyone, self.described = context, everyone, np.array([len(rows) > 0 for rows in nodes])
        self.members = members = everyone[self.described]
        placed, (reverse_sides, paired) = state.placed[members], find_ids(members, state.reverse_sides[members])
        self.zooms, material = placed["scale"] * scale.zoom, scale.weights.material
        self.batch = FragmentBatch(
            material,
            [rows for rows in nodes if len(rows)],
            [] if material == "torn" else context.reader.read("details", members),
            np.where(paired, reverse_sides, -1),
            state.mirrors[members] * [1, scale.zoom],
            scale.population,
            25.4 / (scale.dpi * scale.zoom) if scale.dpi else UNKNOWN_MM_PER_PX,
            self.inward(context.constraints),
        )
        self.layout = loose_layout(self.batch.counts)._replace(
            assembly_of=first_members(state.assembly_of[members]),
            rotations=placed["rotation"].copy(),
            translations=placed["translation"] * scale.zoom,
            wear_px=placed["wear_px"] * scale.zoom,
        )

    @property
    def scorer(self) -> JoinScorer:
        from archive_restore.materials.scorers import load_cascade

        return load_cascade(self.context.scale.weights, self.context.settings.pair_network)

    def inward(self, pairs: np.ndarray) -> np.ndarray:
        """Those of a table's pairs that lie in this unit, with any poses at the working scale."""
        (a, has_a), (b, has_b) = find_ids(self.members, pairs["a"]), find_ids(self.members, pairs["b"])
        pairs, a, b = (part[has_a & has_b] for part in (pairs, a, b))
        pairs["a"], pairs["b"] = a, b
        if "rotation" in (pairs.dtype.names or ()):
            pairs["rotation"], pairs["translation"] = (
                np.exp(1j * np.angle(pairs["rotation"])),
                pairs["translation"] * self.zooms[a],
            )
        return pairs

    def outward(self, found: np.ndarray) -> np.ndarray:
        """Of `JOIN`: by id, the lower first, and in the pixels of the masks."""
        from archive_restore.geometry.poses import flipped

        found, joins = np.where(found["a"] > found["b"], flipped(found), found), np.zeros(len(found), JOIN)
        for name in JOIN.names or ():
            joins[name] = found[name]
        a, b, ids = self.zooms[found["a"]], self.zooms[found["b"]], self.context.reader.ids[self.members]
        joins["a"], joins["b"] = ids[found["a"]], ids[found["b"]]
        joins["rotation"], joins["translation"], joins["place"] = (
            found["rotation"] * b / a,
            found["translation"] / a,
            found["place"] / b,
        )
        return joins

    def solve(self, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The placements of everyone in the unit, and the joins."""
        from archive_restore.assembly.assembler import assemble
        from archive_restore.retrieval.votes import distinct_pairs

        context, layout, described, zoom = self.context, self.layout, self.described, self.context.scale.zoom
        before, sizes = context.state.placed[self.everyone], np.bincount(layout.assembly_of)[layout.assembly_of]
        candidates, placed = self.inward(distinct_pairs(candidates)), before.copy()
        found = assemble(
            material_named(self.batch.material).matcher.new_assembler(
                self.batch, layout, self.scorer, context.settings
            ),
            self.batch,
            layout,
            candidates,
            context.settings,
            context.sure_only,
        )
        grown = (
            np.bincount(layout.assembly_of)[layout.assembly_of] > sizes
        )  # the others must not move by so much as a rounding
        for field, values in (
            ("rotation", layout.rotations),
            ("translation", layout.translations / zoom),
            ("wear_px", layout.wear_px / zoom),
        ):
            placed[field][np.flatnonzero(described)[grown]] = values[grown]
        placed["free"][described, context.scale.number] = free_masks(layout.free, self.batch.counts)
        assembly_of = first_members(context.state.assembly_of[self.everyone])
        guides, labels = _carry_along(placed, before, assembly_of, described), len(assembly_of) + assembly_of
        labels[described] = layout.assembly_of
        placed["assembly"] = placed["id"][first_members(np.where(described[guides], labels[guides], labels))]
        return placed, self.outward(found)


def assemble_unit(
    context: TaskContext, unit: int, everyone: np.ndarray, *dealt: tuple[np.ndarray, np.ndarray]
) -> Segment:
    from archive_restore.retrieval.votes import CANDIDATE

    own = [found[slice(*np.searchsorted(units, [unit, unit + 1]))] for found, units in dealt]
    placed, joins = Unit(context, everyone).solve(np.concatenate([np.empty(0, CANDIDATE), *own]))
    observe("cluster_fragments", len(everyone))
    observe("join_probability", *joins["probability"][joins["used"]].tolist())
    return context.reader.store.write({"placements": placed, "joins": joins})
