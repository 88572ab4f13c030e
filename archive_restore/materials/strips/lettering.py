"""Lines of text for simulated pages: in any font at hand, or scribbled."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from PIL import ImageDraw, ImageFont

from archive_restore.simulation.tears import noise_profile

BLACK = 0
FONTS_WITHOUT_LETTERS = re.compile(r"sym|nonuni|display|math|cm(ex|sy|mi)|d050|ding|emoji", re.IGNORECASE)
EMPHASIS = re.compile("Bol|Ital|Obli|Demi")
EMPHASIS_ODDS = 0.25  # most text is neither bold nor slanted
CAPITALS_SHARE = 0.06
MOST_WORDS = 60  # in a line
MEASURED_LETTERS = 40  # give the width of a typical one
POINTS_PER_LOOP = 14


@cache
def _fonts() -> tuple[list[str], np.ndarray]:
    """The files of Matplotlib's fonts and this machine's, and how often each is used."""
    import matplotlib.font_manager

    installed = matplotlib.font_manager.findSystemFonts()
    bundled = matplotlib.font_manager.findSystemFonts([matplotlib.get_data_path()])
    by_name = {Path(path).name: path for path in sorted(installed + bundled) if not FONTS_WITHOUT_LETTERS.search(path)}
    paths = sorted(by_name.values())
    odds = np.array([EMPHASIS_ODDS ** len(EMPHASIS.findall(Path(path).name)) for path in paths])
    return paths, odds / odds.sum()


@cache
def _words() -> list[str]:
    """The prose of Python's own manual, which every installation has."""
    return re.findall(r"(?<= )[A-Za-z]{1,12}[,.]?(?= )", " ".join(topics.values()))


def draw_font(rng: np.random.Generator, size_px: float) -> ImageFont.FreeTypeFont:
    paths, odds = _fonts()
    return ImageFont.truetype(paths[rng.choice(len(paths), p=odds)], size_px, layout_engine=ImageFont.Layout.BASIC)


def _draw_number(rng: np.random.Generator) -> str:
    value = rng.random() * 10 ** rng.integers(5)
    decimals = rng.integers(3)
    return f"{value:,.{decimals}f}"


def draw_line(rng: np.random.Generator, font: ImageFont.FreeTypeFont, width_px: float, numeric: bool = False) -> str:
    """As many whole words as roughly fit this width; or a number, if it does."""
    words = _words()
    first = int(rng.integers(len(words) - 100))
    text = _draw_number(rng) if numeric else " ".join(words[first : first + MOST_WORDS])
    if rng.random() < CAPITALS_SHARE:
        text = text.upper()
    sample = text[:MEASURED_LETTERS]
    fitting = int(width_px * len(sample) / max(font.getlength(sample), 1))
    return text if len(text) <= fitting else text[: fitting + 1].rpartition(" ")[0]


def scribble(
    rng: np.random.Generator, pen: ImageDraw.ImageDraw, start: complex, width_px: float, size_px: float
) -> None:
    """A line of joined-up writing: loops of uneven height, with gaps between the words."""
    slant = rng.normal(0.25, 0.25)
    stroke_px = max(round(size_px * rng.uniform(0.05, 0.13)), 1)
    x = 0.0
    while x < width_px - 3 * size_px:
        count = POINTS_PER_LOOP * int(rng.integers(2, 9))
        phase = np.cumsum(0.45 * np.exp(0.35 * noise_profile(rng, count, 12)))
        rise = 0.27 * size_px * np.exp(0.55 * noise_profile(rng, count, 20)) * np.sin(phase)
        ahead = x + size_px * (0.085 * phase + 0.13 * np.cos(phase + noise_profile(rng, count, 25))) + slant * rise
        word = start + ahead - 1j * (rise + rng.normal(0, 0.08 * size_px))
        pen.line([(point.real, point.imag) for point in word.tolist()], BLACK, stroke_px)
        x = ahead[-1] + size_px * rng.uniform(0.4, 1)
