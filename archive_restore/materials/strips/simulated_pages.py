"""An endless supply of distinct pages: set in type, written by hand, or cropped from pictures; then printed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from archive_restore.geometry.scale import STRIP_PX
from archive_restore.simulation.scanner import smooth_field
from archive_restore.simulation.tears import noise_profile
from archive_restore.simulation.variations import draw_picture

_NO_LETTERS = re.compile(r"sym|nonuni|display|math|cm(ex|sy|mi)|d050|ding|emoji", re.IGNORECASE)


@cache
def _fonts() -> tuple[list[str], np.ndarray]:
    """Matplotlib's and this machine's, and how often each is used: most text is neither bold nor slanted."""
    import matplotlib.font_manager

    found = matplotlib.font_manager.findSystemFonts() + matplotlib.font_manager.findSystemFonts(
        [matplotlib.get_data_path()]
    )
    paths = sorted({Path(path).name: path for path in sorted(found) if not _NO_LETTERS.search(path)}.values())
    odds = np.array([0.25 ** len(re.findall("Bol|Ital|Obli|Demi", Path(path).name)) for path in paths])
    return paths, odds / odds.sum()


@cache
def _words() -> list[str]:
    """The prose of Python's own manual, which every installation has."""
    return re.findall(r"(?<= )[A-Za-z]{1,12}[,.]?(?= )", " ".join(topics.values()))


def _font(rng: np.random.Generator, size_px: float) -> ImageFont.FreeTypeFont:
    paths, odds = _fonts()
    return ImageFont.truetype(paths[rng.choice(len(paths), p=odds)], size_px, layout_engine=ImageFont.Layout.BASIC)


def _line(rng: np.random.Generator, font: ImageFont.FreeTypeFont, width_px: float, figures: bool) -> str:
    words, first = _words(), int(rng.integers(len(_words()) - 100))
    chosen = [f"{rng.random() * 10 ** rng.integers(5):,.{rng.integers(3)}f}"] if figures else words[first : first + 60]
    text = " ".join(chosen).upper() if rng.random() < 0.06 else " ".join(chosen)
    fitting = int(width_px * len(text[:40]) / max(font.getlength(text[:40]), 1))
    return text if len(text) <= fitting else text[: fitting + 1].rpartition(" ")[0]


def _scribble(
    rng: np.random.Generator, draw: ImageDraw.ImageDraw, start: complex, width_px: float, size: float
) -> None:
    """A line of joined-up writing: loops of uneven height, with gaps between the words."""
    x, slant, stroke = 0.0, rng.normal(0.25, 0.25), max(round(size * rng.uniform(0.05, 0.13)), 1)
    while x < width_px - 3 * size:
        count = 14 * int(rng.integers(2, 9))
        phase = np.cumsum(0.45 * np.exp(0.35 * noise_profile(rng, count, 12)))
        rise = 0.27 * size * np.exp(0.55 * noise_profile(rng, count, 20)) * np.sin(phase)
        ahead = x + size * (0.085 * phase + 0.13 * np.cos(phase + noise_profile(rng, count, 25))) + slant * rise
        word = start + ahead - 1j * (rise + rng.normal(0, 0.08 * size))
        draw.line([(z.real, z.imag) for z in word.tolist()], 0, stroke)
        x = ahead[-1] + size * rng.uniform(0.4, 1)


