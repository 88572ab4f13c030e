"""Lays pieces out on a plate, beside a ruler, a colour chart and a label."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np

from archive_restore.simulation.scanner import Scanner, photograph

BACKINGS = {"blue": (45, 85, 170), "black": (16, 16, 18), "white": (244, 244, 242)}
_PATCHES = [
    (200, 40, 40),
    (240, 210, 40),
    (40, 150, 70),
    (40, 170, 220),
    (200, 60, 160),
    (120, 120, 120),
    (70, 40, 130),
]


def equipment(rng: np.random.Generator, unit: int) -> list[np.ndarray]:
    """A ruler, a colour chart and a label, as RGBA. `unit` is about a third of a piece's side."""
    ruler = np.full((unit, 7 * unit, 4), (225, 220, 200, 255), np.uint8)
    for tick, x in enumerate(np.linspace(unit / 4, 6.75 * unit, 41).astype(int)):
        ruler[: unit // (2 if tick % 5 == 0 else 4), x : x + unit // 30 + 1, :3] = 20
    chart = np.full((unit + 8, len(_PATCHES) * unit * 2 // 3 + 8, 4), (60, 60, 60, 255), np.uint8)
    chart[4:-4, 4:-4, :3] = cv2.resize(
        np.array([_PATCHES], np.uint8), (chart.shape[1] - 8, unit), interpolation=cv2.INTER_NEAREST
    )
    label = np.full((unit * 3 // 2, 3 * unit, 4), (240, 232, 205, 255), np.uint8)
    text = f"Inv. {rng.integers(1000, 9999)}"
    cv2.putText(label, text, (unit // 4, unit), cv2.FONT_HERSHEY_SIMPLEX, unit / 65, (30, 30, 30, 255), unit // 30 + 1)
    return [ruler, chart, label]


def lay_out(rng: np.random.Generator, pieces: Sequence[np.ndarray], backing: str) -> tuple[np.ndarray, list[complex]]:
    """An RGB plate, and where the first pixel of each RGBA piece lies on it."""
    unit = max(int(np.median([math.sqrt(np.count_nonzero(piece[..., 3])) for piece in pieces]) / 3), 24)
    things, gap = [*pieces, *equipment(rng, unit)], unit // 2
    width = max(
        int(1.3 * math.sqrt(sum((t.shape[0] + gap) * (t.shape[1] + gap) for t in things))),
        *(t.shape[1] + 2 * gap for t in things),
    )
    corners, x, y, row = [], gap, gap, 0
    for thing in things:
        if x + thing.shape[1] + gap > width:
            x, y, row = gap, y + row + gap, 0
        corners.append((x, y))
        x, row = x + thing.shape[1] + gap, max(row, thing.shape[0])
    layer = np.zeros((y + row + gap, width, 4), np.uint8)
    for thing, (x, y) in zip(things, corners, strict=True):
        layer[y : y + thing.shape[0], x : x + thing.shape[1]] = thing
    scanner = Scanner(shadow=rng.uniform(0.1, 0.35), shadow_px=rng.uniform(0.05, 0.1) * unit, dust_px=unit // 15)
    plate, _ = photograph(rng, layer, np.array(BACKINGS[backing], np.float32), scanner)
    return plate, [complex(x, y) for x, y in corners[: len(pieces)]]
