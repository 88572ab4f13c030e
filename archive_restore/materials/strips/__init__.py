"""Whole strips of a strip-cut shredder, after DeepRec."""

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


class Strips:
    name = "strips"
    code = 1
    shipped_weights = Path(__file__).resolve().with_name("weights")
    is_default = False

    @cached_property
    def rules(self) -> Rules:
        from archive_restore.materials.strips.rules import StripsRules

        return StripsRules()

    @cached_property
    def describer(self) -> Describer:
        from archive_restore.materials.strips.describer import StripsDescriber

        return StripsDescriber()

    @cached_property
    def matcher(self) -> Matcher:
        from archive_restore.materials.strips.matcher import StripsMatcher

        return StripsMatcher()

    @cached_property
    def drawer(self) -> Drawer:
        from archive_restore.materials.strips.drawer import StripsDrawer

        return StripsDrawer()

    @cached_property
    def simulator(self) -> Simulator:
        from archive_restore.materials.strips.simulator import StripsSimulator

        return StripsSimulator()

    @cached_property
    def trainer(self) -> Trainer:
        from archive_restore.materials.strips.trainer import StripsTrainer

        return StripsTrainer()


MATERIAL: Material = Strips()
