"""Broken wall paintings, as pictures or 3D scans, after Funkhouser et al. It builds on `torn`."""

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


class Fresco:
    name = "fresco"
    code = 2
    shipped_weights = Path(__file__).resolve().with_name("weights")
    is_default = False

    @cached_property
    def rules(self) -> Rules:
        from archive_restore.materials.fresco.rules import FrescoRules

        return FrescoRules()

    @cached_property
    def describer(self) -> Describer:
        from archive_restore.materials.fresco.describer import FrescoDescriber

        return FrescoDescriber()

    @cached_property
    def matcher(self) -> Matcher:
        from archive_restore.materials.fresco.matcher import FrescoMatcher

        return FrescoMatcher()

    @cached_property
    def drawer(self) -> Drawer:
        from archive_restore.materials.fresco.drawer import FrescoDrawer

        return FrescoDrawer()

    @cached_property
    def simulator(self) -> Simulator:
        from archive_restore.materials.fresco.simulator import FrescoSimulator

        return FrescoSimulator()

    @cached_property
    def trainer(self) -> Trainer:
        from archive_restore.materials.fresco.trainer import FrescoTrainer

        return FrescoTrainer()


MATERIAL: Material = Fresco()
