"""The fragments that the last run placed: their names, their scans and their poses.

A *member* is a fragment's row here. Its *number* is its place among all the live fragments of the inventory.
"""

from __future__ import annotations

from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.archive.scan_records import Scan
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.inventory import Inventory, Sighting
from archive_restore.results.output_ids import fragment_name
from archive_restore.results.perspectives import zooms_of
from archive_restore.results.scan_labels import ScanLabels
from archive_restore.results.scan_sides import stated_side

DPI_DECIMALS = 6  # scales are ratios of resolutions, so multiplying back leaves a rounding error
_RECTO_FIRST = {"recto": 0, "": 1, "verso": 2}


class Poses(NamedTuple):
    """Several poses. A rotation's length is its zoom."""

    rotations: np.ndarray
    translations: np.ndarray


class PlacedFragments:
    def __init__(self, inventory: Inventory, placements: np.ndarray) -> None:
        self._inventory = inventory
        numbers, is_live = find_ids(inventory.ids, placements["id"])
        self.placed = placements[is_live]  # of `PLACEMENT`. A withdrawn scan is left out at once
        self.numbers = numbers[is_live]
        self.ids = self.placed["id"].copy()
        added = len(inventory.ids) - len(self.placed)
        withdrawn = len(placements) - len(self.placed)
        self.waiting = added + withdrawn  # for the next run
        others, has_other = find_ids(self.ids, self.placed["reverse_side"])
        self.reverse_sides = np.where(has_other, others, np.arange(len(others)))  # itself, if it has no other side

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def stored_rows(self) -> np.ndarray:
        """Each member's place among the stored fragments."""
        return self._inventory.live[self.numbers]

    def sightings(self, member: int) -> list[Sighting]:
        """The scans that show it, its own first. Copies and repeats give several."""
        return self._inventory.sightings(self.numbers[member])

    def scans(self, member: int) -> list[Scan]:
        return [scan for scan, _ in self.sightings(member)]

    def own_scans(self, member: int) -> list[Scan]:
        """Those that show it in these very pixels: its scan and the copies of that."""
        stored_ids = self._inventory.batches.fragments["id"]
        return [scan for scan, place in self.sightings(member) if stored_ids[place] == self.ids[member]]

    def side(self, member: int) -> str:
        """As the catalogue or the file's name has it; but the two faces of a piece are never on the same side."""
        other = int(self.reverse_sides[member])
        if other == member:
            return self._stated_side(member)
        recto = min(member, other, key=lambda face: (_RECTO_FIRST[self._stated_side(face)], face))
        return "recto" if member == recto else "verso"

    def _stated_side(self, member: int) -> str:
        return stated_side(self.scans(member)[0])

    def name(self, member: int) -> str:
        """Both faces of a piece go by the id of its recto."""
        other = self.reverse_sides[member]
        is_back = other != member and self.side(member) == "verso"
        return fragment_name(self.ids[other if is_back else member])

    @cached_property
    def names(self) -> list[str]:
        return [self.name(member) for member in range(len(self))]

    @cached_property
    def scan_labels(self) -> ScanLabels:
        return ScanLabels(chain(self._inventory.usable, self._inventory.register.set_aside))

    def label(self, member: int) -> str:
        """Its inventory number or its scan, and its id."""
        return f"{self.scan_labels.title(self.scans(member)[0])} ({self.name(member)})"

    def inventory_numbers(self, members: np.ndarray) -> list[str]:
        return sorted({scan.inventory for member in members.tolist() for scan in self.scans(member) if scan.inventory})

    def poses(self, members: np.ndarray) -> Poses:
        """From each member's mask to their assembly's canvas, which has the resolution of its finest scan."""
        placed = self.placed[members]
        finest = placed["scale"].min()
        return Poses(placed["rotation"] * (placed["scale"] / finest), placed["translation"] / finest)

    def version(self, members: np.ndarray) -> str:
        """Changes when the picture of their assembly does."""
        straightenings = self._inventory.straightenings
        matrices = [straightenings[one].matrix for one in self.ids[members].tolist() if one in straightenings]
        return digest(*self.poses(members), *matrices)[:8]

    def stored(self, members: np.ndarray) -> np.ndarray:
        """Of `FRAGMENT`."""
        return self._inventory.batches.fragments[self.stored_rows[members]]

    def are_photographed(self, members: np.ndarray) -> np.ndarray:
        return self._inventory.is_photographed[self.numbers[members]]

    def scan_dpi(self, members: np.ndarray) -> np.ndarray:
        """The resolution of each one's scan, at its place if that is in perspective; 0 where it is not known."""
        zooms = zooms_of(self._inventory.straightenings, self.ids[members])
        return self._inventory.dpi[self.stored_rows[members]] / zooms

    def dpi(self, members: np.ndarray) -> float:
        """Of a canvas that shows these members at the resolution of the finest; 0 unless every one bears it out.

        A scan of unknown resolution is matched at an assumed one, which is no measurement. And a resolution that was
        stated after the last run may disagree with the zooms of that run.
        """
        scales = self.placed["scale"][members]
        on_canvas = self.scan_dpi(members) * scales / scales.min()
        return round(float(on_canvas[0]), DPI_DECIMALS) if np.allclose(on_canvas, on_canvas[0]) else 0.0
