"""Corners of plates in endless variety, with what covers each pixel: the segmenter's training data."""

from __future__ import annotations

import string
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from archive_restore.simulation.conditions import draw_everyday_sheet
from archive_restore.simulation.damage import cut_out, through_jpeg, to_bytes, worn_edge
from archive_restore.simulation.plate_layout import ruler_chart_and_label
from archive_restore.simulation.scanner import Scanner, photograph, smooth_field
from archive_restore.simulation.tears import tear
from archive_restore.simulation.variations import draw_picture

SCENE_PX = 288
PIECE_SIDES_PX = (18, 220)
CLEAN_EDGE_SHARE = 0.7  # of the pictures get no rims, spots or ragged edges, which would give a faint edge away
PALEST_SHARE = 0.5  # pages are the hardest to cut out, so the palest picture comes up more often
GREY_WITHIN = 30  # levels between a colour's channels
DARK_BELOW = 70  # a backing's mean level
TAKES_DARK_INK_ABOVE = 110
HOLED_SHARE = 0.15
PLACING_ATTEMPTS = 12
RULER_OR_LABEL_SHARE = 0.25
BETWEEN_PIXELS_SHARE = 0.6
SHADOWED_SHARE = 0.75
JPEG_SHARE = 0.7
GRAIN_CELLS = [(2, 40), (4, 4), (4, 4, 3), (12, 12), (24, 24, 3), (100, 100)]  # with a third number, it is coloured
LETTERS = list(string.printable[:70])


@dataclass(frozen=True)
class Scene:
    pixels: np.ndarray
    backing: np.ndarray  # as it might be estimated
    cover: np.ndarray  # from 0 to 255


def _draw_backing_colour(rng: np.random.Generator) -> np.ndarray:
    """White, black, grey, or any colour at all."""
    greys = [rng.uniform(228, 258), rng.uniform(0, 40), rng.uniform(40, 228)]
    kind = rng.choice(4, p=[0.42, 0.25, 0.1, 0.23])
    if kind == len(greys):
        return rng.uniform(0, 255, 3)
    tint = rng.normal(0, 2, 3) * rng.integers(3)
    return np.clip(greys[kind] + tint, 0, 255)


