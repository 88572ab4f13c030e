"""Match and assemble: one task a cluster."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from archive_restore.archive.segments import Segment
from archive_restore.archive.tables import JOIN
from archive_restore.geometry.sectors import free_masks
from archive_restore.meters import observe
from archive_restore.pipeline.inventory import Shelf, find_ids
from archive_restore.pipeline.recipe import Scale
from archive_restore.pipeline.state import State, first_members
from archive_restore.settings import AssemblySettings

if TYPE_CHECKING:
    from archive_restore.matching.cascade import Judge


@dataclass(frozen=True)
class Brief:
    """What every task of a round is told."""

    shelf: Shelf
    state: State
    scale: Scale
    rulings: np.ndarray
    settings: AssemblySettings
    sure_only: bool


def _carry_along(placed: np.ndarray, before: np.ndarray, owners: np.ndarray, described: np.ndarray) -> np.ndarray:
    """Moves the fragments that take no part at this scale with one of their assembly that does.

    Returns, for each fragment, the one that it goes with.
    """
    guides = np.arange(len(placed))
    guides[owners[described]] = np.flatnonzero(described)
    guides = np.where(described, np.arange(len(placed)), guides[owners])
    turns = placed["turn"][guides] / before["turn"][guides]
    shifts = turns * (before["shift"] - before["shift"][guides]) + placed["shift"][guides]
    placed["turn"][~described], placed["shift"][~described] = (turns * before["turn"])[~described], shifts[~described]
    return guides


class Unit:
    """One cluster, loaded. It turns the archive's numbers and pixels into the assembler's, and back."""

    def __init__(self, brief: Brief, everyone: np.ndarray) -> None:
        from archive_restore.assembly.joins import UNKNOWN_MM_PER_PX, Pile
        from archive_restore.matching.outlines import loose_layout

        state, scale, nodes = brief.state, brief.scale, brief.shelf.read("nodes", everyone)
        self.brief, self.everyone, self.described = brief, everyone, np.array([len(rows) > 0 for rows in nodes])
        self.members = members = everyone[self.described]
        placed, (twins, paired) = state.placed[members], find_ids(members, state.twins[members])
        self.zooms, material = placed["scale"] * scale.zoom, scale.weights.material
        self.pile = Pile(
            material,
            [rows for rows in nodes if len(rows)],
            [] if material == "torn" else brief.shelf.read("details", members),
            np.where(paired, twins, -1),
            state.mirrors[members] * [1, scale.zoom],
            scale.population,
            25.4 / (scale.dpi * scale.zoom) if scale.dpi else UNKNOWN_MM_PER_PX,
            self.inward(brief.rulings),
        )
        self.layout = loose_layout(self.pile.counts)._replace(
            owners=first_members(state.owners[members]),
            turns=placed["turn"].copy(),
            shifts=placed["shift"] * scale.zoom,
            wear_px=placed["wear_px"] * scale.zoom,
        )

    @property
    def judge(self) -> Judge:
        from archive_restore.matching.cascade import load_cascade

        return load_cascade(self.brief.scale.weights, self.brief.settings.pair_network)

    def inward(self, pairs: np.ndarray) -> np.ndarray:
        """Those of a table's pairs that lie in this unit, with any poses at the working scale."""
        (a, has_a), (b, has_b) = find_ids(self.members, pairs["a"]), find_ids(self.members, pairs["b"])
        pairs, a, b = (part[has_a & has_b] for part in (pairs, a, b))
        pairs["a"], pairs["b"] = a, b
        if "turn" in (pairs.dtype.names or ()):
            pairs["turn"], pairs["shift"] = np.exp(1j * np.angle(pairs["turn"])), pairs["shift"] * self.zooms[a]
        return pairs

    def outward(self, found: np.ndarray) -> np.ndarray:
        """Of `JOIN`: by id, the lower first, and in the pixels of the masks."""
        from archive_restore.geometry.poses import flipped

        found, joins = np.where(found["a"] > found["b"], flipped(found), found), np.zeros(len(found), JOIN)
        for name in JOIN.names or ():
            joins[name] = found[name]
        a, b, ids = self.zooms[found["a"]], self.zooms[found["b"]], self.brief.shelf.ids[self.members]
        joins["a"], joins["b"] = ids[found["a"]], ids[found["b"]]
        joins["turn"], joins["shift"], joins["place"] = found["turn"] * b / a, found["shift"] / a, found["place"] / b
        return joins

    def solve(self, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The placements of everyone in the unit, and the joins."""
        from archive_restore.assembly.solving import assemble
        from archive_restore.search.votes import distinct_pairs

        brief, layout, described, zoom = self.brief, self.layout, self.described, self.brief.scale.zoom
        before, sizes = brief.state.placed[self.everyone], np.bincount(layout.owners)[layout.owners]
        candidates, placed = self.inward(distinct_pairs(candidates)), before.copy()
        found = assemble(self.pile, layout, candidates, self.judge, brief.settings, brief.sure_only)
        grown = np.bincount(layout.owners)[layout.owners] > sizes  # the others must not move by so much as a rounding
        for field, values in (
            ("turn", layout.turns),
            ("shift", layout.shifts / zoom),
            ("wear_px", layout.wear_px / zoom),
        ):
            placed[field][np.flatnonzero(described)[grown]] = values[grown]
        placed["free"][described, brief.scale.number] = free_masks(layout.free, self.pile.counts)
        owners = first_members(brief.state.owners[self.everyone])
        guides, labels = _carry_along(placed, before, owners, described), len(owners) + owners
        labels[described] = layout.owners
        placed["assembly"] = placed["id"][first_members(np.where(described[guides], labels[guides], labels))]
        return placed, self.outward(found)


def assemble_unit(brief: Brief, unit: int, everyone: np.ndarray, *dealt: tuple[np.ndarray, np.ndarray]) -> Segment:
    from archive_restore.search.votes import CANDIDATE

    own = [found[slice(*np.searchsorted(units, [unit, unit + 1]))] for found, units in dealt]
    placed, joins = Unit(brief, everyone).solve(np.concatenate([np.empty(0, CANDIDATE), *own]))
    observe("cluster_fragments", len(everyone))
    observe("join_probability", *joins["probability"][joins["used"]].tolist())
    return brief.shelf.store.write({"placements": placed, "joins": joins})
