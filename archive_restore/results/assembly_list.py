"""The assemblies of a result. A fragment that is joined to nothing is an assembly of one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from archive_restore.archive.segments import Segment
from archive_restore.clustering.labelling import members_of
from archive_restore.errors import SettingsError
from archive_restore.materials.drawing import Drawer
from archive_restore.materials.registry import MATERIAL_BY_CODE, material_named
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.inventory import Inventory
from archive_restore.results.lineage import WITHDRAWN, Descent, descents
from archive_restore.results.output_ids import assembly_name, cluster_name
from archive_restore.results.placed_fragments import PlacedFragments


@dataclass(frozen=True)
class Assembly:
    name: str
    cluster: str
    members: np.ndarray  # rows of `PlacedFragments`
    material: str
    blank: bool  # a fragment with nothing on it, which is set aside unless someone has placed it
    run: int  # in which it last gained or lost a fragment
    formerly: list[str]  # the assemblies of the run before that it took fragments from
    other_side: str  # the assembly that shows its back, if any does

    @property
    def is_joined(self) -> bool:
        return len(self.members) > 1

    @property
    def drawer(self) -> Drawer:
        return material_named(self.material).drawer


class Assemblies:
    """Iterating gives those of the largest cluster first, and within a cluster the largest first."""

    def __init__(self, fragments: PlacedFragments, inventory: Inventory, layout: Segment) -> None:
        self._fragments = fragments
        self._inventory = inventory
        self._layout = layout

    def __iter__(self) -> Iterator[Assembly]:
        return iter(self._in_order)

    def __len__(self) -> int:
        return len(self._in_order)

    def named(self, name: str) -> Assembly:
        if name not in self._by_name:
            raise SettingsError(self.why_not_here(name))
        return self._by_name[name]

    def why_not_here(self, name: str) -> str:
        """For an id that no assembly has now."""
        heirs = [descent.assembly for descent in self.lineage if assembly_name(descent.former) == name]
        if not heirs:
            return f"{name} is not an assembly of this archive"
        if heirs == [WITHDRAWN]:
            return f"{name} is no more: its scans were withdrawn"
        return f"{name} has become {', '.join(assembly_name(heir) for heir in heirs if heir != WITHDRAWN)}"

    @cached_property
    def lineage(self) -> list[Descent]:
        return descents(self._inventory, self._fragments.placed)

    def holding(self, member: int) -> Assembly:
        labels = self._fragments.placed["assembly"]
        return self.made_of(np.flatnonzero(labels == labels[member]))

    def made_of(self, members: np.ndarray) -> Assembly:
        """`members` must be all of one assembly's."""
        placed = self._fragments.placed
        first = placed[members[0]]
        label = int(first["assembly"])
        backs = _other_names(placed["assembly"][self._fragments.reverse_sides[members]], label)
        return Assembly(
            name=assembly_name(label),
            cluster=cluster_name(int(first["cluster"])),
            members=members,
            material=MATERIAL_BY_CODE[int(first["material"])].name,
            blank=bool(first["blank"]) and len(members) == 1,
            run=int(first["run"]),
            formerly=_other_names(self._former_labels[members], label),
            other_side=backs[0] if backs else "",
        )

    @property
    def lone_pieces(self) -> int:
        """How many pieces are joined to nothing, on either side. Blank ones do not count."""
        reverse_sides = self._fragments.reverse_sides
        is_alone = np.zeros(len(reverse_sides), bool)
        is_alone[[assembly.members[0] for assembly in self if not assembly.is_joined and not assembly.blank]] = True
        is_first_side = np.arange(len(reverse_sides)) <= reverse_sides
        return int((is_alone & is_alone[reverse_sides] & is_first_side).sum())

    @cached_property
    def _in_order(self) -> list[Assembly]:
        placed = self._fragments.placed
        _, cluster_of, cluster_sizes = np.unique(placed["cluster"], return_inverse=True, return_counts=True)

        def rank(members: np.ndarray) -> tuple[int, int, int]:
            cluster = cluster_of[members[0]]
            return -cluster_sizes[cluster], cluster, -len(members)

        return [self.made_of(members) for members in sorted(members_of(placed["assembly"]), key=rank)]

    @cached_property
    def _by_name(self) -> dict[str, Assembly]:
        return {assembly.name: assembly for assembly in self}

    @cached_property
    def _former_labels(self) -> np.ndarray:
        """Each fragment's assembly in the run before, or else its own."""
        (before,) = self._inventory.archive.segments.read([self._layout], "before")
        rows, was_placed = find_ids(before["id"], self._fragments.ids)
        labels = self._fragments.placed["assembly"].copy()
        labels[was_placed] = before["assembly"][rows[was_placed]]
        return labels


def _other_names(labels: np.ndarray, own: int) -> list[str]:
    return [assembly_name(label) for label in sorted(set(labels.tolist()) - {own})]
