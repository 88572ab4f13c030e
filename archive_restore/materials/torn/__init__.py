"""Torn or cut pieces of paper, papyrus and canvas, after ShreddingNet."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from archive_restore.materials.describing import Describer
    from archive_restore.materials.drawing import Drawer
    from archive_restore.materials.matching import Matcher
    from archive_restore.materials.planning import Rules
    from archive_restore.materials.protocol import Material
    from archive_restore.materials.simulating import Simulator
    from archive_restore.materials.training import Trainer


class Torn:
    name = "torn"
    code = 0
    shipped_weights = Path(__file__).resolve().with_name("weights")
    is_default = True

    @cached_property
    def rules(self) -> Rules:
        from archive_restore.materials.torn.rules import TornRules

        return TornRules()

    @cached_property
    def describer(self) -> Describer:
        from archive_restore.materials.torn.describer import TornDescriber

        return TornDescriber()

    @cached_property
    def matcher(self) -> Matcher:
        from archive_restore.materials.torn.matcher import TornMatcher

        return TornMatcher()

    @cached_property
    def drawer(self) -> Drawer:
        from archive_restore.materials.torn.drawer import TornDrawer

        return TornDrawer()

    @cached_property
    def simulator(self) -> Simulator:
        from archive_restore.materials.torn.simulator import TornSimulator

        return TornSimulator()

    @cached_property
    def trainer(self) -> Trainer:
        from archive_restore.materials.torn.trainer import TornTrainer

        return TornTrainer()


MATERIAL: Material = Torn()
