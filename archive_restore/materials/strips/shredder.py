"""The states of repair of shredded pages: the named ones, and the wide variety that training draws from.

Lengths are given for a page `WORKING_LENGTH_PX` high, about 150 dpi, and scale with the page.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from archive_restore.settings import DamageName
from archive_restore.simulation.conditions import sometimes

USUAL_WIDTH_SHARE = 0.7
JPEG_SHARE = 0.5
RECTANGLES_SHARE = 0.28


@dataclass(frozen=True)
class Shredder:
    width_px: float = 42
    wave_px: float = 1.5  # where a blade tears rather than cuts; both strips share these waves
    clean_share: float = 0.3  # of the blades cut straight all the same
    teeth_px: float = 0.15  # fine waves that both share
    fray_px: float = 0.25  # fine waves of each edge's own
    lost_px: float = 0.4  # paper gone from each edge; below zero, the cut-out takes in some of its neighbour
    lost_spread_px: float = 0.2  # from one edge to another
    crushed_px: float = 0.2  # lost from both sides of a cut at the same places
    bleached_px: float = 0.8  # print gone from each edge
    folds: float = 1  # stretches of each edge that are folded under
    skew_degrees: float = 0.5  # of the page as it was fed
    curl_px: float = 15
    kink_px: float = 0.3  # short bends of the whole strip, which pass for waves of its edges
    slip_px: float = 6  # cropped off each end, at most
    drift: float = 0.0008  # the spread of stretch along a strip
    rim: float = 0  # how much of the backing's colour or shadow shows at the edge
    light: float = 0.004
    blur_px: float = 0.4
    noise: float = 1.5
    jpeg_quality: int = 0
    lost_share: float = 0
    rectangles: bool = False  # cut out as plain rectangles, with no outline


NAMED_SHREDDERS = {
    "normal": Shredder(),
    "hard": Shredder(wave_px=1, fray_px=0.4, lost_px=0.8, bleached_px=1.5, folds=3, slip_px=20, drift=0.0015),
    "severe": Shredder(wave_px=0.2, teeth_px=0.1, fray_px=0.5, lost_px=1.3, bleached_px=2, folds=5, slip_px=20),
    "worn": Shredder(wave_px=0.5, fray_px=0.4, lost_px=1, bleached_px=1.5, slip_px=20, light=0.02, lost_share=0.1),
}


def _up_to(rng: np.random.Generator, most: float, chance: float = 1) -> float:
    return sometimes(rng, chance, 0, most)


def _jpeg_quality(rng: np.random.Generator) -> int:
    quality = int(rng.uniform(70, 97))
    return quality if rng.random() < JPEG_SHARE else 0


def _varied(rng: np.random.Generator) -> Shredder:
    up_to = partial(_up_to, rng)
    return Shredder(
        width_px=rng.uniform(34, 50) if rng.random() < USUAL_WIDTH_SHARE else rng.uniform(20, 75),
        wave_px=up_to(3, chance=0.75),
        clean_share=up_to(0.7),
        teeth_px=up_to(0.4, chance=0.4),
        fray_px=0.08 + up_to(0.45),
        lost_px=up_to(1.9) - 0.7,
        lost_spread_px=up_to(0.7),
        crushed_px=up_to(0.7, chance=0.7),
        kink_px=up_to(1.3, chance=0.75),
        bleached_px=up_to(1.9),
        folds=up_to(5, chance=0.6),
        skew_degrees=up_to(1.5),
        curl_px=up_to(40),
        slip_px=up_to(rng.choice([6, 26])),
        drift=up_to(0.0018),
        rim=up_to(0.6, chance=0.5),
        light=up_to(0.012, chance=0.8),
        blur_px=up_to(0.7),
        noise=up_to(3, chance=0.8),
        jpeg_quality=_jpeg_quality(rng),
        lost_share=up_to(0.2, chance=0.3),
    )


def _as_rectangles(rng: np.random.Generator, shredder: Shredder) -> Shredder:
    return replace(
        shredder,
        rectangles=True,
        wave_px=0,
        teeth_px=0,
        fray_px=0,
        folds=0,
        curl_px=0,
        kink_px=0,
        crushed_px=0,
        lost_px=rng.uniform(-1.2, 0.8),
        bleached_px=_up_to(rng, 1, chance=0.5),
        rim=_up_to(rng, 0.2, chance=0.2),
    )


def draw_shredder(rng: np.random.Generator, name: DamageName) -> Shredder:
    if name != "varied":
        return NAMED_SHREDDERS[name]
    shredder = _varied(rng)
    return _as_rectangles(rng, shredder) if rng.random() < RECTANGLES_SHARE else shredder
