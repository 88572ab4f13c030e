"""Where every live fragment lies while a run is under way: a few numbers each, in order of id."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from archive_restore.archive.tables import PLACEMENT
from archive_restore.clustering.labelling import component_labels, first_members, group_sizes
from archive_restore.geometry.sectors import ALL_FREE
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.inventory import Inventory

NO_REVERSE_SIDE = -1


@dataclass
class State:
    """A fragment's number is its place in these arrays."""

    assembly_of: np.ndarray  # the assembly, named by the number of its first fragment
    placed: np.ndarray  # of `PLACEMENT`; its assemblies and clusters are named when the run ends
    reverse_sides: np.ndarray  # the number of the other side, or `NO_REVERSE_SIDE`
    mirrors: np.ndarray  # (fragments, 2): the rotation and translation onto the other side, in reference pixels

    @property
    def sizes(self) -> np.ndarray:
        """Of each fragment's assembly."""
        return group_sizes(self.assembly_of)

    @property
    def sheets(self) -> np.ndarray:
        """Labels each assembly together with its other side."""
        paired = np.flatnonzero(self.reverse_sides != NO_REVERSE_SIDE)
        fronts = self.assembly_of[paired]
        backs = self.assembly_of[self.reverse_sides[paired]]
        return component_labels(len(self.assembly_of), fronts, backs)[self.assembly_of]

    def reverse_sides_among(self, numbers: np.ndarray) -> np.ndarray:
        """For each of these sorted fragments, the place of its other side among them."""
        places, is_among = find_ids(numbers, self.reverse_sides[numbers])
        return np.where(is_among, places, NO_REVERSE_SIDE)

    def part(self, numbers: np.ndarray) -> State:
        """A copy for these fragments alone, numbered afresh."""
        return State(
            assembly_of=first_members(self.assembly_of[numbers]),
            placed=self.placed[numbers],
            reverse_sides=self.reverse_sides_among(numbers),
            mirrors=self.mirrors[numbers],
        )

    def take(self, members: np.ndarray, placed: np.ndarray) -> None:
        """Takes in a partition's placements, in which each assembly goes by the id of its first member."""
        self.assembly_of[members] = members[np.searchsorted(placed["id"], placed["assembly"])]
        self.placed[members] = placed

    def loosen(self, lone: np.ndarray) -> None:
        """Gives these fragments, each of which is on its own, the placements of a fragment that was never joined."""
        self.placed["rotation"][lone] = 1
        self.placed["translation"][lone] = 0
        self.placed["wear_px"][lone] = 0
        self.placed["room_px"][lone] = np.inf
        self.placed["free"][lone] = ALL_FREE

    def split(self, parts: np.ndarray) -> np.ndarray:
        """Splits each assembly where its fragments differ in `parts`. Returns those of the assemblies that it split."""
        sizes_before = self.sizes
        self.assembly_of[:] = first_members(self.assembly_of.astype(np.int64) * len(parts) + parts)
        was_split = self.sizes != sizes_before
        self.placed["free"][was_split] = ALL_FREE
        self.loosen(was_split & (self.sizes == 1))
        return was_split


@dataclass(frozen=True)
class ActiveSet:
    """What a round's search needs to know of each fragment."""

    assembly_of: np.ndarray
    free: np.ndarray  # a bit for each sector of its outline that no join has closed
    active: np.ndarray  # whether it searches
    leads: np.ndarray  # a candidate needs one of these


def loose_state(inventory: Inventory, scales: np.ndarray, reverse_sides: np.ndarray, mirrors: np.ndarray) -> State:
    """Every live fragment on its own. `mirrors` are between the pixels of the masks."""
    ids = inventory.ids
    other_or_self = np.where(reverse_sides == NO_REVERSE_SIDE, np.arange(len(ids)), reverse_sides)
    placed = np.zeros(len(ids), PLACEMENT)
    placed["id"] = ids
    placed["reverse_side"] = ids[other_or_self]
    placed["scale"] = scales
    placed["material"] = inventory.materials[inventory.live]
    other_scales = scales[other_or_self]
    to_reference = np.stack([other_scales / scales, other_scales], axis=1)
    state = State(np.arange(len(ids)), placed, reverse_sides, mirrors * to_reference)
    state.loosen(np.ones(len(ids), bool))
    return state
