"""The last finished run, as its parts. Each is read when it is first asked for."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.errors import ArchiveError
from archive_restore.results.assembly_list import Assemblies
from archive_restore.results.confirmation import stated_false_share
from archive_restore.results.inventory import Inventory
from archive_restore.results.joins import among
from archive_restore.results.pair_poses import PairPoses
from archive_restore.results.placed_fragments import PlacedFragments
from archive_restore.results.placed_joins import Doubts, PlacedJoins
from archive_restore.results.placed_verdicts import PlacedVerdicts
from archive_restore.results.stored_result import LAYOUT, last_joins, last_metadata, last_placements

CANDIDATES_HELD = 100_000  # the likeliest: ten times as many as `questions.csv` has rows


class Result:
    def __init__(self, inventory: Inventory, log: VerdictLog) -> None:
        archive = inventory.archive
        if LAYOUT not in archive.entries:
            raise ArchiveError(f"{archive.folder.url} has no finished run yet: use `run` first")
        self.inventory = inventory
        self.metadata = last_metadata(archive)
        self.fragments = PlacedFragments(inventory, last_placements(archive))
        self.assemblies = Assemblies(self.fragments, inventory, archive.segment(LAYOUT))
        self._join_table = last_joins(archive)
        self._standing = log.standing()

    @property
    def expected_false_share(self) -> float | None:
        return stated_false_share(self.metadata)

    @cached_property
    def joins(self) -> PlacedJoins:
        """Those in use, and the candidates that a person may be asked about."""
        return PlacedJoins(*among(self._join_table.leading(CANDIDATES_HELD), self.fragments.ids))

    def all_joins(self) -> Iterator[PlacedJoins]:
        """The whole table, a part at a time."""
        return (PlacedJoins(*among(part, self.fragments.ids)) for part in self._join_table.parts())

    @cached_property
    def pair_poses(self) -> PairPoses:
        return PairPoses(self.inventory, self.fragments.placed)

    @cached_property
    def verdicts(self) -> PlacedVerdicts:
        return PlacedVerdicts(self._standing, self.pair_poses, self.joins)

    @cached_property
    def doubts(self) -> Doubts:
        return Doubts(self.fragments, self.joins, self.verdicts.answers)
