"""Finds a font for each character of a PDF's text. Typst then shapes the text and orders it by direction.

The font is chosen here, a letter with its marks at a time, because Typst's own fallback drops a letter that the first
font lacks if that font has its mark, and prints a box where no font has it.
"""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Final, TypedDict

import matplotlib
import noto_cjk_sans_jp_regular
import typst
from fontTools.ttLib import TTFont, TTLibError

BODY_FONT = "DejaVu Sans"  # comes with Matplotlib: Latin, Greek, Cyrillic, Arabic, Hebrew and more
CJK_FONT = "Noto Sans CJK JP"  # has the characters of Chinese and Korean as well
COPTIC_FONT = "New Computer Modern"  # built into Typst
COPTIC_ZOOM = 1.3  # its letters are much smaller than the body font's
PDF_STANDARD: Final = "a-2b"  # for archiving. Typst refuses to print a missing character under it
LETTERS_PER_PIECE = 12  # a longer word may be broken over lines after so many, which fit the narrowest column

_JOINERS = "\u200c\u200d"
_DIRECTION_MARKS = "\u200e\u200f"
_UNPRINTABLE_CATEGORIES = ("Cc", "Cf", "Co", "Cs", "Zl", "Zp")  # a font's glyph for one would say nothing, or mislead
_RIGHT_TO_LEFT = ("R", "AL")
_PROBE = b"#let (font, letter) = json(bytes(sys.inputs.probe))\n#text(font: font, fallback: false, letter)"


class Run(TypedDict):
    font: str
    text: str
    zoom: float


class Phrase(TypedDict):
    """A text as `templates/record.typ` takes it."""

    right_to_left: bool
    pieces: list[list[Run]]  # a line may end between two pieces, as well as at a space


@cache
def typst_fonts() -> typst.Fonts:
    """Those that come with the packages, and the system's."""
    folders = Path(matplotlib.get_data_path(), "fonts/ttf"), Path(str(noto_cjk_sans_jp_regular.FONT_PATH)).parent
    return typst.Fonts(font_paths=[str(folder) for folder in folders])


def phrase(text: str) -> Phrase:
    directions = [unicodedata.bidirectional(character) for character in text]
    first_strong = next((direction for direction in directions if direction in ("L", *_RIGHT_TO_LEFT)), "L")
    has_right_to_left = any(direction in _RIGHT_TO_LEFT for direction in directions)
    pieces = [_merged(piece) for piece in _pieces(list(_letters(text)), keep_words=has_right_to_left)]
    return Phrase(right_to_left=first_strong in _RIGHT_TO_LEFT, pieces=pieces)


def _letters(text: str) -> Iterator[str]:
    """Each character with the marks and joiners that follow it."""
    letter = ""
    for character in text:
        attaches = unicodedata.category(character).startswith("M") or character in _JOINERS
        if letter and not attaches:
            yield letter
            letter = ""
        letter += character
    if letter:
        yield letter


def _pieces(letters: list[str], keep_words: bool) -> Iterator[list[Run]]:
    """Names and checksums have no spaces to break at. But a break would part Arabic letters, and reorder digits."""
    piece: list[Run] = []
    unbroken = 0
    for letter in letters:
        runs = _runs(letter)
        piece += runs
        is_spelt_out = runs[-1]["text"] != letter
        printed = len(runs[-1]["text"]) if is_spelt_out else 1
        unbroken = 0 if letter == " " else unbroken + printed
        within_word = keep_words and letter[0].isalnum()
        if unbroken >= (3 if within_word else 1) * LETTERS_PER_PIECE:
            yield piece
            piece = []
            unbroken = 0
    if piece:
        yield piece


def _merged(runs: list[Run]) -> list[Run]:
    groups = groupby(runs, key=lambda run: run["font"])
    return [_run(font, "".join(run["text"] for run in group)) for font, group in groups]


def _run(font: str, text: str) -> Run:
    return Run(font=font, text=text, zoom=COPTIC_ZOOM if font == COPTIC_FONT else 1)


def _runs(letter: str) -> list[Run]:
    """What no font can print is spelt as its code point, such as `[U+13000]`."""
    font = _font_for(letter)
    if font:
        return [_run(font, letter)]
    spelt = [_run(BODY_FONT, f"[U+{ord(character):04X}]") for character in letter]
    return [*_runs(letter[0]), *spelt[1:]] if len(letter) > 1 else spelt


@cache
def _font_for(letter: str) -> str:
    """A family that has the letter and all its marks; empty if none has."""
    shown = [character for character in letter if character not in _JOINERS + _DIRECTION_MARKS]
    if any(unicodedata.category(character) in _UNPRINTABLE_CATEGORIES for character in shown):
        return ""
    if unicodedata.name(letter[0], "").startswith("COPTIC") and _prints(COPTIC_FONT, letter):
        return COPTIC_FONT
    code_points = set(map(ord, shown))
    for family in (BODY_FONT, CJK_FONT):
        if code_points <= _characters_of(family):
            return family
    others = (family for family in _font_files() if code_points <= _characters_of(family))
    return next((family for family in others if _prints(family, letter)), "")


@cache
def _font_files() -> dict[str, typst.FontInfo]:
    """Each family's regular face. Left out: fonts of boxes, and TeX's old ones, whose characters are not Unicode's."""
    regular: dict[str, typst.FontInfo] = {}
    for font in typst_fonts().fonts():
        misleads = font.family.lstrip(".").replace(" ", "").startswith(("LastResort", "cm"))
        if font.path and (font.style, font.weight) == ("normal", 400) and not misleads:
            regular.setdefault(font.family, font)
    return dict(sorted(regular.items()))


@cache
def _characters_of(family: str) -> frozenset[int]:
    font = _font_files()[family]
    try:
        with TTFont(font.path, fontNumber=font.index, lazy=True) as tables:
            return frozenset(tables.getBestCmap() or ())
    except (OSError, KeyError, TTLibError):  # one odd font on the system must not stop the record
        return frozenset()


def _prints(family: str, letter: str) -> bool:
    """Asks Typst, which also knows its own fonts, and whether a font's licence lets it be embedded."""
    try:
        inputs = {"probe": json.dumps([family, letter])}
        typst.compile(_PROBE, font_paths=typst_fonts(), sys_inputs=inputs, pdf_standards=PDF_STANDARD)
    except typst.TypstError:
        return False
    return True
