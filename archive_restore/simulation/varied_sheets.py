"""The `varied` state of a sheet. The kinds of damage vary as well as their amounts, so that no look can be relied on.

Each kind is a function that adds itself to a state of repair. A sheet gets a few of them, or none.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from archive_restore.simulation.conditions import Condition, everyday_damage, everyday_style, sometimes
from archive_restore.simulation.damage import Damage, Fraying
from archive_restore.simulation.marks import Marking, add_cast_shadow, add_crease, add_tape, add_tide_line
from archive_restore.simulation.rims import Rim
from archive_restore.simulation.tears import TearStyle

EVERYDAY_SHARE = 0.3  # of the sheets get none of these kinds, so that clean edges are still learnt well
CUT_ROUGHNESS_PX = 0.05  # a smoother edge was cut with a blade
FRESH_CUT_SHARE = 0.7  # of the cut sheets have edges that are not worn
SECOND_RIM_SHARE = 0.25  # of the sheets with a rim
MARKED_WHOLE_SHARE = 0.3  # of the marked sheets were marked before they were torn
WAVELENGTHS_PX = (10, 300)  # over which wear and rims change
RAGGED_WAVELENGTHS_PX = (5, 20)  # of fraying that hides a tear's own teeth
RAGGED_SHARE = 0.6  # of the frayed sheets

Kind = Callable[[np.random.Generator, Damage], Damage]


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _any_colour(rng: np.random.Generator) -> tuple[float, ...]:
    """Pale, dark, earthy or anything at all."""
    browning = rng.random() * np.array([0, 0.25, 0.55])
    choices = [
        rng.uniform(205, 255) * (1 - 0.35 * browning),
        rng.uniform(5, 80) * (1 - browning),
        rng.uniform(80, 205) * (1 - browning),
        rng.uniform(0, 255, 3),
    ]
    return tuple(choices[rng.choice(len(choices), p=[0.4, 0.25, 0.2, 0.15])].tolist())


def _draw_rim(rng: np.random.Generator) -> Rim:
    return Rim(
        colour=_any_colour(rng),
        width_px=_log_uniform(rng, 0.8, 7),
        unevenness=rng.uniform(0.1, 1.6),
        wavelength_px=_log_uniform(rng, *WAVELENGTHS_PX),
        softness=sometimes(rng, 0.6, 0, 1),
        opacity=min(rng.uniform(0.4, 1.4), 1),
        grain=sometimes(rng, 0.5, 0, 0.25),
    )


def with_rims(rng: np.random.Generator, damage: Damage) -> Damage:
    count = 2 if rng.random() < SECOND_RIM_SHARE else 1
    return replace(damage, rims=tuple(_draw_rim(rng) for _ in range(count)))


def with_fraying(rng: np.random.Generator, damage: Damage) -> Damage:
    frayings = [Fraying(rng.uniform(0.2, 1.7), rng.uniform(0.3, 1.4), _log_uniform(rng, *WAVELENGTHS_PX))]
    if rng.random() < RAGGED_SHARE:
        frayings += [Fraying(rng.uniform(0.3, 1), rng.uniform(0.6, 1.5), _log_uniform(rng, *RAGGED_WAVELENGTHS_PX))]
    wear_px = min(damage.wear_px, 0.5)
    return replace(damage, frayings=tuple(frayings), wear_px=wear_px, chip_px=sometimes(rng, 0.3, 1, 5))


def with_erosion(rng: np.random.Generator, damage: Damage) -> Damage:
    """As plaster and clay suffer it. It takes the place of any fraying."""
    wear_px = rng.uniform(0, 2.2)
    return replace(damage, frayings=(), wear_px=wear_px, erosion_px=rng.uniform(0.2, 1.3), chip_px=rng.uniform(2, 8))


def with_losses(rng: np.random.Generator, damage: Damage) -> Damage:
    return replace(damage, losses=rng.uniform(0.5, 3.5))


def with_overhang(rng: np.random.Generator, damage: Damage) -> Damage:
    """A wide bevel of bare paper, or backing that was left on when the piece was cut out."""
    backing = _any_colour(rng) if rng.random() < 0.5 else None
    return replace(damage, bevel_px=rng.uniform(0.8, 3.5), backing=backing)


def with_marks(rng: np.random.Generator, damage: Damage) -> Damage:
    kinds = (add_crease, add_tape, add_tide_line, add_cast_shadow)
    chosen = rng.choice(len(kinds), rng.integers(1, 3), replace=False)
    markings = tuple(Marking(kinds[number], rng.uniform(0.3, 2)) for number in chosen)
    if rng.random() < MARKED_WHOLE_SHARE:
        return replace(damage, sheet_markings=markings)
    return replace(damage, piece_markings=markings)


def with_holes(rng: np.random.Generator, damage: Damage) -> Damage:
    return replace(damage, holes=_log_uniform(rng, 1, 14))


def with_fading(rng: np.random.Generator, damage: Damage) -> Damage:
    return replace(damage, fading=rng.uniform(0.03, 0.3))


def with_poor_light(rng: np.random.Generator, damage: Damage) -> Damage:
    return replace(
        damage,
        light=rng.uniform(0.02, 0.1),
        colour_cast=sometimes(rng, 0.6, 0, 0.05),
        edge_shadow=sometimes(rng, 0.3, 0.15, 0.7),
    )


def with_warping(rng: np.random.Generator, damage: Damage) -> Damage:
    return replace(damage, stretch=rng.uniform(0, 0.015), curl_px=sometimes(rng, 0.7, 0.2, 1))


CHANCE_OF_KIND: dict[Kind, float] = {
    with_rims: 0.65,
    with_fraying: 0.6,
    with_erosion: 0.15,
    with_losses: 0.2,
    with_overhang: 0.15,
    with_marks: 0.25,
    with_holes: 0.15,
    with_fading: 0.1,
    with_poor_light: 0.5,
    with_warping: 0.2,
}


def with_some_kinds(rng: np.random.Generator, damage: Damage, chances: Mapping[Kind, float]) -> Damage:
    if rng.random() < EVERYDAY_SHARE:
        return damage
    for add_kind, chance in chances.items():
        if rng.random() < chance:
            damage = add_kind(rng, damage)
    return damage


def _scissors(rng: np.random.Generator) -> TearStyle:
    waviness = sometimes(rng, 0.5, 0, 0.012)
    if rng.random() < 0.5:
        return TearStyle(waviness, roughness_px=0, pattern="grid")
    return TearStyle(waviness, roughness_px=0.02, straight_share=0.6, squareness=rng.random())


def _nearly_straight(rng: np.random.Generator) -> TearStyle:
    return TearStyle(rng.uniform(0.01, 0.04), rng.uniform(0.1, 0.8), squareness=sometimes(rng, 0.4, 0, 0.7))


def _cells(rng: np.random.Generator) -> TearStyle:
    return TearStyle(_log_uniform(rng, 0.008, 0.07), rng.uniform(0.05, 0.8), pattern="cells")


def _ripped_across(rng: np.random.Generator) -> TearStyle:
    return TearStyle(_log_uniform(rng, 0.008, 0.06), rng.uniform(0.05, 0.7), pattern="grid")


CHANCE_OF_STYLE = {_scissors: 0.06, _nearly_straight: 0.2, _cells: 0.12, _ripped_across: 0.07, everyday_style: 0.55}


def draw_varied_style(rng: np.random.Generator) -> TearStyle:
    chosen = rng.choice(len(CHANCE_OF_STYLE), p=list(CHANCE_OF_STYLE.values()))
    return list(CHANCE_OF_STYLE)[chosen](rng)


def draw_varied_sheet(rng: np.random.Generator) -> Condition:
    """The wide variety that training draws from. An edge that is dead straight is seldom frayed too."""
    style = draw_varied_style(rng)
    damage = everyday_damage(rng)
    if style.roughness_px < CUT_ROUGHNESS_PX and rng.random() < FRESH_CUT_SHARE:
        return Condition(style, replace(damage, bitten_share=0, wear_px=0.2 * damage.wear_px, bevel_px=0, fibre_px=0))
    return Condition(style, with_some_kinds(rng, damage, CHANCE_OF_KIND))


def draw_fresh_sheet(rng: np.random.Generator) -> Condition:
    """Office paper, cut or torn across lately: hardly worn, but with little to tell one edge from another."""
    draw_style = (_scissors, _scissors, _ripped_across, everyday_style)[rng.integers(4)]
    may_bevel = draw_style is not _scissors
    damage = replace(
        everyday_damage(rng),
        spots=0,
        bitten_share=0,
        wear_px=sometimes(rng, 0.6, -0.5, 0.5),
        fibre_px=0,
        bevel_px=sometimes(rng, 0.4 * may_bevel, 0.3, 2.5),
        ragged_px=0,
    )
    return Condition(draw_style(rng), damage)
