"""The part of a material that scores seams and assembles."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

from archive_restore.settings import AssemblySettings, NetworkSettings

if TYPE_CHECKING:
    from torch import nn

    from archive_restore.assembly.assembler import Assembler
    from archive_restore.assembly.found_joins import FragmentBatch
    from archive_restore.matching.join_scorer import JoinScorer
    from archive_restore.matching.outlines import Layout


class Matcher(Protocol):
    @property
    def features(self) -> Mapping[str, int]:
        """Each feature of a seam, in order, with the way that more of it must move the probability: 1, -1, or 0."""

    def new_pair_network(self, settings: NetworkSettings) -> nn.Module: ...

    def new_assembler(
        self, batch: FragmentBatch, layout: Layout, scorer: JoinScorer, settings: AssemblySettings
    ) -> Assembler: ...

    def preload(self) -> None:
        """Imports the libraries that its assembler would otherwise load in the middle of a verdict."""
