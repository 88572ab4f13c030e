"""Painted plaster: mostly one mottled colour, with bands and brush lines that run on across any break."""

from __future__ import annotations

import cv2
import numpy as np

from archive_restore.simulation.scanner import smooth_field
from archive_restore.simulation.tears import noise_profile

WHITE = (232, 225, 212)
PIGMENTS = np.array([WHITE, (170, 70, 55), (205, 160, 85), (50, 48, 48), (105, 130, 105), (95, 125, 160)])
RULED_SHARE = 0.55  # of the strokes are level or plumb,
BAND_SHARE = 0.15  # and that includes these broad ones
MOTTLE_SIZES_PX = (2, 9, 45)
SUBPIXEL_BITS = 4


def draw_pigment(rng: np.random.Generator, white_share: float) -> list[float]:
    chosen = np.array(WHITE) if rng.random() < white_share else PIGMENTS[rng.integers(len(PIGMENTS))]
    return (chosen + rng.normal(0, 10) + rng.normal(0, 6, 3)).clip(0, 255).tolist()


def _brush_line(rng: np.random.Generator) -> np.ndarray:
    heading = np.cumsum(rng.normal(0, 0.05) + rng.uniform(0, 0.2) * noise_profile(rng, 80, 30))
    return np.cumsum(np.exp(1j * (heading + 7 * rng.random()))) * rng.uniform(0.5, 6)


def _add_stroke(rng: np.random.Generator, wall: np.ndarray, level: complex, diagonal_px: float) -> None:
    height, width = wall.shape[:2]
    start = complex(width * rng.random(), height * rng.random())
    kind = rng.random()
    if kind < RULED_SHARE:
        path = start + level * 1j ** rng.integers(2) * np.array([-diagonal_px, diagonal_px])
    else:
        path = start + _brush_line(rng)
    width_px = int(rng.uniform(15, 90) if kind < BAND_SHARE else rng.uniform(1, 8))
    points = np.rint(2**SUBPIXEL_BITS * np.c_[path.real, path.imag]).astype(np.int32)
    cv2.polylines(wall, [points], False, draw_pigment(rng, white_share=0.1), width_px, cv2.LINE_AA, SUBPIXEL_BITS)


def draw_wall(rng: np.random.Generator, height: int, width: int) -> np.ndarray:
    wall = np.full((height, width, 3), draw_pigment(rng, white_share=0.45), np.uint8)
    diagonal_px = float(np.hypot(height, width))
    level = np.exp(2j * np.pi * rng.random())
    busyness = rng.choice([0, 0.4, 1, 3], p=[0.25, 0.3, 0.3, 0.15])
    for _ in range(rng.poisson(busyness * diagonal_px / 120)):
        _add_stroke(rng, wall, level, diagonal_px)
    mottle = sum(
        rng.uniform(0, 0.022) * smooth_field(rng, (height // size_px + 2, width // size_px + 2), height, width)
        for size_px in MOTTLE_SIZES_PX
    )
    return np.clip(cv2.GaussianBlur(wall, (3, 3), 0.7) * (1 + mottle), 0, 255).astype(np.uint8)
