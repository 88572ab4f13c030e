"""Torn pieces are matched and assembled by the shared code for outlines, as it stands."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from archive_restore.matching.feature_schema import OUTLINE_FEATURES
from archive_restore.settings import AssemblySettings, NetworkSettings

if TYPE_CHECKING:
    from torch import nn

    from archive_restore.assembly.assembler import Assembler
    from archive_restore.matching.fragment_batch import FragmentBatch
    from archive_restore.matching.join_scorer import JoinScorer
    from archive_restore.matching.outlines import Layout


class TornMatcher:
    features = OUTLINE_FEATURES

    def new_pair_network(self, settings: NetworkSettings) -> nn.Module:
        from archive_restore.models.pair_network import PairNetwork

        return PairNetwork(settings)

    def new_assembler(
        self, batch: FragmentBatch, layout: Layout, scorer: JoinScorer, settings: AssemblySettings
    ) -> Assembler:
        from archive_restore.assembly.best_first import OutlineAssembler
        from archive_restore.assembly.wear import WearPrior
        from archive_restore.matching.seam_matcher import SeamMatcher

        return OutlineAssembler(SeamMatcher(batch, layout, settings), WearPrior(), scorer)

    def preload(self) -> None:
        import_module("scipy.sparse.linalg")
