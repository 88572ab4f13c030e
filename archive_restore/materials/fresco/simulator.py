"""Breaks pictures as painted walls break: into eroded pictures, or into slabs."""

from __future__ import annotations

import cv2
import numpy as np

from archive_restore.errors import SettingsError
from archive_restore.materials.fresco.erosion import draw_wall_condition
from archive_restore.materials.fresco.walls import draw_wall
from archive_restore.materials.torn.pyramid import TYPICAL_SIDE_PX
from archive_restore.materials.torn.simulator import TornSimulator
from archive_restore.settings import SimulationSettings
from archive_restore.simulation.conditions import Condition

TOLERANCE_PX = 15
SLAB_TOLERANCE_MM = 5


class FrescoSimulator(TornSimulator):
    def check(self, settings: SimulationSettings) -> None:
        if settings.slabs and settings.plates:
            raise SettingsError("slabs lie on no plate: leave out --slabs or --plates")
        if settings.two_sided:
            raise SettingsError("fresco pieces do not have two sides: leave out --two-sided")

    def tolerance(self, settings: SimulationSettings) -> int:
        return SLAB_TOLERANCE_MM if settings.slabs else TOLERANCE_PX

    def prepare(
        self, rng: np.random.Generator, picture: np.ndarray, count: int, settings: SimulationSettings
    ) -> tuple[np.ndarray, Condition]:
        condition = draw_wall_condition(rng, settings.damage, settings.slabs)
        if not settings.slabs:
            return picture, condition
        side_px = int(TYPICAL_SIDE_PX * count**0.5)  # which gives pieces some centimetres across
        if rng.random() < condition.plain_share:
            return draw_wall(rng, side_px, side_px), condition
        return cv2.resize(picture, (side_px, side_px)), condition