def _like_the_backing(rng: np.random.Generator, picture: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Pale paper for a white backing, or a night scene for a black one."""
    direction = rng.normal(0, 1, 3) * rng.uniform(0.1, 1) + rng.normal()
    ground = np.clip(colour + direction / np.abs(direction).max() * rng.uniform(4, 28), 0, 255)
    gain = rng.uniform(0.05, 0.6) if colour.mean() < DARK_BELOW else rng.uniform(0.2, 1.2)
    median = np.median(picture[::8, ::8], axis=(0, 1))
    return cv2.transform(picture, np.c_[gain * np.eye(3), ground - gain * median])


def _paleness(picture: np.ndarray) -> float:
    return float(picture[::32, ::32].mean())


def _draw_original(
    rng: np.random.Generator, pictures: Sequence[np.ndarray], area_px: float, colour: np.ndarray
) -> np.ndarray:
    offered = [pictures[number] for number in rng.integers(len(pictures), size=3).tolist()]
    if rng.random() < PALEST_SHARE:
        offered = [max(offered, key=_paleness)]
    picture = draw_picture(rng, offered, area_px)
    camouflaged_share = 0.55 if np.ptp(colour) < GREY_WITHIN else 0.1
    return _like_the_backing(rng, picture, colour) if rng.random() < camouflaged_share else picture


def _draw_pieces(rng: np.random.Generator, pictures: Sequence[np.ndarray], colour: np.ndarray) -> list[np.ndarray]:
    """Some RGBA pieces of one picture, for a backing of this colour."""
    side_px = np.exp(rng.uniform(*np.log(PIECE_SIDES_PX)))
    count = int(np.clip(330**2 / side_px**2, 3, 12))
    condition = draw_everyday_sheet(rng)
    damage = condition.damage
    if rng.random() < CLEAN_EDGE_SHARE:
        damage = replace(damage, spots=0, fibre_px=0, bevel_px=0, ragged_px=0)
    picture = _draw_original(rng, pictures, count * side_px**2, colour)
    polygons = tear(rng, picture.shape[0], picture.shape[1], count, condition.style)
    paper = np.full(3, 240, np.float32)
    pieces = []
    for polygon in polygons[: max(count * 2 // 3, 2)]:
        piece, _ = cut_out(rng, picture, worn_edge(rng, polygon, damage), damage, paper)
        pieces.append(piece)
    for piece in pieces:
        if rng.random() < HOLED_SHARE:
            holes = smooth_field(rng, (7, 7), *piece.shape[:2])[..., 0] > 1.7
            piece[holes] = 0
    return pieces


def _draw_things(rng: np.random.Generator, pictures: Sequence[np.ndarray], colour: np.ndarray) -> list[np.ndarray]:
    """All that lies on the backing, the largest first."""
    things = []
    for _ in range(rng.choice(3, p=[0.04, 0.4, 0.56])):
        things += _draw_pieces(rng, pictures, colour)
    if rng.random() < RULER_OR_LABEL_SHARE:
        offered = ruler_chart_and_label(rng, unit_px=int(rng.integers(16, 50)))
        chosen = offered[rng.integers(len(offered))]
        things.append(np.rot90(chosen, int(rng.integers(4))))
    return sorted(things, key=lambda thing: -thing.size)


def _scatter(rng: np.random.Generator, things: Sequence[np.ndarray]) -> np.ndarray:
    """One RGBA layer. Things may run off the scene and lie very close, but never on each other."""
    margin = max((max(thing.shape) for thing in things), default=0)
    layer = np.zeros((SCENE_PX + 2 * margin, SCENE_PX + 2 * margin, 4), np.uint8)
    for thing in things:
        height, width = thing.shape[:2]
        centres = rng.integers(SCENE_PX, size=(PLACING_ATTEMPTS, 2)) + margin
        for top, left in centres - (height // 2, width // 2):
            place = layer[top : top + height, left : left + width]
            if not (place[..., 3] & thing[..., 3]).any():
                place |= thing
                break
    return layer[margin : margin + SCENE_PX, margin : margin + SCENE_PX]


def _add_pane_or_line(rng: np.random.Generator, ground: np.ndarray) -> None:
    """The edge of a pane of glass or of a tape, a ruled line, or both; nearly level or plumb."""
    normal = np.roll([1, rng.normal(0, 0.03)], rng.integers(2))
    across_px = (np.indices(ground.shape[:2]).T - SCENE_PX / 2) @ normal - rng.uniform(-150, 150)
    if rng.random() < 0.7:
        width_px = rng.choice([10, 20, 400, 400])
        ground[(across_px > 0) & (across_px < width_px)] *= rng.uniform(0.8, 1.15)
    if rng.random() < 0.6:
        line_colour = rng.uniform(0, 255) * rng.uniform(0.7, 1, 3)
        ground[np.abs(across_px) < rng.uniform(0.4, 2)] = line_colour


def _add_writing(rng: np.random.Generator, ground: np.ndarray, colour: np.ndarray, cover: np.ndarray) -> None:
    size = np.exp(rng.uniform(-1.4, 0.5))
    ink = rng.uniform(0, 90) if colour.mean() > TAKES_DARK_INK_ABOVE else rng.uniform(60, 255)
    taken = cv2.dilate(cover, np.ones((9, 9), np.uint8))
    for _ in range(rng.choice([0, 3, 10, 30], p=[0.55, 0.2, 0.15, 0.1])):
        text = "".join(rng.choice(LETTERS, rng.integers(1, 12)))
        corner = rng.integers(-20, SCENE_PX, 2).tolist()
        stroke_px = int(1 + 2 * size * rng.random())
        font = int(rng.integers(7))
        written = np.zeros_like(cover)
        cv2.putText(written, text, corner, font, size, 255, stroke_px, cv2.LINE_AA)
        if not (written & taken).any():  # ink that reaches a piece's edge is the piece's own
            ground[written > 127] = ink


def _draw_ground(rng: np.random.Generator, colour: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """A backing with what is no piece: grain, stains, panes of glass, tape, ruled lines and writing."""
    cells = GRAIN_CELLS[rng.integers(len(GRAIN_CELLS))]
    spread = rng.random() ** 2 * (2 + colour.mean() / 40 + np.ptp(colour) / 40) / (len(cells) - 1)
    ground = colour.astype(np.float32) + spread * smooth_field(rng, cells, SCENE_PX, SCENE_PX)
    for _ in range(rng.choice(4, p=[0.7, 0.12, 0.1, 0.08])):
        _add_pane_or_line(rng, ground)
    ground = to_bytes(ground)
    _add_writing(rng, ground, colour, cover)
    return ground


def _draw_scanner(rng: np.random.Generator) -> Scanner:
    shadow = rng.uniform(0.03, 0.6)
    return Scanner(
        shadow=shadow if rng.random() < SHADOWED_SHARE else 0,
        shadow_px=np.exp(rng.uniform(-0.4, 2)),
        shading=0.05 * rng.random(),
        dust=int(rng.integers(15)),
        dust_px=int(rng.integers(4)),
        blur_px=max(rng.uniform(-0.3, 1.1), 0.1),
        noise=4.5 * rng.random() ** 2,
    )


def _estimated_backing(rng: np.random.Generator, colour: np.ndarray, light: np.ndarray) -> np.ndarray:
    """The lit backing, with an error such as an estimate from the plate would have."""
    error = smooth_field(rng, (3, 3), SCENE_PX, SCENE_PX) + 0.3 * rng.normal(size=3)
    levels = rng.choice([0.4, 1.2, 4, 10], p=[0.5, 0.25, 0.15, 0.1])
    return to_bytes(colour * light + error * levels * (0.4 + colour.mean() / 200))


def draw_scene(rng: np.random.Generator, pictures: Sequence[np.ndarray]) -> Scene:
    colour = _draw_backing_colour(rng)
    things = _draw_things(rng, pictures, colour)
    nudge_px = rng.random(2)  # so that edges fall between pixels too
    if rng.random() >= BETWEEN_PIXELS_SHARE:
        nudge_px[:] = 0
    nudge = np.c_[np.eye(2), nudge_px]
    layer = cv2.warpAffine(_scatter(rng, things), nudge, (SCENE_PX, SCENE_PX), borderMode=cv2.BORDER_REPLICATE)
    cover = layer[..., 3]
    scanner = _draw_scanner(rng)
    pixels, light = photograph(rng, layer, _draw_ground(rng, colour, cover), scanner)
    if rng.random() < JPEG_SHARE:
        pixels = through_jpeg(pixels[..., ::-1], quality=int(rng.integers(65, 97)))[..., ::-1]
    return Scene(pixels, _estimated_backing(rng, colour, light), cover)