def _typeset(rng: np.random.Generator, pictures: Sequence[np.ndarray], height: int, width: int) -> np.ndarray:
    """Paragraphs, headings, tables, figures and handwriting, in one or two columns, down part or all of the page."""
    sheet = Image.new("L", (width, height), 255)
    draw, size = ImageDraw.Draw(sheet), height / STRIP_PX * np.exp(rng.normal(np.log(23), 0.2))
    body, leading, figures = _font(rng, size), size * rng.choice([1.1, 1.2, 1.3, 1.5, 2]) * rng.uniform(1, 1.1), []
    left, right, columns = width * rng.uniform(0.02, 0.18), width * rng.uniform(0.82, 0.98), 1 + (rng.random() < 0.15)
    span, habits = (right - left) / columns - size * (columns - 1), rng.dirichlet([2, 0.5, 0.25, 0.15, 0.15, 0.5])
    bottom = height * min(rng.uniform(0.35, 1.8), 0.94)
    for x in left + np.arange(columns) * (right - left - span):
        y = height * rng.uniform(0.03, 0.12)
        while y < bottom:
            kind, lines = rng.choice(6, p=habits), min(int(rng.integers(1, 10)), int((bottom - y) / leading) + 1)
            font, indent = body if rng.random() < 0.85 else _font(rng, size), size * rng.choice([0, 0, 2, 4])
            cells = x + span * np.sort(np.r_[0, rng.uniform(0.15, 0.9, rng.integers(1, 6)), 1])
            ruled, grid = rng.random(2) < (0.6, 0.4)
            for row, top in enumerate(y + leading * np.arange(lines)):
                if kind == 0:
                    length = (span - indent * (row == 0)) * (1 if row < lines - 1 else rng.uniform(0.2, 1))
                    draw.text((x + indent * (row == 0), top), _line(rng, font, length, False), 0, font)
                elif kind == 1 and row == 0:
                    font, lines = _font(rng, size * rng.uniform(0.8, 1.9)), 2
                    text = _line(rng, font, span * rng.uniform(0.1, 0.6), rng.random() < 0.2)
                    draw.text((x + (span - font.getlength(text)) * rng.choice([0, 0.5, 1]), top), text, 0, font)
                elif kind == 2:
                    for cell, room in zip(cells, np.diff(cells), strict=False):
                        draw.text((cell + 4, top), _line(rng, font, room * rng.random(), cell > x), 0, font)
                        draw.line([(cell, top), (cell, top + leading * grid)], 0, int(size / 12))
                    draw.line([(x, top), (x + span * ruled, top)], 0, int(size / 12))
                elif kind == 4 and row % 2 == 0:
                    _scribble(rng, draw, complex(x + indent, top + leading), span * rng.uniform(0.3, 1), 1.7 * size)
            if kind == 3:
                figures.append((int(x + indent), int(y), int(span * rng.uniform(0.3, 0.9)), int(lines * leading)))
            y += leading * (lines + rng.choice([0, 0.5, 1, 1, 2]))
    for _ in range(rng.poisson(1.3)):  # page numbers and remarks, which may be all that a margin's strip shows
        spot = complex(width * rng.uniform(0, 0.92), height * rng.choice([0.02, 0.95, rng.random()]))
        if rng.random() < 0.4:
            _scribble(rng, draw, spot, size * rng.uniform(6, 14), 1.7 * size)
        else:
            draw.text((spot.real, spot.imag), _line(rng, body, 8 * size, rng.random() < 0.6), 0, body)
    page = cv2.cvtColor(np.asarray(sheet), cv2.COLOR_GRAY2RGB)
    for x, y, columns, rows in figures:
        if (box := page[y : y + rows, x : x + columns]).size:
            box[:] = cv2.resize(draw_picture(rng, pictures, max(box.size / 4, 64**2)), box.shape[1::-1])
    return page


def _enlarged(rng: np.random.Generator, picture: np.ndarray, height: int, width: int) -> np.ndarray:
    """A picture about as large as the page, somewhere on it."""
    zoom = height / len(picture) * np.exp(rng.normal(-0.03, 0.15))
    picture = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
    translation = (np.array([width, height]) - picture.shape[1::-1]) * rng.random(2)
    paper = np.percentile(picture[::16, ::16], 80, axis=(0, 1)).tolist()
    return cv2.warpAffine(picture, np.c_[np.eye(2), translation.round()], (width, height), borderValue=paper)


def _printed(rng: np.random.Generator, page: np.ndarray, stationery: int | None) -> np.ndarray:
    """Perhaps faxed; then in some ink on some paper."""
    height, width = page.shape[:2]
    if rng.random() < 0.4:
        grey = cv2.GaussianBlur(
            cv2.cvtColor(page, cv2.COLOR_RGB2GRAY), (0, 0), height / STRIP_PX * rng.uniform(0.4, 0.9)
        )
        level = rng.uniform(110, 205) + rng.uniform(5, 18) * smooth_field(rng, (height // 3, width // 3), height, width)
        grey = np.clip(128 + 4 * (grey - level[..., 0]), 0, 255).astype(np.uint8)
        for _ in range(int(np.exp(rng.uniform(0, 8.7)))):
            cv2.circle(grey, rng.integers((width, height)).tolist(), int(rng.exponential(height / 1700)), 0, cv2.FILLED)
        page = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    rng = rng if stationery is None else np.random.default_rng(stationery)
    paper, ink = rng.uniform(238, 262) + rng.normal(0, 1.5, 3), rng.uniform(-10, 115) + rng.normal(0, 4, 3)
    if rng.random() < 0.2:
        paper -= rng.uniform(0, 50, 3)
    if rng.random() < 0.15:
        ink += rng.uniform(-40, 90, 3)
    return cv2.transform(page, np.c_[np.diag((paper - ink) / 255), ink])


def draw_page(
    rng: np.random.Generator,
    pictures: Sequence[np.ndarray],
    height: int,
    stationery: int | None = None,
    typeset_share: float = 0.55,
) -> tuple[np.ndarray, int]:
    """A page as it goes into the shredder, and the clockwise quarter turns that would stand it upright.

    Pages with the same `stationery` seed have the same ink and paper.
    """
    width, turns = int(height * rng.uniform(0.69, 0.78)), int(rng.choice([0, 1, 3], p=[0.94, 0.03, 0.03]))
    size = (width, height) if turns else (height, width)
    if rng.random() < typeset_share:
        page = _typeset(rng, pictures, *size)
    else:
        page = _enlarged(rng, pictures[int(rng.integers(len(pictures)))], *size)
    return np.ascontiguousarray(np.rot90(_printed(rng, page, stationery), turns)), turns
