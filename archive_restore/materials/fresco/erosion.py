"""The states of repair of a broken wall: the named ones, and the wide variety that training draws from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from archive_restore.materials.fresco.fracture import Plaster, PlasterFracture
from archive_restore.materials.fresco.ornament import ornamented
from archive_restore.materials.fresco.walls import draw_wall
from archive_restore.readers.meshes import PLASTER
from archive_restore.settings import DamageName
from archive_restore.simulation.conditions import Condition, sometimes
from archive_restore.simulation.damage import Damage
from archive_restore.simulation.rims import Rim
from archive_restore.simulation.tears import TearStyle
from archive_restore.simulation.varied_sheets import (
    Kind,
    with_fraying,
    with_holes,
    with_losses,
    with_marks,
    with_overhang,
    with_poor_light,
    with_rims,
    with_some_kinds,
)

PLAIN_SLAB_SHARE = 0.8
PLAIN_PICTURE_SHARE = 0.4  # in the varied state only
ORNAMENTED_SHARE = 0.5  # of the plain walls that training draws
CELLS_SHARE = 0.35  # of the varied walls crack all at once
COLOURLESS_SHARE = 0.3  # of the varied slabs
MORTAR_BROWNING = np.array([0, 0.15, 0.3])  # the most that it lacks of red, green and blue
NEARLY_STRAIGHT = TearStyle(waviness=0.03, roughness_px=0.6, straight_share=0.05, squareness=0.3)
NAMED_DAMAGE = {  # the gap between two pieces is about twice the sum of `wear_px` and `erosion_px`
    "normal": Damage(wear_px=0.4, erosion_px=0.5, chip_px=3, fibre_px=0.4, fading=0.05, light=0.01),
    "hard": Damage(wear_px=1, erosion_px=0.9, chip_px=4, fibre_px=0.7, fading=0.15, light=0.02, lost_share=0.1),
    "severe": Damage(wear_px=2.3, erosion_px=0.7, chip_px=4, fibre_px=0.5, fading=0.1, light=0.02),
    "worn": Damage(wear_px=0.5, erosion_px=0.6, chip_px=4, fibre_px=1, fading=0.25, light=0.02, lost_share=0.93),
}


@dataclass(frozen=True)
class WallCondition(Condition):
    plain_share: float = 0  # the chance that the picture is a plain wall
    plaster: Plaster | None = None  # for slabs
    colourless: bool = False  # scanned without colour

    def draw_original(self, rng: np.random.Generator, pictures: Sequence[np.ndarray], area_px: float) -> np.ndarray:
        if self.plain_share and rng.random() < self.plain_share:
            side_px = int(area_px**0.5)
            wall = draw_wall(rng, side_px, side_px)
            return ornamented(rng, wall) if rng.random() < ORNAMENTED_SHARE else wall
        return super().draw_original(rng, pictures, area_px)

    def surface(self, picture: np.ndarray) -> np.ndarray:
        return np.full_like(picture, PLASTER) if self.colourless else picture

    def draw_fracture(self, rng: np.random.Generator) -> PlasterFracture | None:
        return PlasterFracture(rng, self.plaster) if self.plaster else None

    @property
    def mm_per_px(self) -> float | None:
        return 1 / self.plaster.px_per_mm if self.plaster else None


def _varied_style(rng: np.random.Generator) -> TearStyle:
    if rng.random() < CELLS_SHARE:
        return TearStyle(waviness=rng.uniform(0.01, 0.06), roughness_px=rng.uniform(0.2, 0.9), pattern="cells")
    return TearStyle(
        waviness=rng.uniform(0.012, 0.07),
        roughness_px=rng.uniform(0.25, 1.2),
        straight_share=sometimes(rng, 0.4, 0, 0.15),
        squareness=sometimes(rng, 0.6, 0, 0.7),
    )


def _varied_damage(rng: np.random.Generator, harshness: float, slabs: bool) -> Damage:
    maybe = partial(sometimes, rng)
    return Damage(
        spots=maybe(0.08, 1, 5),
        wear_px=maybe(0.85, -0.3, 3.8 * harshness),
        erosion_px=maybe(0.9, 0.1, 1.7 * harshness + 0.2),
        chip_px=maybe(0.9, 1, 3 + 6 * harshness),
        fibre_px=maybe(0.8 if slabs else 0.45, 0.2, 2.5),
        bevel_px=maybe(0 if slabs else 0.25, 0.3, 2),
        blur_px=maybe(0.9 if slabs else 0.3, 0.4, 1.2),
        noise=maybe(0.4, 0.5, 3),
        jpeg_quality=int(maybe(0.1, 70, 95)),
        light=maybe(0.6, 0.005, 0.055),
        fading=maybe(0.5, 0.02, 0.35),
        stretch=maybe(0.2, 0, 0.006),
        lost_share=maybe(0.4, 0, 0.4),
    )


def _with_visible_sides(rng: np.random.Generator, damage: Damage) -> Damage:
    """From above, the shaded mortar of the broken sides shows along some stretches of the edge."""
    mortar = rng.uniform(90, 190) * (1 - rng.uniform(0.2, 1) * MORTAR_BROWNING)
    sides = Rim(
        colour=tuple(mortar.tolist()),
        width_px=rng.uniform(0.7, 3),
        unevenness=rng.uniform(0.5, 1.4),
        wavelength_px=rng.uniform(30, 200),
        softness=rng.uniform(0.2, 1),
        opacity=rng.uniform(0.4, 1),
        grain=rng.uniform(0, 0.25),
    )
    return replace(damage, rims=(*damage.rims, sides))


CHANCE_FOR_PICTURES: dict[Kind, float] = {
    with_rims: 0.3,
    _with_visible_sides: 0.35,
    with_fraying: 0.25,
    with_losses: 0.35,
    with_overhang: 0.1,
    with_marks: 0.2,
    with_holes: 0.08,
    with_poor_light: 0.55,
}
CHANCE_FOR_SLABS: dict[Kind, float] = {with_rims: 0.15, with_losses: 0.15, with_marks: 0.1, with_poor_light: 0.3}


def _varied_plaster(rng: np.random.Generator) -> Plaster:
    return Plaster(
        px_per_mm=np.exp(rng.uniform(-0.6, 0.9)),
        thickness_mm=rng.uniform(8, 32),
        roughness_mm=np.exp(rng.uniform(-0.5, 1.5)),
        pitting_mm=np.exp(rng.uniform(-2.5, -0.5)),
        rounding_mm=rng.uniform(0.3, 5),
        flaked_share=rng.uniform(0, 0.3),
        fluting=1 + sometimes(rng, 0.4, 0, 1.5),
        notched_share=sometimes(rng, 0.4, 0.05, 0.3),
    )


def draw_varied_wall(rng: np.random.Generator, slabs: bool) -> WallCondition:
    harshness = rng.uniform(0.15, 0.7 if slabs else 1.1)
    style = _varied_style(rng)
    damage = _varied_damage(rng, harshness, slabs)
    if not slabs:
        return WallCondition(style, with_some_kinds(rng, damage, CHANCE_FOR_PICTURES), plain_share=PLAIN_PICTURE_SHARE)
    plaster = _varied_plaster(rng)
    if rng.random() < COLOURLESS_SHARE:
        unpainted = replace(damage, spots=0, fibre_px=0, noise=0, jpeg_quality=0, light=0, fading=0)
        return WallCondition(style, unpainted, plaster=plaster, colourless=True)
    damage = with_some_kinds(rng, damage, CHANCE_FOR_SLABS)
    return WallCondition(style, damage, plain_share=PLAIN_SLAB_SHARE, plaster=plaster)


def draw_wall_condition(rng: np.random.Generator, name: DamageName, slabs: bool) -> WallCondition:
    if name == "varied":
        return draw_varied_wall(rng, slabs)
    if slabs:
        return WallCondition(NEARLY_STRAIGHT, NAMED_DAMAGE[name], plain_share=PLAIN_SLAB_SHARE, plaster=Plaster())
    return WallCondition(NEARLY_STRAIGHT, NAMED_DAMAGE[name])
