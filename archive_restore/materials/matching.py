"""The part of a material that scores seams and assembles."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from archive_restore.matching.feature_schema import Schema
from archive_restore.settings import AssemblySettings, NetworkSettings

if TYPE_CHECKING:
    from torch import nn

    from archive_restore.assembly.assembler import Assembler
    from archive_restore.matching.fragment_batch import FragmentBatch
    from archive_restore.matching.join_scorer import JoinScorer
    from archive_restore.matching.outlines import Layout


class Matcher(Protocol):
    """The driver reads `features`, so an implementation imports torch and compiled code only inside its methods."""

    @property
    def features(self) -> Schema:
        """The features of a seam, in the order of the columns that the assembler gives its scorer.

        One must be `network`, where the scorer keeps the pair network's logit.
        """

    def new_pair_network(self, settings: NetworkSettings) -> nn.Module:
        """Untrained. It gives a logit for each seam from what the assembler's `network_input` returns."""

    def new_assembler(
        self, batch: FragmentBatch, layout: Layout, scorer: JoinScorer, settings: AssemblySettings
    ) -> Assembler:
        """An assembler of this batch, which starts from `layout` and changes it in place."""

    def preload(self) -> None:
        """Imports the libraries that its assembler would otherwise load in the middle of a verdict."""
