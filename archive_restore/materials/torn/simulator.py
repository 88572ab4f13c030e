"""Tears pictures, in ShreddingNet's two states of repair and in harsher ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from archive_restore.errors import SettingsError
from archive_restore.settings import SimulationSettings
from archive_restore.simulation.conditions import Condition
from archive_restore.simulation.damage import Damage
from archive_restore.simulation.pieces import tear_picture
from archive_restore.simulation.sources import Source, touching_pairs
from archive_restore.simulation.tears import TearStyle
from archive_restore.simulation.variations import draw_back, draw_picture
from archive_restore.simulation.varied_sheets import draw_varied_sheet

TOLERANCE_PX = 5
PIECES_PER_STRANGER = 9  # a foreign piece is one of so many, torn from a picture of its own
_HARD = Damage(spots=12.5, bitten_share=0.3)
NAMED_DAMAGE = {
    "normal": Damage(),
    "hard": _HARD,
    "severe": replace(_HARD, bitten_share=1),
    "worn": Damage(wear_px=1, fibre_px=1, light=0.05, lost_share=0.1),
}


class TornSimulator:
    def check(self, settings: SimulationSettings) -> None:
        if settings.slabs:
            raise SettingsError("torn pieces cannot be simulated as slabs: choose another --material")

    def tolerance(self, settings: SimulationSettings) -> int:
        return TOLERANCE_PX

    def draw_variation(
        self, rng: np.random.Generator, pictures: Sequence[np.ndarray], number: int, settings: SimulationSettings
    ) -> np.ndarray:
        height, width = pictures[number % len(pictures)].shape[:2]
        return draw_picture(rng, pictures, height * width)

    def prepare(
        self, rng: np.random.Generator, picture: np.ndarray, count: int, settings: SimulationSettings
    ) -> tuple[np.ndarray, Condition]:
        """What is to be broken into `count` pieces, and its state of repair."""
        if settings.damage == "varied":
            return picture, draw_varied_sheet(rng)
        return picture, Condition(TearStyle(), NAMED_DAMAGE[settings.damage])

    def break_picture(
        self, rng: np.random.Generator, name: str, picture: np.ndarray, settings: SimulationSettings
    ) -> Iterator[Source]:
        least, most = settings.pieces
        count = int(rng.integers(least, most + 1))
        front, condition = self.prepare(rng, picture, count, settings)
        back = draw_back(rng, [front], front) if settings.two_sided else None
        pieces = tear_picture(rng, front, count, condition, back)
        yield Source(name, pieces, touching_pairs(pieces))

        strangers = round(len(pieces) * settings.foreign_share / (1 - settings.foreign_share))
        area_px = PIECES_PER_STRANGER * front.shape[0] * front.shape[1] / count
        for number in range(strangers):
            look_alike = draw_picture(rng, [picture], area_px)[::-1]
            back = look_alike if settings.two_sided else None
            others = tear_picture(rng, np.ascontiguousarray(look_alike), PIECES_PER_STRANGER, condition.losing(0), back)
            yield Source(f"{name} stranger#{number}", others[:1], [])
