"""Painted plaster: mostly one mottled colour, with bands and brush lines that run on across any break."""

from __future__ import annotations

import cv2
import numpy as np

from archive_restore.simulation.scanner import smooth_field
from archive_restore.simulation.tears import noise_profile

_PIGMENTS = np.array([(232, 225, 212), (170, 70, 55), (205, 160, 85), (50, 48, 48), (105, 130, 105), (95, 125, 160)])


def _pigment(rng: np.random.Generator, white_share: float) -> list[float]:
    chosen = _PIGMENTS[0 if rng.random() < white_share else rng.integers(len(_PIGMENTS))]
    return (chosen + rng.normal(0, 10) + rng.normal(0, 6, 3)).clip(0, 255).tolist()


def draw_wall(rng: np.random.Generator, height: int, width: int) -> np.ndarray:
    wall, reach = np.full((height, width, 3), _pigment(rng, 0.45), np.uint8), float(np.hypot(height, width))
    level, busy = np.exp(2j * np.pi * rng.random()), rng.choice([0, 0.4, 1, 3], p=[0.25, 0.3, 0.3, 0.15])
    for _ in range(rng.poisson(busy * reach / 120)):
        start, kind = complex(width * rng.random(), height * rng.random()), rng.random()
        if kind < 0.55:  # ruled, level or plumb
            path = start + level * 1j ** rng.integers(2) * np.array([-reach, reach])
        else:
            bend = np.cumsum(rng.normal(0, 0.05) + rng.uniform(0, 0.2) * noise_profile(rng, 80, 30))
            path = start + np.cumsum(np.exp(1j * (bend + 7 * rng.random()))) * rng.uniform(0.5, 6)
        thickness = int(rng.uniform(15, 90) if kind < 0.15 else rng.uniform(1, 8))
        points = np.rint(16 * np.c_[path.real, path.imag]).astype(np.int32)
        cv2.polylines(wall, [points], False, _pigment(rng, 0.1), thickness, cv2.LINE_AA, 4)
    mottle = sum(
        rng.uniform(0, 0.022) * smooth_field(rng, (height // size + 2, width // size + 2), height, width)
        for size in (2, 9, 45)
    )
    return np.clip(cv2.GaussianBlur(wall, (3, 3), 0.7) * (1 + mottle), 0, 255).astype(np.uint8)
