"""A simulated slab as a 3D scanner delivers it: coloured points all round, lying anyhow."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from archive_restore.geometry.curves import as_xy, inward_normals
from archive_restore.geometry.poses import to_matrix
from archive_restore.geometry.raster import fill_polygon
from archive_restore.geometry.relief import ROWS_MM
from archive_restore.readers.meshes import PLASTER
from archive_restore.simulation.pieces import Body, Piece
from archive_restore.simulation.scanner import smooth_field

POINTS_PER_MM2 = 1.2
NOISE_MM = 0.05
BACK_ROUGHNESS_MM = 0.7


def scan_slab(rng: np.random.Generator, piece: Piece, body: Body) -> tuple[bytes, np.ndarray]:
    """A PLY point cloud in millimetres, and the 4 x 4 matrix that takes it back into its wall."""
    import trimesh

    (height, width), px, count = piece.rgba.shape[:2], body.px_per_mm, len(body.contour)
    rings = body.contour[:, None] - inward_normals(body.contour, 3)[:, None] * body.offsets_px

    def on_side(along: np.ndarray, depths_mm: np.ndarray) -> np.ndarray:
        return map_coordinates(rings, [along, depths_mm - ROWS_MM[0]], order=1, mode="nearest")

    def within(ring: np.ndarray) -> np.ndarray:
        margin, mask = 20 + 20j, fill_polygon(ring + 20 + 20j, height + 40, width + 40)
        spots = rng.random((int(mask.size / px**2 * POINTS_PER_MM2), 2)) * (np.array(mask.shape[::-1]) - 1)
        return spots[mask[tuple(np.rint(spots[:, ::-1].T).astype(int))]] @ np.array([1, 1j]) - margin

    def sampled(picture: np.ndarray, spots: np.ndarray) -> np.ndarray:
        return picture[tuple(np.clip(np.rint(as_xy(spots)), 0, (width - 1, height - 1)).astype(int).T[::-1])]

    along = rng.uniform(0, count - 1, int(count / px * body.thickness_mm.mean() * POINTS_PER_MM2))
    depths = rng.random(len(along)) * body.thickness_mm[along.astype(int)]
    front, back = within(rings[:, 0]), within(on_side(np.arange(count), body.thickness_mm))
    nearness = 1 / (np.abs(back[:, None] - body.contour[::12]) ** 3 + 1)
    bumps = smooth_field(rng, (int(height / px / 5) + 2, int(width / px / 5) + 2), height, width)[..., 0]
    below = nearness @ body.thickness_mm[::12] / nearness.sum(1) + BACK_ROUGHNESS_MM * sampled(bumps, back)
    plan = np.concatenate([front, on_side(along, depths), back]) / px
    points = np.c_[as_xy(plan), np.r_[np.zeros(len(front)), depths, below]] + rng.normal(0, NOISE_MM, (len(plan), 3))
    colours, paint = np.tile(np.array(PLASTER, np.uint8), (len(plan), 1)), sampled(piece.rgba, front)
    colours[: len(front)] = np.where(paint[:, 3:] > 0, paint[:, :3], PLASTER)
    lie, wall = np.eye(4), np.eye(4)
    lie[:3, :3], lie[:3, 3] = Rotation.random(rng=rng).as_matrix(), rng.normal(0, 50, 3)
    wall[:2, [0, 1, 3]] = to_matrix((piece.pose[0], piece.pose[1] / px))
    order = rng.permutation(len(points))
    cloud = trimesh.PointCloud(trimesh.transform_points(points[order], lie), colours[order])
    return cloud.export(file_type="ply"), wall @ np.linalg.inv(lie)
