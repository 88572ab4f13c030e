"""The third dimension of a broken fresco: fracture faces that neighbours share, and erosion that is each one's own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from archive_restore.geometry.curves import inward_normals
from archive_restore.geometry.relief import CONTOUR_ROW, ROWS_MM
from archive_restore.materials.fresco.measuring import face_noise
from archive_restore.materials.fresco.point_clouds import SlabBody

WAVES = 48  # plane waves that add up to the fracture
SHORTEST_WAVE_MM = 5
LONGEST_WAVE_MM = 110
SWELLS = 4  # long waves in the wall's thickness
LEAST_THICKNESS_MM = 6
NOTCH_MM = 25  # the length of one in the back edge
DEEPEST_NOTCH = 2  # times the usual


@dataclass(frozen=True)
class Plaster:
    px_per_mm: float = 1.5
    thickness_mm: float = 14
    roughness_mm: float = 1.2  # of the fracture, which both sides share
    pitting_mm: float = 0.2  # of each face's own erosion
    rounding_mm: float = 1.5  # lost at the back edge
    flaked_share: float = 0.15  # pieces that have lost a layer of their back
    fluting: float = 1  # how many times as long the fracture's bumps are down the face as along it
    notched_share: float = 0  # of the thickness, which stretches of the back edge have lost


class PlasterFracture:
    """How far each point of the wall's plan has moved sideways at each depth, and how thick the wall is there."""

    def __init__(self, rng: np.random.Generator, plaster: Plaster) -> None:
        self.plaster = plaster
        wavelengths_mm = np.exp(rng.uniform(np.log(SHORTEST_WAVE_MM), np.log(LONGEST_WAVE_MM), WAVES))
        directions = rng.normal(size=(3, WAVES))
        wave_vectors = (2 * np.pi * directions / np.linalg.norm(directions, axis=0) / wavelengths_mm).astype(np.float32)
        self.waves_in_plan = wave_vectors[:2]
        self.waves_in_depth = wave_vectors[2] / plaster.fluting
        self.phases = rng.uniform(0, 2 * np.pi, WAVES)
        amplitudes = wavelengths_mm ** rng.uniform(0.6, 1.1) * np.exp(2j * np.pi * rng.random(WAVES))
        self.amplitudes_mm = 2 * plaster.roughness_mm * amplitudes / np.linalg.norm(amplitudes)
        self.swell_vectors = rng.normal(0, 0.012, (2, SWELLS))
        self.swell_phases = rng.uniform(0, 7, SWELLS)

    def draw_body(self, rng: np.random.Generator, polygon: np.ndarray, contour: np.ndarray) -> SlabBody:
        plaster = self.plaster
        plan_mm = np.c_[polygon.real, polygon.imag] / plaster.px_per_mm

        def own_noise(size_mm: float) -> np.ndarray:
            """(points, rows) of about unit spread, which no neighbour shares."""
            return face_noise(rng, len(polygon), plaster.px_per_mm, size_mm)

        thickness_mm = self._wall_thickness_mm(plan_mm)
        if rng.random() < plaster.flaked_share:
            thickness_mm *= rng.uniform(0.55, 0.9)
        if plaster.notched_share:
            thickness_mm *= 1 - plaster.notched_share * np.clip(own_noise(NOTCH_MM)[:, 0], 0, DEEPEST_NOTCH)
        thickness_mm = np.maximum(thickness_mm + 0.6 * own_noise(15)[:, 0], LEAST_THICKNESS_MM)

        back_lip = np.exp(np.minimum(ROWS_MM - thickness_mm[:, None], 0) / 2.5)
        front_lip = 0.5 * np.exp(-ROWS_MM)
        offsets_mm = self._shared_offsets_mm(polygon, plan_mm)
        offsets_mm -= plaster.rounding_mm * (back_lip + front_lip) * np.maximum(1 + 0.6 * own_noise(12), 0)
        offsets_mm += plaster.pitting_mm * (0.6 * own_noise(2.5) + own_noise(7) + 1.5 * own_noise(25))
        offsets_px = (offsets_mm - offsets_mm[:, CONTOUR_ROW, None]) * plaster.px_per_mm
        return SlabBody(contour, offsets_px, thickness_mm, plaster.px_per_mm)

    def _wall_thickness_mm(self, plan_mm: np.ndarray) -> np.ndarray:
        swell = np.cos(plan_mm @ self.swell_vectors + self.swell_phases).sum(1)
        return self.plaster.thickness_mm * (1 + 0.09 * swell)

    def _shared_offsets_mm(self, polygon: np.ndarray, plan_mm: np.ndarray) -> np.ndarray:
        """(points, rows): how far the fresh fracture stands out from the piece's edge at each of `ROWS_MM`."""
        in_plan = plan_mm @ self.waves_in_plan + self.phases
        in_depth = np.outer(self.waves_in_depth, ROWS_MM)
        # The cosine of the sum of the two, expanded so that it takes two matrix products.
        cosines = (np.cos(in_plan) * self.amplitudes_mm) @ np.cos(in_depth)
        sines = (np.sin(in_plan) * self.amplitudes_mm) @ np.sin(in_depth)
        return -((cosines - sines) * inward_normals(polygon, 3).conj()[:, None]).real
