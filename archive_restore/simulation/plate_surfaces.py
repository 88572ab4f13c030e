"""Surfaces for whole plates: card, wood, cloth and stone to lie on, and paper, papyrus and prints to be torn.

Each is a float32 RGB picture.
"""

from __future__ import annotations

import string
from collections.abc import Sequence

import cv2
import numpy as np

from archive_restore.simulation.scanner import smooth_field
from archive_restore.simulation.variations import draw_picture, one_of

Pictures = Sequence[np.ndarray]
LETTERS = list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + " " * 12 + ".-")
CAPTION_LETTERS = list(string.ascii_uppercase + string.digits * 5 + "..--/")
FONTS = 8  # OpenCV's


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def pick(rng: np.random.Generator, **weights: float) -> str:
    """One of the names, in proportion to its weight."""
    bounds = np.cumsum(list(weights.values()))
    return list(weights)[int(np.searchsorted(bounds, rng.random() * bounds[-1]))]


def grey(rng: np.random.Generator, darkest: float, palest: float) -> np.ndarray:
    return np.clip(rng.uniform(darkest, palest) + rng.normal(0, 2, 3) * rng.integers(3), 0, 255).astype(np.float32)


def any_colour(rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(0, 255, 3).astype(np.float32)


def brown(rng: np.random.Generator) -> np.ndarray:
    return (rng.uniform(80, 225) * (1 - rng.uniform(0.3, 1.2) * np.array([0, rng.uniform(0.15, 0.4), 0.55]))).astype(
        "f"
    )


def paper_colour(rng: np.random.Generator) -> np.ndarray:
    yellowing = rng.random() ** 3 * np.array([0, 22, 70])
    return np.clip(grey(rng, 205, 268) - yellowing, 0, 255).astype(np.float32)


def backing_colour(rng: np.random.Generator) -> np.ndarray:
    match pick(rng, white=22, black=22, grey=16, brown=10, pastel=10, vivid=20):
        case "white":
            return grey(rng, 228, 262)
        case "black":
            return grey(rng, 0, 40)
        case "grey":
            return grey(rng, 40, 228)
        case "brown":
            return brown(rng)
        case "pastel":
            return 255 - rng.permutation([0, rng.uniform(0, 90), rng.uniform(35, 170)]).astype(np.float32)
    return any_colour(rng)


def grain(rng: np.random.Generator, height: int, width: int, along_px: float, across_px: float) -> np.ndarray:
    """(height, width, 1) of unit spread, with streaks of this length and breadth that run along the rows."""
    return smooth_field(rng, (int(height / across_px) + 2, int(width / along_px) + 2), height, width)


def _turned(rng: np.random.Generator, field: np.ndarray) -> np.ndarray:
    height, width = field.shape[:2]
    degrees = rng.choice([0, 90, rng.uniform(0, 180)]) + rng.normal(0, 2)
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    return cv2.warpAffine(field, turn, (width, height), borderMode=cv2.BORDER_REFLECT).reshape(field.shape)


def _wood(rng: np.random.Generator, side: int) -> np.ndarray:
    rows = np.arange(side, dtype=np.float32)[:, None, None]
    rings = np.sin(rows / log_uniform(rng, 0.8, 6) + rng.uniform(1, 7) * grain(rng, side, side, 150, 30))
    fibres = grain(rng, side, side, rng.uniform(8, 90), rng.uniform(1, 3))
    wood = rng.random() * rings + fibres + rng.random() * grain(rng, side, side, 200, 14)
    if rng.random() < 0.35:  # planks
        plank_px = int(rng.integers(30, 130))
        wood += rng.standard_normal(side, np.float32)[np.arange(side) // plank_px, None, None]
        wood[rng.integers(plank_px) :: plank_px] -= rng.uniform(2, 6)
    return _turned(rng, wood)


def _cloth(rng: np.random.Generator, side: int) -> np.ndarray:
    thread_px = rng.uniform(1, 2.5)
    weave = grain(rng, side, side, 15, thread_px) + grain(rng, side, side, thread_px, 15)
    folds = np.abs(grain(rng, side, side, 130, rng.uniform(20, 70))) - 0.8
    return _turned(rng, rng.random() * weave + 2 * rng.random() * folds)


def _stone(rng: np.random.Generator, side: int) -> np.ndarray:
    return np.sum([rng.random() * grain(rng, side, side, cell_px, cell_px) for cell_px in (1.3, 4, 20)], axis=0)


def _ruled_mat(rng: np.random.Generator, side: int) -> np.ndarray:
    lines = np.zeros((side, side, 1), np.float32)
    step_px = int(rng.integers(5, 30))
    lines[::step_px] = lines[:, ::step_px] = rng.choice([-4, 6])
    return _turned(rng, lines)


def _crop(rng: np.random.Generator, picture: np.ndarray, side: int, least_share: float) -> np.ndarray:
    span = max(int(min(picture.shape[:2]) * rng.uniform(least_share, 1)), 2)
    top = rng.integers(picture.shape[0] - span + 1)
    left = rng.integers(picture.shape[1] - span + 1)
    twice = cv2.resize(picture[top : top + span, left : left + span], (2 * side, 2 * side))
    return cv2.resize(twice, (side, side), interpolation=cv2.INTER_AREA)


def _pictured_texture(rng: np.random.Generator, pictures: Pictures, side: int) -> np.ndarray:
    """From the most even of a few pictures, which is a bare surface if there is one among them."""
    offered = [one_of(rng, pictures) for _ in range(30)]
    evenest = min(offered, key=lambda picture: np.ptp(picture[::32, ::32, 1]))
    texture = _crop(rng, evenest, side, 0.3)[..., 1:2].astype(np.float32)
    return np.clip((texture - texture.mean()) / (texture.std() + 1), -3, 3)


def draw_backing(rng: np.random.Generator, pictures: Pictures, side: int, colour: np.ndarray) -> np.ndarray:
    strength = log_uniform(rng, 0.015, 0.16)
    match pick(rng, card=50, wood=18, cloth=10, stone=8, mat=3, pictured=11):
        case "wood":
            texture = _wood(rng, side)
        case "cloth":
            texture = _cloth(rng, side)
        case "stone":
            texture = _stone(rng, side)
        case "mat":
            texture = _ruled_mat(rng, side)
        case "pictured":
            texture = _pictured_texture(rng, pictures, side)
        case _:
            texture = _stone(rng, side)
            strength = 0.015 * rng.random() ** 2
    by_channel = (np.minimum(colour, 150) + 15) * strength * rng.uniform(0.8, 1.2, 3)
    return cv2.transform(texture, np.c_[by_channel, colour])


def words(rng: np.random.Generator, count: int, letters: Sequence[str] = LETTERS) -> str:
    return "".join(letters[number] for number in rng.integers(len(letters), size=count))


def write_line(rng: np.random.Generator, ink: np.ndarray, box: tuple[int, int, int, int], by_hand: bool) -> None:
    """Marks a line of writing in a mask, within about this left, baseline, width and height."""
    left, baseline, width, height = box
    if not by_hand:
        text = words(rng, max(int(width / (0.8 * height)), 1))
        font = int(rng.integers(FONTS))
        cv2.putText(ink, text, (left, baseline), font, height / 24, 255, 1 + height // 12, cv2.LINE_AA)
        return
    count = max(int(5 * width / height), 4)
    x = left + np.linspace(0, width, count) + rng.normal(0, 0.2 * height, count)
    y = baseline - 0.4 * height + rng.normal(0, 0.27 * height, count)
    strokes = np.array_split(np.c_[x, y].astype(np.int32), count // 12 + 1)
    cv2.polylines(ink, [stroke[:-2] for stroke in strokes], False, 255, 1 + height // 14, cv2.LINE_AA)


def inked(surface: np.ndarray, ink: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """`ink` is a mask from 0 to 255."""
    return surface + (ink[..., None] * np.float32(1 / 255)) * (colour - surface)


def _written(rng: np.random.Generator, surface: np.ndarray) -> np.ndarray:
    """With lines of writing, at twice the size so that small script is grey, and perhaps with blank margins."""
    side = len(surface)
    height = int(log_uniform(rng, 4, 36))
    by_hand = rng.random() < 0.5
    pitch = int(height * rng.uniform(1.3, 2.6))
    block = np.zeros((4 * pitch, 2 * side), np.uint8)
    for line in range(4):
        write_line(rng, block, (0, line * pitch + height, 2 * side, height), by_hand)
    ink = cv2.resize(np.resize(block, (2 * side, 2 * side)), (side, side), interpolation=cv2.INTER_AREA)
    for _ in range(rng.integers(4)):
        ink[rng.integers(side) :][: rng.integers(side // 2)] = 0
    return inked(surface, ink * np.float32(rng.uniform(0.6, 1)), grey(rng, 0, 50))


def _papyrus(rng: np.random.Generator, side: int) -> np.ndarray:
    fibres = grain(rng, side, side, rng.uniform(8, 60), 1.3) + rng.random() * grain(rng, side, side, 1.5, 20)
    mottling = fibres + 2 * rng.random() * grain(rng, side, side, 20, 20)
    colour = brown(rng)
    return cv2.transform(mottling, np.c_[colour * rng.uniform(0.02, 0.09), colour])


def _print(rng: np.random.Generator, pictures: Pictures, side: int) -> np.ndarray:
    """With the deep shadows and strong colours of a photograph."""
    picture = cv2.resize(draw_picture(rng, pictures, side**2), (side, side)).astype(np.float32)
    mean = picture[::8, ::8].mean((0, 1))
    gain = np.clip(rng.uniform(35, 85) / (picture[::8, ::8, 1].std() + 1), 1, 3)
    cast = rng.uniform(0, 45) * smooth_field(rng, (4, 4, 3), side, side)
    return np.clip((picture - mean) * np.float32(gain) + np.float32(rng.uniform(50, 160)) + cast, 0, 255)


def draw_sheet(rng: np.random.Generator, pictures: Pictures, side: int, is_office_paper: bool) -> np.ndarray:
    """What pieces are torn from."""
    paper = np.full((side, side, 3), paper_colour(rng))
    if is_office_paper:
        kind = pick(rng, written=5, page=5, blank=0.5)
    else:
        kind = pick(rng, picture=28, print=24, papyrus=26, written=7, page=7, blank=4, washes=4)
    match kind:
        case "picture":
            return cv2.resize(draw_picture(rng, pictures, side**2), (side, side)).astype(np.float32)
        case "print":
            return _print(rng, pictures, side)
        case "papyrus":
            return _written(rng, _papyrus(rng, side)) if rng.random() < 0.7 else _papyrus(rng, side)
        case "written":
            return _written(rng, paper)
        case "page":
            palest = max((one_of(rng, pictures) for _ in range(6)), key=lambda picture: picture[::48, ::48].mean())
            page = _crop(rng, palest, side, 0.4)
            return paper * np.minimum(page / (np.median(page[::8, ::8], axis=(0, 1)).astype(np.float32) + 1), 1)
        case "washes":
            cells = int(rng.integers(3, 16))
            return np.clip(rng.uniform(90, 190) + 55 * smooth_field(rng, (cells, cells, 3), side, side), 0, 255)
    return paper + rng.uniform(0, 3) * grain(rng, side, side, 20, 20)
