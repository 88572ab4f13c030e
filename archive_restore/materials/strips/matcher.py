"""Strips are ordered into pages. Each library is imported only when it is needed."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from archive_restore.materials.strips.strip_schema import FEATURES
from archive_restore.settings import AssemblySettings, NetworkSettings

if TYPE_CHECKING:
    from torch import nn

    from archive_restore.assembly.assembler import Assembler
    from archive_restore.matching.fragment_batch import FragmentBatch
    from archive_restore.matching.join_scorer import JoinScorer
    from archive_restore.matching.outlines import Layout


class StripsMatcher:
    features = FEATURES

    def new_pair_network(self, settings: NetworkSettings) -> nn.Module:
        from archive_restore.materials.strips.pair_classifier import StripClassifier

        return StripClassifier(settings)

    def new_assembler(
        self, batch: FragmentBatch, layout: Layout, scorer: JoinScorer, settings: AssemblySettings
    ) -> Assembler:
        from archive_restore.materials.strips.page_assembler import PageAssembler

        return PageAssembler(batch, layout, scorer, settings)

    def preload(self) -> None:
        import_module("ortools.sat.python.cp_model")
