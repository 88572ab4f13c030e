"""The features, the pair network and the assembler."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from archive_restore.matching.feature_schema import TORN_FEATURES
from archive_restore.settings import AssemblySettings, NetworkSettings

if TYPE_CHECKING:
    from torch import nn

    from archive_restore.assembly.assembler import Assembler
    from archive_restore.assembly.found_joins import FragmentBatch
    from archive_restore.matching.join_scorer import JoinScorer
    from archive_restore.matching.outlines import Layout


class TornMatcher:
    features = TORN_FEATURES

    def new_pair_network(self, settings: NetworkSettings) -> nn.Module:
        from archive_restore.models.pair_network import PairNetwork

        return PairNetwork(settings)

    def new_assembler(
        self, batch: FragmentBatch, layout: Layout, scorer: JoinScorer, settings: AssemblySettings
    ) -> Assembler:
        from archive_restore.assembly.best_first import OutlineAssembler

        return OutlineAssembler(batch, layout, scorer, settings)

    def preload(self) -> None:
        import_module("scipy.sparse.linalg")
