"""Sets a page: paragraphs, headings, tables, figures and handwriting, in one or two columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from archive_restore.materials.strips.lettering import BLACK, draw_font, draw_line, scribble
from archive_restore.materials.strips.rules import WORKING_LENGTH_PX
from archive_restore.simulation.variations import draw_picture

TYPICAL_TYPE_PX = 23  # on a page `WORKING_LENGTH_PX` high
HANDWRITING_ZOOM = 1.7  # against the type
TWO_COLUMNS_SHARE = 0.15
BODY_FONT_SHARE = 0.85  # of the blocks
RULED_SHARE = 0.6  # of the tables have lines between their rows,
GRID_SHARE = 0.4  # and between their cells
HEADING_LINES = 2
LEAST_FIGURE_AREA_PX = 64**2


class _Kind(IntEnum):
    PARAGRAPH = 0
    HEADING = 1
    TABLE = 2
    FIGURE = 3
    HANDWRITING = 4
    BLANK = 5


KIND_WEIGHTS = [2, 0.5, 0.25, 0.15, 0.15, 0.5]  # each page draws its own shares around these


class _Figure(NamedTuple):
    left: int
    top: int
    width: int
    height: int


@dataclass(frozen=True)
class _Style:
    size_px: float
    font: ImageFont.FreeTypeFont
    leading_px: float
    column_px: float  # its width
    kind_shares: np.ndarray


@dataclass(frozen=True)
class _Block:
    kind: _Kind
    left_px: float
    top_px: float
    line_tops_px: np.ndarray
    font: ImageFont.FreeTypeFont
    indent_px: float
    cell_edges_px: np.ndarray  # this and the rest are for a table
    ruled: bool
    grid: bool


class _Typesetter:
    def __init__(self, rng: np.random.Generator, sheet: Image.Image, style: _Style) -> None:
        self.rng = rng
        self.sheet = sheet
        self.pen = ImageDraw.Draw(sheet)
        self.style = style
        self.figures: list[_Figure] = []

    def fill_column(self, left_px: float, bottom_px: float) -> None:
        top_px = self.sheet.height * self.rng.uniform(0.03, 0.12)
        while top_px < bottom_px:
            block = self._draw_block(left_px, top_px, bottom_px)
            self._set(block)
            lines = HEADING_LINES if block.kind == _Kind.HEADING else len(block.line_tops_px)
            top_px += self.style.leading_px * (lines + self.rng.choice([0, 0.5, 1, 1, 2]))

    def add_remark(self) -> None:
        """A page number or a note, which may be all that a margin's strip shows."""
        rng = self.rng
        size_px = self.style.size_px
        x = self.sheet.width * rng.uniform(0, 0.92)
        y = self.sheet.height * rng.choice([0.02, 0.95, rng.random()])
        if rng.random() < 0.4:
            scribble(rng, self.pen, complex(x, y), size_px * rng.uniform(6, 14), HANDWRITING_ZOOM * size_px)
        else:
            text = draw_line(rng, self.style.font, 8 * size_px, numeric=rng.random() < 0.6)
            self.pen.text((x, y), text, BLACK, self.style.font)

    def _draw_block(self, left_px: float, top_px: float, bottom_px: float) -> _Block:
        rng = self.rng
        style = self.style
        kind = _Kind(rng.choice(len(_Kind), p=style.kind_shares))
        lines = min(int(rng.integers(1, 10)), int((bottom_px - top_px) / style.leading_px) + 1)
        return _Block(
            kind=kind,
            left_px=left_px,
            top_px=top_px,
            line_tops_px=top_px + style.leading_px * np.arange(lines),
            font=style.font if rng.random() < BODY_FONT_SHARE else draw_font(rng, style.size_px),
            indent_px=style.size_px * rng.choice([0, 0, 2, 4]),
            cell_edges_px=left_px + style.column_px * np.sort(np.r_[0, rng.uniform(0.15, 0.9, rng.integers(1, 6)), 1]),
            ruled=rng.random() < RULED_SHARE,
            grid=rng.random() < GRID_SHARE,
        )

    def _set(self, block: _Block) -> None:
        match block.kind:
            case _Kind.PARAGRAPH:
                self._set_paragraph(block)
            case _Kind.HEADING:
                self._set_heading(block)
            case _Kind.TABLE:
                self._set_table(block)
            case _Kind.FIGURE:
                self._leave_room_for_figure(block)
            case _Kind.HANDWRITING:
                self._write_by_hand(block)

    def _set_paragraph(self, block: _Block) -> None:
        for row, top_px in enumerate(block.line_tops_px):
            indent_px = block.indent_px if row == 0 else 0
            width_px = self.style.column_px - indent_px
            if row == len(block.line_tops_px) - 1:
                width_px *= self.rng.uniform(0.2, 1)
            text = draw_line(self.rng, block.font, width_px)
            self.pen.text((block.left_px + indent_px, top_px), text, BLACK, block.font)

    def _set_heading(self, block: _Block) -> None:
        rng = self.rng
        font = draw_font(rng, self.style.size_px * rng.uniform(0.8, 1.9))
        text = draw_line(rng, font, self.style.column_px * rng.uniform(0.1, 0.6), numeric=rng.random() < 0.2)
        spare_px = self.style.column_px - font.getlength(text)
        alignment = rng.choice([0, 0.5, 1])  # left, centred or right
        self.pen.text((block.left_px + spare_px * alignment, block.top_px), text, BLACK, font)

    def _set_table(self, block: _Block) -> None:
        stroke_px = int(self.style.size_px / 12)
        rule_px = self.style.column_px if block.ruled else 0
        divider_px = self.style.leading_px if block.grid else 0
        for top_px in block.line_tops_px:
            for left_px, width_px in zip(block.cell_edges_px[:-1], np.diff(block.cell_edges_px), strict=True):
                text = draw_line(self.rng, block.font, width_px * self.rng.random(), numeric=left_px > block.left_px)
                self.pen.text((left_px + 4, top_px), text, BLACK, block.font)
                self.pen.line([(left_px, top_px), (left_px, top_px + divider_px)], BLACK, stroke_px)
            self.pen.line([(block.left_px, top_px), (block.left_px + rule_px, top_px)], BLACK, stroke_px)

    def _leave_room_for_figure(self, block: _Block) -> None:
        width = int(self.style.column_px * self.rng.uniform(0.3, 0.9))
        height = int(len(block.line_tops_px) * self.style.leading_px)
        self.figures.append(_Figure(int(block.left_px + block.indent_px), int(block.top_px), width, height))

    def _write_by_hand(self, block: _Block) -> None:
        for top_px in block.line_tops_px[::2]:
            start = complex(block.left_px + block.indent_px, top_px + self.style.leading_px)
            width_px = self.style.column_px * self.rng.uniform(0.3, 1)
            scribble(self.rng, self.pen, start, width_px, HANDWRITING_ZOOM * self.style.size_px)


