"""Shreds pages. Its truth pairs strips from left to right, and says which lie upside down and which are blank."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from archive_restore.errors import SettingsError
from archive_restore.materials.strips.rules import WORKING_LENGTH_PX
from archive_restore.materials.strips.shredder import draw_shredder
from archive_restore.materials.strips.shredding import Strip, shred
from archive_restore.materials.strips.simulated_pages import draw_page
from archive_restore.materials.strips.straightening import is_blank, straighten
from archive_restore.settings import SimulationSettings
from archive_restore.simulation.pieces import Piece
from archive_restore.simulation.sources import Source

UPSIDE_DOWN_SHARE = 0.25
NO_POLYGON = np.empty(0, complex)


def _shows_nothing(strip: Strip, page_height: int) -> bool:
    straight = straighten(strip.rgba, WORKING_LENGTH_PX / page_height)
    return not straight or is_blank(straight)


def _as_piece(strip: Strip, upside_down: bool, blank: bool) -> Piece:
    truth = {"turned": upside_down, "unscored": blank}
    top_left = complex(strip.left_px, strip.rows_px[0])
    if not upside_down:
        return Piece(strip.rgba, (1 + 0j, top_left), NO_POLYGON, truth=truth)
    height, width = strip.rgba.shape[:2]
    bottom_right = top_left + complex(width, height) - 1 - 1j
    return Piece(np.ascontiguousarray(strip.rgba[::-1, ::-1]), (-1 + 0j, bottom_right), NO_POLYGON, truth=truth)


class StripsSimulator:
    def check(self, settings: SimulationSettings) -> None:
        if settings.slabs:
            raise SettingsError("strips cannot be simulated as slabs: choose another --material")
        if settings.two_sided:
            raise SettingsError("simulated strips do not have two sides: leave out --two-sided")
        if settings.foreign_share:
            raise SettingsError("the foreign share is not for strips: leave out --foreign")

    def tolerance(self, settings: SimulationSettings) -> int:
        """Strips bend, so it is their order that is scored, and not their poses."""
        return 0

    def draw_variation(
        self, rng: np.random.Generator, pictures: Sequence[np.ndarray], number: int, settings: SimulationSettings
    ) -> np.ndarray:
        """Newly set in type, so that no two are alike."""
        return draw_page(rng, pictures, min(WORKING_LENGTH_PX, settings.longest_side_px), typeset_share=1).pixels

    def break_picture(
        self, rng: np.random.Generator, name: str, picture: np.ndarray, settings: SimulationSettings
    ) -> Iterator[Source]:
        strips = shred(rng, picture, draw_shredder(rng, settings.damage))
        pieces = []
        inked = []
        for number, strip in enumerate(strips):
            blank = _shows_nothing(strip, len(picture))
            pieces.append(_as_piece(strip, upside_down=rng.random() < UPSIDE_DOWN_SHARE, blank=blank))
            if not blank:
                inked.append(number)
        pairs = [(left, right) for left, right in pairwise(inked) if strips[right].place == strips[left].place + 1]
        yield Source(name, pieces, pairs)
