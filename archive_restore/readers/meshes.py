"""A mesh or a point cloud, whatever file it came from: its units, and coloured points on its surface."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from archive_restore.errors import ScanError

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
PLAUSIBLE_MM = (10, 2000)  # a scan's longest side
POINTS_PER_MM2 = 3  # sampled from a mesh
MOST_POINTS = 400_000
PLASTER = (205, 198, 186)  # the colour of a scan that has none
NO_TEXTURE = -1


@dataclass(frozen=True)
class Solid:
    """In the file's own units. Its elements are the faces of a mesh, or the points of a cloud."""

    vertices: np.ndarray  # (n, 3)
    colours: np.ndarray  # (n, 3)
    uv: np.ndarray  # (n, 2): each vertex's place on its texture, from the lower left
    faces: np.ndarray  # (m, 3); a cloud has none
    face_textures: np.ndarray  # (m,): each face's place in `textures`, or `NO_TEXTURE`
    textures: tuple[np.ndarray, ...] = ()  # RGB
    own_units: str = ""  # if its format has any
    doubts: tuple[str, ...] = ()  # for the user to check

    @property
    def is_cloud(self) -> bool:
        return not len(self.faces)

    def centres(self) -> np.ndarray:
        """(elements, 3)"""
        return self.vertices if self.is_cloud else self.vertices[self.faces].mean(1)

    def face_vectors(self) -> np.ndarray:
        """(m, 3): normal to each face, and as long as its area."""
        first, second, third = (self.vertices[corner] for corner in self.faces.T)
        return np.cross(second - first, third - second) / 2

    def only(self, elements: np.ndarray) -> Solid:
        if self.is_cloud:
            return self._with_vertices(elements)
        used, corners = np.unique(self.faces[elements], return_inverse=True)
        fewer = self._with_vertices(used)
        return replace(fewer, faces=corners.reshape(-1, 3), face_textures=self.face_textures[elements])

    def _with_vertices(self, kept: np.ndarray) -> Solid:
        return replace(self, vertices=self.vertices[kept], colours=self.colours[kept], uv=self.uv[kept])


class SurfacePoints(NamedTuple):
    points_mm: np.ndarray  # (n, 3)
    colours: np.ndarray  # (n, 3)
    normals: np.ndarray | None  # (n, 3); a point cloud has none


def mm_per_unit(solid: Solid, stated_units: str) -> float:
    """Most formats do not record their units, and a wrong guess would give wrong joins."""
    longest = float(np.ptp(solid.vertices, axis=0).max())
    least_mm, most_mm = PLAUSIBLE_MM
    plausible_units = [name for name, mm in MM_PER_UNIT.items() if least_mm <= longest * mm <= most_mm]
    if solid.own_units in plausible_units:
        return MM_PER_UNIT[solid.own_units]
    units = stated_units or solid.own_units or "mm"
    if units in plausible_units:
        return MM_PER_UNIT[units]
    remedy = f"export it in {'metres' if solid.own_units else 'millimetres'}"
    if plausible_units:
        remedy = f"state its units, as with --units {plausible_units[0]}"
    raise ScanError(f"it is {longest:.3g} {units} across, which no fragment is: {remedy}")


class Sample(NamedTuple):
    """Places spread evenly over a solid."""

    elements: np.ndarray  # (n,): that on which each lies
    corners: np.ndarray  # (n, 3), or (n, 1) on a cloud: that element's vertices
    weights: np.ndarray  # of those

    def interpolate(self, vertex_values: np.ndarray) -> np.ndarray:
        return np.einsum("pc,pcv->pv", self.weights, vertex_values[self.corners])


def sample_surface(solid: Solid, points_per_unit2: float, most: int) -> Sample:
    """Each face gets points in proportion to its area, at random places on it."""
    rng = np.random.default_rng(0)
    if solid.is_cloud:
        chosen = rng.permutation(len(solid.vertices))[:most]
        return Sample(chosen, chosen[:, None], np.ones((len(chosen), 1)))
    area_so_far = np.cumsum(np.linalg.norm(solid.face_vectors(), axis=1))
    count = min(int(area_so_far[-1] * points_per_unit2) + 1, most)
    faces = np.searchsorted(area_so_far, (np.arange(count) + 0.5) * area_so_far[-1] / count)
    return Sample(faces, solid.faces[faces], rng.dirichlet([1, 1, 1], count))


def surface_points(solid: Solid, mm: float) -> SurfacePoints:
    """`mm` is the length of the file's unit."""
    sample = sample_surface(solid, POINTS_PER_MM2 * mm**2, MOST_POINTS)
    points_mm = sample.interpolate(solid.vertices) * mm
    colours = sample.interpolate(solid.colours)
    if solid.is_cloud:
        return SurfacePoints(points_mm, colours, None)
    if solid.textures:
        uv = sample.interpolate(solid.uv)
        for number, texture in enumerate(solid.textures):
            painted = solid.face_textures[sample.elements] == number
            colours[painted] = _look_up(texture, uv[painted])
    vectors = solid.face_vectors()[sample.elements]
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return SurfacePoints(points_mm, colours, vectors / np.where(lengths > 0, lengths, 1))


def _look_up(texture: np.ndarray, uv: np.ndarray) -> np.ndarray:
    """A texture repeats beyond 0 and 1, as the tiles of photogrammetry need."""
    u, v = np.where((uv < 0) | (uv > 1), uv % 1, uv).T
    height, width = texture.shape[:2]
    return texture[np.rint((1 - v) * (height - 1)).astype(int), np.rint(u * (width - 1)).astype(int)]


def bare_plaster(count: int) -> np.ndarray:
    return np.tile(np.array(PLASTER, np.uint8), (count, 1))
