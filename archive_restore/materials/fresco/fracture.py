"""The third dimension of a broken fresco: fracture faces that neighbours share, and erosion that is each one's own."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from archive_restore.geometry.curves import inward_normals
from archive_restore.geometry.relief import CONTOUR_ROW, ROWS_MM

WAVES = 48


@dataclass(frozen=True)
class Plaster:
    px_per_mm: float = 1.5
    thickness_mm: float = 14
    roughness_mm: float = 1.2  # of the fracture, which both sides share
    pitting_mm: float = 0.2  # of each face's own erosion
    rounding_mm: float = 1.5  # lost at the back edge
    flaked_share: float = 0.15  # pieces that have lost a layer of their back


class Fracture:
    """How far each point of the wall's plan has moved sideways at each depth, and how thick the wall is there."""

    def __init__(self, rng: np.random.Generator, plaster: Plaster) -> None:
        self.plaster, lengths_mm = plaster, np.exp(rng.uniform(np.log(5), np.log(110), WAVES))
        directions = rng.normal(size=(3, WAVES))
        self.waves = (2 * np.pi * directions / np.linalg.norm(directions, axis=0) / lengths_mm).astype(np.float32)
        self.phases = rng.uniform(0, 2 * np.pi, WAVES)
        heights = lengths_mm ** rng.uniform(0.6, 1.1) * np.exp(2j * np.pi * rng.random(WAVES))
        self.heights = 2 * plaster.roughness_mm * heights / np.linalg.norm(heights)
        self.swell = rng.normal(0, 0.012, (2, 4)), rng.uniform(0, 7, 4)

    def face(self, rng: np.random.Generator, polygon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a piece's edge: its outward offsets in pixels at each of `ROWS_MM`, and its thickness in millimetres."""
        plaster, plan = self.plaster, np.c_[polygon.real, polygon.imag] / self.plaster.px_per_mm
        here, down = plan @ self.waves[:2] + self.phases, np.outer(self.waves[2], ROWS_MM)
        moved = (np.cos(here) * self.heights) @ np.cos(down) - (np.sin(here) * self.heights) @ np.sin(down)
        offsets = -(moved * inward_normals(polygon, 3).conj()[:, None]).real

        def own(size_mm: float) -> np.ndarray:
            cells = int(len(plan) / plaster.px_per_mm / size_mm) + 2, int(len(ROWS_MM) / size_mm) + 2
            return cv2.resize(rng.standard_normal(cells), offsets.shape[::-1], interpolation=cv2.INTER_CUBIC)

        thickness = plaster.thickness_mm * (1 + 0.09 * np.cos(plan @ self.swell[0] + self.swell[1]).sum(1))
        thickness *= rng.uniform(0.55, 0.9) if rng.random() < plaster.flaked_share else 1
        thickness = np.maximum(thickness + 0.6 * own(15)[:, 0], 6)
        lip = np.exp(np.minimum(ROWS_MM - thickness[:, None], 0) / 2.5) + 0.5 * np.exp(-ROWS_MM)
        offsets -= plaster.rounding_mm * lip * np.maximum(1 + 0.6 * own(12), 0)
        offsets += plaster.pitting_mm * (0.6 * own(2.5) + own(7) + 1.5 * own(25))
        return (offsets - offsets[:, CONTOUR_ROW, None]) * plaster.px_per_mm, thickness
