"""Whole plates in endless variety, with what each pixel shows: the surveyor's training data."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.models.plate_kinds import Kind
from archive_restore.simulation import plate_clutter as clutter
from archive_restore.simulation.plate_equipment import draw_caption, draw_chart, draw_label, draw_ruler, draw_tab
from archive_restore.simulation.plate_pieces import cut_from, draw_shape, draw_shred_shape
from archive_restore.simulation.plate_surfaces import (
    Pictures,
    backing_colour,
    draw_backing,
    draw_sheet,
    log_uniform,
    pick,
)
from archive_restore.simulation.plate_table import SHADOW_MARGIN_PX, VIEW_PX, Shadow, Table, turned

PLACING_ATTEMPTS = 10
LEAST_CONTRAST = 4  # levels between paper and backing; with less, and no shadow, nobody could see its edge


class View(NamedTuple):
    pixels: np.ndarray
    kinds: np.ndarray
    contacts: np.ndarray


def _free_place(rng: np.random.Generator, table: Table, thing: np.ndarray, may_run_off: bool) -> complex | None:
    half_px = np.minimum(np.array(thing.shape[1::-1]) / 2 - SHADOW_MARGIN_PX, VIEW_PX / 2) * (0.5 if may_run_off else 1)
    centres = rng.uniform(half_px, VIEW_PX - half_px, (PLACING_ATTEMPTS, 2)) @ [1, 1j]
    return next((centre for centre in centres.tolist() if not table.overlap_px(thing, centre)), None)


def _lay_along_a_side(rng: np.random.Generator, table: Table, thing: np.ndarray, kind: Kind) -> None:
    """Rulers and charts mostly lie near the plate's border, and often run off it."""
    quarter = int(rng.integers(4))
    inset_px = len(thing) * rng.uniform(0.25, 0.6) + 35 * rng.random() ** 2
    along_px = rng.uniform(-1, 1) * max(VIEW_PX - thing.shape[1], 50) * 0.6
    centre = VIEW_PX * (0.5 + 0.5j) + complex(along_px, VIEW_PX / 2 - inset_px) * 1j**quarter
    askew = rng.normal(0, 1) if rng.random() < 0.85 else rng.uniform(-35, 35)
    thing = turned(thing, 90 * quarter + rng.choice([0, 180]) + askew)
    if not table.overlap_px(thing, centre):
        table.lay(thing, centre, kind)


def _lay_anywhere(rng: np.random.Generator, table: Table, thing: np.ndarray, kind: Kind) -> None:
    thing = turned(thing, rng.choice([0, 90]) + rng.normal(0, rng.choice([0.5, 2, 12])))
    centre = _free_place(rng, table, thing, may_run_off=False)
    if centre is None:
        return
    if kind != Kind.CAPTION and rng.random() < 0.3:
        centre = table.slid_up_to_others(thing, centre, 1j ** int(rng.integers(4)))
    table.lay(thing, centre, kind)


def _add_equipment(rng: np.random.Generator, table: Table) -> None:
    for kind, draw, chance in (
        (Kind.COLOUR_CHART, draw_chart, 0.65),
        (Kind.RULER, draw_ruler, 0.6),
        (Kind.COLOUR_CHART, draw_chart, 0.15),
    ):
        if rng.random() < chance:
            thing = draw(rng, log_uniform(rng, 35, 290))
            lay = _lay_along_a_side if thing.shape[1] > 130 or rng.random() < 0.4 else _lay_anywhere
            lay(rng, table, thing, kind)
    for _ in range(rng.choice(3, p=[0.35, 0.5, 0.15])):
        _lay_anywhere(rng, table, draw_label(rng, log_uniform(rng, 18, 90)), Kind.LABEL)


def _add_tab(rng: np.random.Generator, table: Table, centre: complex, side_px: float) -> None:
    """Under a piece that is about to be laid, and sticking out from it."""
    length_px = min(side_px * rng.uniform(0.8, 4), 110)
    degrees = rng.choice([0, 90, 180, 270]) + rng.normal(0, 5)
    tab = turned(draw_tab(rng, length_px, min(side_px * rng.uniform(0.3, 1.1), 40)), degrees)
    centre += length_px / 2 * np.exp(-1j * np.radians(degrees))
    if not table.overlap_px(tab, centre):
        table.lay(tab, centre, Kind.TAB)


