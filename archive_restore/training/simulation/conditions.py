"""Named states of repair: the paper's two, harsher ones, and the wide variety that training draws from."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from archive_restore.settings import DamageName
from archive_restore.training.simulation.damage import Damage
from archive_restore.training.simulation.tears import TearStyle

_HARD = Damage(spots=12.5, bitten_share=0.3)
_FIXED = {
    "normal": Damage(),
    "hard": _HARD,
    "severe": replace(_HARD, bitten_share=1),
    "worn": Damage(wear_px=1, fibre_px=1, light=0.05, lost_share=0.1),
}


@dataclass(frozen=True)
class Condition:
    style: TearStyle
    damage: Damage


def _varied_style(rng: np.random.Generator) -> TearStyle:
    if rng.random() < 0.3:  # torn by hand, in halves
        return TearStyle(rng.uniform(0.01, 0.06), rng.uniform(0.1, 0.7), 0.03, rng.uniform(0.7, 1), rng.uniform(0, 0.7))
    return TearStyle(
        rng.uniform(0.02, 0.1), rng.uniform(0.1, 1.2), rng.choice([0, 0.15, 0.3, 0.5], p=[0.3, 0.4, 0.2, 0.1])
    )


def _varied_damage(rng: np.random.Generator) -> Damage:
    def sometimes(chance: float, low: float, high: float) -> float:
        return rng.uniform(low, high) if rng.random() < chance else 0

    aged, handled = rng.random() < 0.35, rng.random() < 0.4
    return Damage(
        spots=sometimes(0.85 * aged, 4, 17),
        bitten_share=min(sometimes(0.85 if aged else 0.05, 0.2, 1.3), 1),
        wear_px=sometimes(0.7, -0.8, 1.6) if handled else sometimes(0.25, -0.6, 0.5),
        fibre_px=sometimes(0.7 * handled, 0.2, 1.4),
        bevel_px=sometimes(0.5 * handled, 0.3, 2.5),
        ragged_px=sometimes(0.3, 0.25, 0.8),
        blur_px=sometimes(0.35, 0.4, 1.1),
        noise=sometimes(0.3, 0.5, 4),
        jpeg_quality=int(sometimes(0.25, 55, 95)),
        light=sometimes(0.75 if handled else 0.1, 0.005, 0.055),
        stretch=sometimes(0.5 * handled, 0, 0.008),
        lost_share=sometimes(0.3, 0, 0.35),
    )


def draw_condition(rng: np.random.Generator, name: DamageName) -> Condition:
    if name == "varied":
        return Condition(_varied_style(rng), _varied_damage(rng))
    return Condition(TearStyle(), _FIXED[name])
