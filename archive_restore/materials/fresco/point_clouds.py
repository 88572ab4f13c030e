"""A simulated slab as a 3D scanner delivers it: coloured points all round, lying anyhow."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from archive_restore.geometry.curves import as_xy, inward_normals
from archive_restore.geometry.poses import Pose, to_matrix
from archive_restore.geometry.raster import fill_polygon
from archive_restore.geometry.relief import ROWS_MM, Relief
from archive_restore.materials.fresco.measuring import measured
from archive_restore.readers.meshes import PLASTER
from archive_restore.simulation.scanner import smooth_field
from archive_restore.simulation.solid_pieces import SolidScan

POINTS_PER_MM2 = 1.2
NOISE_MM = 0.05
BACK_ROUGHNESS_MM = 0.7
BACK_BUMP_MM = 5  # the width of one
OVERHANG_PX = 20  # how far a slab's back may reach beyond the picture of its front
THICKNESS_EVERY = 12  # the back's depth is interpolated from every so many points of the contour


def _pixels_at(picture: np.ndarray, places: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    columns, rows = np.clip(np.rint(as_xy(places)), 0, (width - 1, height - 1)).astype(int).T
    return picture[rows, columns]


def _on_face(rings: np.ndarray, along: np.ndarray, depths_mm: np.ndarray) -> np.ndarray:
    """The fracture face's place in the plan, at these points of the contour and these depths."""
    return map_coordinates(rings, [along, depths_mm - ROWS_MM[0]], order=1, mode="nearest")


def _draw_lie(rng: np.random.Generator) -> np.ndarray:
    """The 4 x 4 matrix from the slab's frame to the scanner's."""
    lie = np.eye(4)
    lie[:3, :3] = Rotation.random(rng=rng).as_matrix()
    lie[:3, 3] = rng.normal(0, 50, 3)
    return lie


@dataclass(frozen=True)
class SlabBody:
    contour: np.ndarray  # in its piece's pixels
    offsets_px: np.ndarray  # (points, rows), as if it had no back
    thickness_mm: np.ndarray  # (points,)
    px_per_mm: float

    def relief(self, rng: np.random.Generator) -> Relief:
        return measured(rng, Relief(self.contour, self.offsets_px), self.thickness_mm, self.px_per_mm)

    def scan(self, rng: np.random.Generator, rgba: np.ndarray, pose: Pose) -> SolidScan:
        """A PLY point cloud in millimetres. Its truth has the 4 x 4 matrix that takes it back into its wall."""
        import trimesh

        points_mm, colours = self._draw_points(rng, rgba)
        lie = _draw_lie(rng)
        order = rng.permutation(len(points_mm))
        cloud = trimesh.PointCloud(trimesh.transform_points(points_mm[order], lie), colours[order])
        rotation, translation = pose
        to_wall = np.eye(4)
        to_wall[:2, [0, 1, 3]] = to_matrix((rotation, translation / self.px_per_mm))
        transform = to_wall @ np.linalg.inv(lie)
        truth = {"transform": transform.round(6).tolist(), "px_per_mm": self.px_per_mm}
        return SolidScan(".ply", cloud.export(file_type="ply"), truth)

    def _draw_points(self, rng: np.random.Generator, rgba: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points on the front, the fracture face and the back, in millimetres; and their colours."""
        height, width = rgba.shape[:2]
        count = len(self.contour)
        rings = self.contour[:, None] - inward_normals(self.contour, 3)[:, None] * self.offsets_px  # one a row

        face_mm2 = count / self.px_per_mm * self.thickness_mm.mean()
        along = rng.uniform(0, count - 1, int(face_mm2 * POINTS_PER_MM2))
        face_depths_mm = rng.random(len(along)) * self.thickness_mm[along.astype(int)]
        face = _on_face(rings, along, face_depths_mm)
        front = self._draw_within(rng, rings[:, 0], height, width)
        back = self._draw_within(rng, _on_face(rings, np.arange(count), self.thickness_mm), height, width)
        back_depths_mm = self._back_depths_mm(rng, back, height, width)

        plan_mm = np.concatenate([front, face, back]) / self.px_per_mm
        depths_mm = np.r_[np.zeros(len(front)), face_depths_mm, back_depths_mm]
        points_mm = np.c_[as_xy(plan_mm), depths_mm] + rng.normal(0, NOISE_MM, (len(plan_mm), 3))
        paint = _pixels_at(rgba, front)
        colours = np.tile(np.array(PLASTER, np.uint8), (len(plan_mm), 1))
        colours[: len(front)] = np.where(paint[:, 3:] > 0, paint[:, :3], PLASTER)
        return points_mm, colours

    def _draw_within(self, rng: np.random.Generator, ring: np.ndarray, height: int, width: int) -> np.ndarray:
        """Places spread evenly inside a closed curve, in the pixels of a front of this size."""
        margin = complex(OVERHANG_PX, OVERHANG_PX)
        mask = fill_polygon(ring + margin, height + 2 * OVERHANG_PX, width + 2 * OVERHANG_PX)
        count = int(mask.size / self.px_per_mm**2 * POINTS_PER_MM2)
        places = rng.random((count, 2)) * (np.array(mask.shape[::-1]) - 1)
        columns, rows = np.rint(places.T).astype(int)
        return places[mask[rows, columns]] @ np.array([1, 1j]) - margin

    def _back_depths_mm(self, rng: np.random.Generator, back: np.ndarray, height: int, width: int) -> np.ndarray:
        nearness = 1 / (np.abs(back[:, None] - self.contour[::THICKNESS_EVERY]) ** 3 + 1)
        smooth_mm = nearness @ self.thickness_mm[::THICKNESS_EVERY] / nearness.sum(1)
        cells = tuple(int(side_px / self.px_per_mm / BACK_BUMP_MM) + 2 for side_px in (height, width))
        bumps = smooth_field(rng, cells, height, width)[..., 0]
        return smooth_mm + BACK_ROUGHNESS_MM * _pixels_at(bumps, back)
