"""Named states of repair: the paper's two, harsher ones, and the wide variety that training draws from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from archive_restore.materials.fresco.fracture import Plaster
from archive_restore.settings import DamageName, MaterialName
from archive_restore.simulation.damage import Damage
from archive_restore.simulation.tears import TearStyle

_HARD = Damage(spots=12.5, bitten_share=0.3)
_FIXED = {
    "normal": Damage(),
    "hard": _HARD,
    "severe": replace(_HARD, bitten_share=1),
    "worn": Damage(wear_px=1, fibre_px=1, light=0.05, lost_share=0.1),
}
_BROKEN = TearStyle(waviness=0.03, roughness_px=0.6, straight_share=0.05, squareness=0.3)
_ERODED = {  # the gap between two pieces is about twice the sum of `wear_px` and `erosion_px`
    "normal": Damage(wear_px=0.4, erosion_px=0.5, chip_px=3, fibre_px=0.4, fading=0.05, light=0.01),
    "hard": Damage(wear_px=1, erosion_px=0.9, chip_px=4, fibre_px=0.7, fading=0.15, light=0.02, lost_share=0.1),
    "severe": Damage(wear_px=2.3, erosion_px=0.7, chip_px=4, fibre_px=0.5, fading=0.1, light=0.02),
    "worn": Damage(wear_px=0.5, erosion_px=0.6, chip_px=4, fibre_px=1, fading=0.25, light=0.02, lost_share=0.93),
}


@dataclass(frozen=True)
class Condition:
    style: TearStyle
    damage: Damage
    plain_share: float = 0  # the chance that the picture is a plain wall
    plaster: Plaster | None = None  # for slabs
    colourless: bool = False


def _varied_style(rng: np.random.Generator) -> TearStyle:
    if rng.random() < 0.3:  # torn by hand, in halves
        return TearStyle(rng.uniform(0.01, 0.06), rng.uniform(0.1, 0.7), 0.03, rng.uniform(0.7, 1), rng.uniform(0, 0.7))
    return TearStyle(
        rng.uniform(0.02, 0.1), rng.uniform(0.1, 1.2), rng.choice([0, 0.15, 0.3, 0.5], p=[0.3, 0.4, 0.2, 0.1])
    )


def _sometimes(rng: np.random.Generator, chance: float, low: float, high: float) -> float:
    return rng.uniform(low, high) if rng.random() < chance else 0


def _varied_damage(rng: np.random.Generator) -> Damage:
    sometimes = partial(_sometimes, rng)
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


def _varied_fresco(rng: np.random.Generator, slabs: bool) -> Condition:
    sometimes, harsh = partial(_sometimes, rng), rng.uniform(0.15, 0.7 if slabs else 1.1)
    style = TearStyle(rng.uniform(0.012, 0.07), rng.uniform(0.25, 1.2), sometimes(0.4, 0, 0.15), sometimes(0.6, 0, 0.7))
    damage = Damage(
        spots=sometimes(0.08, 1, 5),
        wear_px=sometimes(0.85, -0.3, 3.8 * harsh),
        erosion_px=sometimes(0.9, 0.1, 1.7 * harsh + 0.2),
        chip_px=sometimes(0.9, 1, 3 + 6 * harsh),
        fibre_px=sometimes(0.8 if slabs else 0.45, 0.2, 2.5),
        bevel_px=sometimes(0 if slabs else 0.25, 0.3, 2),
        blur_px=sometimes(0.9 if slabs else 0.3, 0.4, 1.2),
        noise=sometimes(0.4, 0.5, 3),
        jpeg_quality=int(sometimes(0.1, 70, 95)),
        light=sometimes(0.6, 0.005, 0.055),
        fading=sometimes(0.5, 0.02, 0.35),
        stretch=sometimes(0.2, 0, 0.006),
        lost_share=sometimes(0.4, 0, 0.4),
    )
    if not slabs:
        return Condition(style, damage, 0.4)
    plaster = Plaster(
        px_per_mm=np.exp(rng.uniform(-0.3, 0.9)),
        thickness_mm=rng.uniform(8, 32),
        roughness_mm=np.exp(rng.uniform(-0.8, 1.5)),
        pitting_mm=rng.uniform(0.08, 0.6),
        rounding_mm=rng.uniform(0.3, 5),
        flaked_share=rng.uniform(0, 0.3),
    )
    if rng.random() < 0.3:  # scanned without colour
        unpainted = replace(damage, spots=0, fibre_px=0, noise=0, jpeg_quality=0, light=0, fading=0)
        return Condition(style, unpainted, 0, plaster, colourless=True)
    return Condition(style, damage, 0.8, plaster)


def draw_condition(
    rng: np.random.Generator, name: DamageName, material: MaterialName = "torn", slabs: bool = False
) -> Condition:
    if material == "fresco":
        if name == "varied":
            return _varied_fresco(rng, slabs)
        return Condition(_BROKEN, _ERODED[name], 0.8 if slabs else 0, Plaster() if slabs else None)
    if name == "varied":
        return Condition(_varied_style(rng), _varied_damage(rng))
    return Condition(TearStyle(), _FIXED[name])
