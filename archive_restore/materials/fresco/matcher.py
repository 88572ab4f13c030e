"""Fresco pieces are assembled like torn ones, with a seam matcher and a prior on wear that allow for erosion."""

from __future__ import annotations

from typing import TYPE_CHECKING

from archive_restore.materials.fresco.fresco_schema import FRESCO_FEATURES
from archive_restore.materials.torn.matcher import TornMatcher
from archive_restore.settings import AssemblySettings

if TYPE_CHECKING:
    from archive_restore.assembly.assembler import Assembler
    from archive_restore.matching.fragment_batch import FragmentBatch
    from archive_restore.matching.join_scorer import JoinScorer
    from archive_restore.matching.outlines import Layout


class FrescoMatcher(TornMatcher):
    features = FRESCO_FEATURES

    def new_assembler(
        self, batch: FragmentBatch, layout: Layout, scorer: JoinScorer, settings: AssemblySettings
    ) -> Assembler:
        from archive_restore.assembly.best_first import OutlineAssembler
        from archive_restore.materials.fresco.eroded_seams import EROSION, ErodedSeamMatcher

        return OutlineAssembler(ErodedSeamMatcher(batch, layout, settings), EROSION, scorer)