def _grid(rng: np.random.Generator, pitch_px: complex) -> list[complex]:
    across, down = (max(int(VIEW_PX / pitch), 1) for pitch in (pitch_px.real, pitch_px.imag))
    x = (np.arange(across) + 0.5) * VIEW_PX / across
    y = (np.arange(down) + 0.5) * VIEW_PX / down
    places = (x + 1j * y[:, None]).ravel()
    return (places + rng.normal(0, 0.04 * min(pitch_px.real, pitch_px.imag), (len(places), 2)) @ [1, 1j]).tolist()


def _add_pieces(rng: np.random.Generator, table: Table, sheets: list[np.ndarray]) -> None:
    """In rows or anyhow, all of a size or of very different sizes."""
    style = pick(rng, ripped=25, quartered=17, cut=10, trimmed=16, crumbled=32)
    side_px = log_uniform(rng, 12, 130)
    elongation = log_uniform(rng, 1, 6 if style == "trimmed" else 2.2)
    variety = rng.uniform(0, 0.6 if style in ("ripped", "crumbled") else 0.15)
    spin = rng.choice([2, 8, 180])
    touching_share = rng.choice([0, 0.5], p=[0.65, 0.35])
    tabbed_share = rng.choice([0, 0.8], p=[0.55, 0.45]) * (style in ("ripped", "crumbled"))
    shape = complex(elongation**0.5, elongation**-0.5)
    places: list[complex | None] = [None] * int(log_uniform(rng, 1, min(2 * (VIEW_PX / side_px) ** 2, 30)))
    if side_px > 20 and rng.random() < 0.35:
        places = [*_grid(rng, shape * side_px * rng.uniform(1.1, 1.7))[:60]]
    for place in places:
        own_px = float(np.clip(side_px * np.exp(rng.normal(0, variety)), 7, 190))
        own_shape = shape.real * np.exp(rng.normal(0, variety / 2))
        alpha = draw_shape(rng, style, min(own_px * own_shape, 240), max(own_px / own_shape, 5))
        degrees = rng.normal(0, spin) + (90 if not place and rng.random() < 0.3 else 0)
        piece = turned(cut_from(rng, sheets[rng.integers(len(sheets))], alpha), degrees)
        centre = place or _free_place(rng, table, piece, may_run_off=rng.random() < 0.12)
        if centre is None or table.overlap_px(piece, centre):
            continue
        if rng.random() < touching_share:
            centre = table.slid_up_to_others(piece, centre, 1j ** int(rng.integers(4)))
        elif rng.random() < tabbed_share:
            _add_tab(rng, table, centre, own_px)
        table.lay(piece, centre, Kind.PIECE)


def _add_shreds(
    rng: np.random.Generator, table: Table, sheet: np.ndarray, is_cross_cut: bool, card: np.ndarray
) -> None:
    """Side by side. They may hide most of the backing, and run off the plate. `card` marks where they may lie."""
    left, top, card_width, card_height = cv2.boundingRect(card.view(np.uint8))
    longest = 1.2 if card_height == VIEW_PX else 1
    width_px = log_uniform(rng, 4, 9 if is_cross_cut else 20)
    gap_px = 1 + width_px * log_uniform(rng, 0.15, 1.8)
    length_px = width_px * rng.uniform(4, 11) if is_cross_cut else card_height * rng.uniform(0.8, longest)
    curl_px = gap_px * rng.uniform(0, 0.4)
    slant = rng.normal(0, 1.5)
    rows = max(int(card_height / (length_px + gap_px + 2)), 1)
    level_px = rng.uniform(-0.5, 0.5) * (card_height - length_px) * (rows == 1)
    x = left + width_px / 2 + 25 * rng.random() ** 2
    end = left + card_width - 90 * rng.random() ** 4
    while x < end:
        for row in range(rows):
            alpha = draw_shred_shape(rng, length_px, width_px, curl_px * length_px / VIEW_PX)
            shred = turned(cut_from(rng, sheet, alpha), slant + rng.normal(0, 0.1 * gap_px) + 180 * rng.integers(2))
            centre = complex(x, top + (row + 0.5) * card_height / rows + level_px + rng.normal(0, 2))
            if table.overlap_px(shred, centre) < 0.1 * length_px:
                table.lay(shred, centre, Kind.PIECE)
        x += width_px + gap_px * rng.uniform(0.6, 1.4)