def _paste_figure(rng: np.random.Generator, pictures: Sequence[np.ndarray], page: np.ndarray, figure: _Figure) -> None:
    box = page[figure.top : figure.top + figure.height, figure.left : figure.left + figure.width]
    if box.size:
        picture = draw_picture(rng, pictures, max(box.size / 4, LEAST_FIGURE_AREA_PX))
        box[:] = cv2.resize(picture, (box.shape[1], box.shape[0]))


def typeset(rng: np.random.Generator, pictures: Sequence[np.ndarray], height: int, width: int) -> np.ndarray:
    """An RGB page, black on white, filled down part or all of its height. Its figures come from `pictures`."""
    size_px = height / WORKING_LENGTH_PX * np.exp(rng.normal(np.log(TYPICAL_TYPE_PX), 0.2))
    font = draw_font(rng, size_px)
    leading_px = size_px * rng.choice([1.1, 1.2, 1.3, 1.5, 2]) * rng.uniform(1, 1.1)
    left_px = width * rng.uniform(0.02, 0.18)
    right_px = width * rng.uniform(0.82, 0.98)
    columns = 2 if rng.random() < TWO_COLUMNS_SHARE else 1
    column_px = (right_px - left_px) / columns - size_px * (columns - 1)
    style = _Style(size_px, font, leading_px, column_px, kind_shares=rng.dirichlet(KIND_WEIGHTS))
    bottom_px = height * min(rng.uniform(0.35, 1.8), 0.94)

    typesetter = _Typesetter(rng, Image.new("L", (width, height), 255), style)
    for column_left_px in left_px + np.arange(columns) * (right_px - left_px - column_px):
        typesetter.fill_column(column_left_px, bottom_px)
    for _ in range(rng.poisson(1.3)):
        typesetter.add_remark()
    page = cv2.cvtColor(np.asarray(typesetter.sheet), cv2.COLOR_GRAY2RGB)
    for figure in typesetter.figures:
        _paste_figure(rng, pictures, page, figure)
    return page
