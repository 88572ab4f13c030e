"""The last finished run, as its parts. Each is read when it is first asked for."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.errors import ArchiveError
from archive_restore.results.assembly_list import Assemblies
from archive_restore.results.assembly_list import Assembly as Assembly  # TEMP-ALIAS
from archive_restore.results.inventory import Inventory
from archive_restore.results.joins import among
from archive_restore.results.placed_fragments import PlacedFragments
from archive_restore.results.placed_joins import Doubts, PlacedJoins, PlacedVerdicts
from archive_restore.results.stored_result import LAYOUT, last_joins, last_metadata, last_placements


class Result:
    def __init__(self, inventory: Inventory, log: VerdictLog) -> None:
        archive = inventory.archive
        if LAYOUT not in archive.entries:
            raise ArchiveError(f"{archive.folder.url} has no finished run yet: use `run` first")
        self.inventory = inventory
        self.metadata = last_metadata(archive)
        self.fragments = PlacedFragments(inventory, last_placements(archive))
        self.assemblies = Assemblies(self.fragments, archive.segments, archive.segment(LAYOUT))
        self._join_table = last_joins(archive)
        self._standing = log.standing()

    @cached_property
    def joins(self) -> PlacedJoins:
        return PlacedJoins(*among(self._join_table.whole(), self.fragments.ids))

    @cached_property
    def verdicts(self) -> PlacedVerdicts:
        return PlacedVerdicts(self._standing, self.fragments, self.joins)

    @cached_property
    def doubts(self) -> Doubts:
        return Doubts(self.fragments, self.joins, self.verdicts.answers)

    # TEMP-ALIAS: everything from here to the end of the file. Each line shows what to write instead.
    def __getattr__(self, old: str) -> Any:  # TEMP-ALIAS
        from importlib import import_module

        instead = {
            "archive": lambda: self.inventory.archive,
            "placed": lambda: self.fragments.placed,
            "numbers": lambda: self.fragments.numbers,
            "ids": lambda: self.fragments.ids,
            "reverse_sides": lambda: self.fragments.reverse_sides,
            "sightings": lambda: self.fragments.sightings,
            "side": lambda: self.fragments.side,
            "name": lambda: self.fragments.name,
            "names": lambda: self.fragments.names,
            "label": lambda: self.fragments.label,
            "poses": lambda: lambda assembly: self.fragments.poses(assembly.members),
            "version": lambda: lambda assembly: self.fragments.version(assembly.members),
            "dpi": lambda: lambda assembly: self.fragments.dpi(assembly.members),
            "assembly": lambda: self.assemblies.made_of,
            "assembly_of": lambda: self.assemblies.holding,
            "joins_of": lambda: lambda assembly: self.joins.holding(assembly.members),
            "verdict": lambda: self.verdicts.between,
            "answers": lambda: self.verdicts.answers,
            "unmet": lambda: self.verdicts.unmet,
            "questions": lambda: self.doubts.questions,
            "weakest_joins": lambda: self.doubts.weakest_joins,
            "canvas": lambda: lambda assembly: import_module("archive_restore.export.canvas").canvas_of(self, assembly),
        }
        if old not in instead:
            raise AttributeError(old)
        return instead[old]()


def name(kind: str, number: int) -> str:  # TEMP-ALIAS: fragment_name, assembly_name or cluster_name, of output_ids
    return f"{kind}{number:016x}"