def _add_one_large_piece(rng: np.random.Generator, table: Table, sheet: np.ndarray) -> None:
    """Cropped so closely that little backing is left."""
    style = pick(rng, ripped=3, quartered=3, trimmed=2, crumbled=3)
    alpha = draw_shape(rng, style, *(VIEW_PX * rng.uniform(0.65, 1, 2)))
    piece = turned(cut_from(rng, sheet, alpha), rng.normal(0, rng.choice([2, 30])))
    table.lay(piece, VIEW_PX * (0.5 + 0.5j) + complex(*rng.normal(0, 6, 2)), Kind.PIECE)


def _told_from_backing(rng: np.random.Generator, sheet: np.ndarray, colour: np.ndarray, is_faint: bool) -> np.ndarray:
    """The sheet, with its ground a few levels from the backing's colour if it is to be faint, or is even closer."""
    ground = np.median(sheet[::8, ::8], axis=(0, 1))
    if not is_faint and np.abs(ground - colour).max() > LEAST_CONTRAST:
        return sheet
    way = 1 if colour.mean() < 40 or (colour.max() < 240 and rng.random() < 0.4) else -1
    wanted = colour + way * rng.uniform(LEAST_CONTRAST, 18) * rng.uniform(0.7, 1.4, 3)
    return sheet + (wanted - ground).astype(np.float32)


def _draw_table(rng: np.random.Generator, pictures: Pictures, colour: np.ndarray, is_plain: bool) -> Table:
    blur_px = log_uniform(rng, 0.4, 1.8)
    depth = rng.uniform(0.03, 0.55) * (rng.random() < 0.65)
    ground = np.full((VIEW_PX, VIEW_PX, 3), colour) if is_plain else draw_backing(rng, pictures, VIEW_PX, colour)
    table = Table(ground, Shadow(depth, blur_px, complex(*rng.uniform(-1.2, 1.2, 2)) * blur_px))
    if rng.random() < 0.35:
        clutter.add_marks(rng, table)
    return table


def _draw_plate(rng: np.random.Generator, pictures: Pictures, layout: str) -> Table:
    is_shredded = layout in ("long_shreds", "shreds")
    colour = backing_colour(rng)
    while is_shredded and colour.min() > 215:  # nobody lays white strips on white
        colour = backing_colour(rng)
    is_faint = colour.min() > 200 and rng.random() < 0.35
    table = _draw_table(rng, pictures, colour, is_plain=is_faint or rng.random() < 0.15)
    is_office_paper = is_faint or rng.random() < (0.85 if is_shredded else 0.2)
    sheets = [draw_sheet(rng, pictures, VIEW_PX, is_office_paper) for _ in range(1 + (rng.random() < 0.2))]
    sheets = [_told_from_backing(rng, sheet, colour, is_faint) for sheet in sheets]
    second_backing = np.zeros_like(table.taken)
    if rng.random() < 0.35:
        second_backing = clutter.add_surround(rng, pictures, table)
    if layout == "pieces" and rng.random() < 0.3:
        clutter.add_frame(rng, table)
    if rng.random() < {"pieces": 0.7, "empty": 0.7, "large": 0}.get(layout, 0.12):
        _add_equipment(rng, table)
    if is_shredded:
        _add_shreds(rng, table, sheets[0], is_cross_cut=layout == "shreds", card=~second_backing)
    elif layout == "large":
        _add_one_large_piece(rng, table, sheets[0])
    elif layout == "pieces":
        table.taken |= second_backing & (rng.random() < 0.75)
        _add_pieces(rng, table, sheets)
    if rng.random() < 0.4:
        letter_px = log_uniform(rng, 3, 15)
        for _ in range(int(log_uniform(rng, 1, 50 / letter_px))):
            _lay_anywhere(rng, table, draw_caption(rng, letter_px, colour), Kind.CAPTION)
    if rng.random() < 0.2:
        clutter.add_glare(rng, table)
    if rng.random() < 0.06:
        clutter.add_blank_corners(rng, table)
    return table


def draw_view(rng: np.random.Generator, pictures: Pictures) -> View:
    layout = pick(rng, pieces=66, long_shreds=13, shreds=2, large=6, empty=3, no_backing=7)
    if layout == "no_backing":
        table = Table(draw_sheet(rng, pictures, VIEW_PX, is_office_paper=rng.random() < 0.25), Shadow(0, 0, 0))
        table.kinds[:] = Kind.PIECE
    else:
        table = _draw_plate(rng, pictures, layout)
    return View(clutter.photographed(rng, table.picture), table.kinds, table.contacts())
