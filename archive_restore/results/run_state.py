"""Where every live fragment lies while a run is under way: a few numbers each, in order of id."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from archive_restore.archive.tables import PLACEMENT
from archive_restore.geometry.sectors import ALL_FREE
from archive_restore.results.inventory import Inventory, find_ids


@dataclass
class State:
    assembly_of: np.ndarray  # the assembly, named by the number of its first fragment
    placed: np.ndarray  # of `PLACEMENT`; its assemblies and clusters are named when the run ends
    reverse_sides: np.ndarray  # the number of the other side, or -1
    mirrors: np.ndarray  # onto the other side, in reference pixels

    @property
    def sizes(self) -> np.ndarray:
        """Of each fragment's assembly."""
        return np.bincount(self.assembly_of)[self.assembly_of]

    @property
    def sheets(self) -> np.ndarray:
        """Labels each assembly together with its other side."""
        paired = np.flatnonzero(self.reverse_sides >= 0)
        return linked(len(self.assembly_of), self.assembly_of[paired], self.assembly_of[self.reverse_sides[paired]])[
            self.assembly_of
        ]

    def part(self, numbers: np.ndarray) -> State:
        """A copy for these fragments alone, numbered afresh."""
        reverse_sides, paired = find_ids(numbers, self.reverse_sides[numbers])
        assembly_of = first_members(self.assembly_of[numbers])
        return State(assembly_of, self.placed[numbers], np.where(paired, reverse_sides, -1), self.mirrors[numbers])

    def take(self, members: np.ndarray, placed: np.ndarray) -> None:
        """Takes in a unit's placements, in which each assembly goes by the id of its first member."""
        self.assembly_of[members], self.placed[members] = (
            members[np.searchsorted(placed["id"], placed["assembly"])],
            placed,
        )


@dataclass(frozen=True)
class ActiveSet:
    """What a round's search needs to know of each fragment."""

    assembly_of: np.ndarray
    free: np.ndarray  # sector masks
    active: np.ndarray  # whether it searches
    leads: np.ndarray  # a candidate needs one of these


def linked(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return connected_components(coo_array((np.ones(len(a)), (a, b)), (count, count)), directed=False)[1]


def first_members(labels: np.ndarray) -> np.ndarray:
    """Renames each group after the place of its first member."""
    _, first, groups = np.unique(labels, return_index=True, return_inverse=True)
    return first[groups]


def members_of(labels: np.ndarray) -> list[np.ndarray]:
    """The places that share each label, in order of label."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(labels[order][1:] != labels[order][:-1]) + 1) if len(order) else []


def group_ids(ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """An id for each fragment's group that depends on its members alone, so an untouched group keeps it."""
    named = np.empty(len(ids), np.uint64)
    for members in members_of(labels):
        named[members] = int.from_bytes(hashlib.sha256(ids[members].tobytes()).digest()[:8])
    return named


def loose_state(inventory: Inventory, scales: np.ndarray, reverse_sides: np.ndarray, mirrors: np.ndarray) -> State:
    ids = inventory.ids
    placed, others = np.zeros(len(ids), PLACEMENT), np.where(reverse_sides < 0, np.arange(len(ids)), reverse_sides)
    placed["id"], placed["reverse_side"], placed["scale"] = ids, ids[others], scales
    placed["material"] = inventory.materials[inventory.live]
    placed["rotation"], placed["room_px"], placed["free"] = 1, np.inf, ALL_FREE
    return State(
        np.arange(len(ids)), placed, reverse_sides, mirrors * np.stack([scales[others] / scales, scales[others]], 1)
    )


def still_hold(state: State, before: np.ndarray) -> np.ndarray:
    """Which placements of the last run are of a fragment that is still here, with the same scale, material and twin."""
    places, kept = find_ids(state.placed["id"], before["id"])
    kept[kept] = (
        state.placed[["reverse_side", "scale", "material"]][places[kept]]
        == before[["reverse_side", "scale", "material"]][kept]
    )
    return kept


def carry_over(state: State, before: np.ndarray, pieces: np.ndarray, overturned: np.ndarray) -> np.ndarray:
    """Puts the last run's placements into a loose state, and returns the fragments to work on: the new ones, and
    those of assemblies that lost one or had a join `overturned`. `pieces` labels the parts that those fall into."""
    places, kept = find_ids(state.placed["id"], before["id"])[0], still_hold(state, before)
    broken, unsettled = (
        np.isin(before["assembly"], before["assembly"][~kept | overturned]),
        np.ones(len(state.assembly_of), bool),
    )
    labels = np.where(broken, len(before) + pieces, first_members(before["assembly"]))[kept]
    state.assembly_of[places[kept]] = places[kept][first_members(labels)]
    state.placed[places[~broken]], unsettled[places[~broken]] = before[~broken], False
    remains = np.flatnonzero(kept)[broken[kept] & (np.bincount(labels)[labels] > 1)]
    for field in ("rotation", "translation", "wear_px"):
        state.placed[field][places[remains]] = before[field][remains]
    return unsettled


def placements_of(state: State, sources: np.ndarray, before: np.ndarray, run: int) -> np.ndarray:
    placed, ids = state.placed.copy(), state.placed["id"]
    placed["assembly"], placed["cluster"], placed["run"] = (
        group_ids(ids, state.assembly_of),
        group_ids(ids, sources),
        run,
    )
    places, same = find_ids(before["id"], ids)
    same[same] = before["assembly"][places[same]] == placed["assembly"][same]
    placed["run"][same] = before["run"][places[same]]
    return placed
