"""Lays pieces out on a plate, beside a ruler, a colour chart and a label."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np

from archive_restore.simulation.scanner import Scanner, photograph

BACKINGS = {"blue": (45, 85, 170), "black": (16, 16, 18), "white": (244, 244, 242)}
CHART_COLOURS = [
    (200, 40, 40),
    (240, 210, 40),
    (40, 150, 70),
    (40, 170, 220),
    (200, 60, 160),
    (120, 120, 120),
    (70, 40, 130),
]
CHART_FRAME_PX = 4
RULER_TICKS = 41
LEAST_UNIT_PX = 24
PLATE_WIDENING = 1.3  # a plate is this much wider than a square of the same area


def _ruler(unit_px: int) -> np.ndarray:
    ruler = np.full((unit_px, 7 * unit_px, 4), (225, 220, 200, 255), np.uint8)
    for tick, x in enumerate(np.linspace(unit_px / 4, 6.75 * unit_px, RULER_TICKS).astype(int)):
        length_px = unit_px // 2 if tick % 5 == 0 else unit_px // 4
        ruler[:length_px, x : x + _stroke_px(unit_px), :3] = 20
    return ruler


def _colour_chart(unit_px: int) -> np.ndarray:
    width = len(CHART_COLOURS) * unit_px * 2 // 3
    frame = CHART_FRAME_PX
    patches = cv2.resize(np.array([CHART_COLOURS], np.uint8), (width, unit_px), interpolation=cv2.INTER_NEAREST)
    chart = np.full((unit_px + 2 * frame, width + 2 * frame, 4), (60, 60, 60, 255), np.uint8)
    chart[frame:-frame, frame:-frame, :3] = patches
    return chart


def _label(rng: np.random.Generator, unit_px: int) -> np.ndarray:
    label = np.full((unit_px * 3 // 2, 3 * unit_px, 4), (240, 232, 205, 255), np.uint8)
    text = f"Inv. {rng.integers(1000, 9999)}"
    ink = (30, 30, 30, 255)
    cv2.putText(label, text, (unit_px // 4, unit_px), cv2.FONT_HERSHEY_SIMPLEX, unit_px / 65, ink, _stroke_px(unit_px))
    return label


def _stroke_px(unit_px: int) -> int:
    return unit_px // 30 + 1


def ruler_chart_and_label(rng: np.random.Generator, unit_px: int) -> list[np.ndarray]:
    """As RGBA. `unit_px` is about a third of a piece's side."""
    return [_ruler(unit_px), _colour_chart(unit_px), _label(rng, unit_px)]


def _in_rows(things: Sequence[np.ndarray], gap_px: int) -> tuple[np.ndarray, list[complex]]:
    """One RGBA layer with the things in rows, and the top left corner of each."""
    sizes = [thing.shape[:2] for thing in things]
    area_px = sum((height + gap_px) * (width + gap_px) for height, width in sizes)
    widest_px = max(width for _, width in sizes)
    plate_width = max(int(PLATE_WIDENING * math.sqrt(area_px)), widest_px + 2 * gap_px)
    corners = []
    x = y = gap_px
    row_height = 0
    for height, width in sizes:
        if x + width + gap_px > plate_width:
            x = gap_px
            y += row_height + gap_px
            row_height = 0
        corners.append((x, y))
        x += width + gap_px
        row_height = max(row_height, height)
    layer = np.zeros((y + row_height + gap_px, plate_width, 4), np.uint8)
    for thing, (left, top) in zip(things, corners, strict=True):
        layer[top : top + thing.shape[0], left : left + thing.shape[1]] = thing
    return layer, [complex(left, top) for left, top in corners]


def lay_out(rng: np.random.Generator, pieces: Sequence[np.ndarray], backing: str) -> tuple[np.ndarray, list[complex]]:
    """An RGB plate, and where the first pixel of each RGBA piece lies on it."""
    typical_side_px = np.median([math.sqrt(np.count_nonzero(piece[..., 3])) for piece in pieces])
    unit_px = max(int(typical_side_px / 3), LEAST_UNIT_PX)
    layer, corners = _in_rows([*pieces, *ruler_chart_and_label(rng, unit_px)], gap_px=unit_px // 2)
    scanner = Scanner(shadow=rng.uniform(0.1, 0.35), shadow_px=rng.uniform(0.05, 0.1) * unit_px, dust_px=unit_px // 15)
    plate, _ = photograph(rng, layer, np.array(BACKINGS[backing], np.float32), scanner)
    return plate, corners[: len(pieces)]
