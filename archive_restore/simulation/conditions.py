"""A state of repair: how a picture is broken, and what then happens to its pieces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from archive_restore.simulation.damage import Damage
from archive_restore.simulation.solid_pieces import Fracture
from archive_restore.simulation.tears import TearStyle
from archive_restore.simulation.variations import draw_picture

BY_HAND_SHARE = 0.3  # of the pictures are halved again and again
AGED_SHARE = 0.35  # are stained and bitten
HANDLED_SHARE = 0.4  # are worn, bevelled, unevenly lit and stretched


@dataclass(frozen=True)
class Condition:
    """Of a flat sheet. A material with a thickness, or with pictures of its own, overrides the methods."""

    style: TearStyle
    damage: Damage
    scan_scale: float = field(default=1, kw_only=True)  # the scan's pixels to each working pixel

    def scanned_finely(self, scan_scale: float, damage_scale: float) -> Self:
        """As a scan of higher resolution shows it. With the two scales equal, the edges are as badly worn as before."""
        style = replace(self.style, roughness_px=self.style.roughness_px * scan_scale**0.5)
        return replace(self, style=style, damage=self.damage.enlarged(damage_scale), scan_scale=scan_scale)

    def losing(self, lost_share: float) -> Self:
        """The same, but with this share of the pieces lost."""
        return replace(self, damage=replace(self.damage, lost_share=lost_share))

    def draw_original(self, rng: np.random.Generator, pictures: Sequence[np.ndarray], area_px: float) -> np.ndarray:
        """A new picture to break."""
        return draw_picture(rng, pictures, area_px)

    def surface(self, picture: np.ndarray) -> np.ndarray:
        """What a scanner sees of the picture."""
        return picture

    def draw_fracture(self, rng: np.random.Generator) -> Fracture | None:
        """How the breaks go on below the surface."""
        return None

    @property
    def mm_per_px(self) -> float | None:
        """The scale, if a scan of such a piece states it."""
        return None


def sometimes(rng: np.random.Generator, chance: float, low: float, high: float) -> float:
    """With this chance a value from `low` to `high`, and otherwise 0."""
    return rng.uniform(low, high) if rng.random() < chance else 0


def everyday_style(rng: np.random.Generator) -> TearStyle:
    if rng.random() < BY_HAND_SHARE:
        return TearStyle(
            waviness=rng.uniform(0.01, 0.06),
            roughness_px=rng.uniform(0.1, 0.7),
            straight_share=0.03,
            squareness=rng.uniform(0.7, 1),
            stacking=rng.uniform(0, 0.7),
        )
    return TearStyle(
        waviness=rng.uniform(0.02, 0.1),
        roughness_px=rng.uniform(0.1, 1.2),
        straight_share=rng.choice([0, 0.15, 0.3, 0.5], p=[0.3, 0.4, 0.2, 0.1]),
    )


def everyday_damage(rng: np.random.Generator) -> Damage:
    maybe = partial(sometimes, rng)
    aged = rng.random() < AGED_SHARE
    handled = rng.random() < HANDLED_SHARE
    return Damage(
        spots=maybe(0.85 if aged else 0, 4, 17),
        bitten_share=min(maybe(0.85 if aged else 0.05, 0.2, 1.3), 1),
        wear_px=maybe(0.7, -0.8, 1.6) if handled else maybe(0.25, -0.6, 0.5),
        fibre_px=maybe(0.7 if handled else 0, 0.2, 1.4),
        bevel_px=maybe(0.5 if handled else 0, 0.3, 2.5),
        ragged_px=maybe(0.3, 0.25, 0.8),
        blur_px=maybe(0.35, 0.4, 1.1),
        noise=maybe(0.3, 0.5, 4),
        jpeg_quality=int(maybe(0.25, 55, 95)),
        light=maybe(0.75 if handled else 0.1, 0.005, 0.055),
        stretch=maybe(0.5 if handled else 0, 0, 0.008),
        lost_share=maybe(0.3, 0, 0.35),
    )


def draw_everyday_sheet(rng: np.random.Generator) -> Condition:
    """Clean, or with the commonest damage. The segmenter learns from these."""
    return Condition(everyday_style(rng), everyday_damage(rng))
