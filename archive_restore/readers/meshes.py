"""3D files: meshes and point clouds, read by trimesh, as coloured points in millimetres."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from archive_restore.errors import ScanError

if TYPE_CHECKING:
    import trimesh

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
PLAUSIBLE_MM = (10, 2000)  # a piece's longest side
POINTS_PER_MM2 = 3  # sampled from a mesh
MOST_POINTS = 400_000
LEAST_VERTICES = 4  # fewer enclose nothing
PLASTER = (205, 198, 186)  # the colour of a scan that has none


class SurfacePoints(NamedTuple):
    points_mm: np.ndarray  # (n, 3)
    colours: np.ndarray  # (n, 3)
    normals: np.ndarray | None  # (n, 3); a point cloud has none


def load_solid(data: bytes, kind: str, texture: np.ndarray | None) -> trimesh.Trimesh | trimesh.PointCloud:
    """In the file's own units. No other file is opened, whatever this one refers to."""
    import trimesh

    try:
        scene = trimesh.load_scene(io.BytesIO(data), kind, process=False, skip_materials=True)
        parts = list(scene.geometry.values())
        solid = parts[0] if len(parts) == 1 else trimesh.util.concatenate(parts)
    except Exception as error:  # its parsers raise whatever they run into
        raise ScanError(f"the {kind.upper()} file is damaged or cut short ({error!r})") from error
    if not isinstance(solid, trimesh.Trimesh | trimesh.PointCloud) or len(solid.vertices) < LEAST_VERTICES:
        raise ScanError(f"the {kind.upper()} file holds no surface")
    if not np.isfinite(solid.vertices).all():
        raise ScanError("some of its coordinates are not numbers")
    _apply_texture(solid, texture)
    return solid


def _apply_texture(solid: trimesh.Trimesh | trimesh.PointCloud, texture: np.ndarray | None) -> None:
    """A solid that expects a texture and has none is left without colour."""
    import trimesh
    from PIL import Image

    if not isinstance(solid.visual, trimesh.visual.TextureVisuals):
        return
    if texture is None or solid.visual.uv is None:
        solid.visual = trimesh.visual.ColorVisuals(solid)
    else:
        solid.visual = trimesh.visual.TextureVisuals(solid.visual.uv, image=Image.fromarray(texture[..., :3]))


def mm_per_unit(solid: trimesh.Trimesh | trimesh.PointCloud, units: str) -> float:
    """These formats do not record their units, and a wrong guess would give wrong joins."""
    units = units or "mm"
    longest = float(solid.extents.max())
    least_mm, most_mm = PLAUSIBLE_MM
    plausible_units = [name for name, mm in MM_PER_UNIT.items() if least_mm <= longest * mm <= most_mm]
    if units in plausible_units:
        return MM_PER_UNIT[units]
    remedy = "export it in millimetres"
    if plausible_units:
        remedy = f"state its units, as with --units {plausible_units[0]}"
    raise ScanError(f"it is {longest:.3g} {units} across, which no fragment is: {remedy}")


def surface_points(solid: trimesh.Trimesh | trimesh.PointCloud, mm: float) -> SurfacePoints:
    """`mm` is the length of the file's unit."""
    import trimesh

    if isinstance(solid, trimesh.PointCloud) or not len(solid.faces):
        return _sample_cloud(solid, mm)
    return _sample_mesh(solid, mm)


def _sample_cloud(cloud: trimesh.Trimesh | trimesh.PointCloud, mm: float) -> SurfacePoints:
    chosen = np.random.default_rng(0).permutation(len(cloud.vertices))[:MOST_POINTS]
    vertex_colours = np.asarray(cloud.visual.vertex_colors)  # type: ignore[union-attr]
    has_colours = len(vertex_colours) == len(cloud.vertices)
    colours = vertex_colours[chosen, :3] if has_colours else bare_plaster(len(chosen))
    return SurfacePoints(cloud.vertices.view(np.ndarray)[chosen] * mm, colours, None)


def _sample_mesh(mesh: trimesh.Trimesh, mm: float) -> SurfacePoints:
    """Each face gets points in proportion to its area, at random places on it."""
    import trimesh

    count = min(int(mesh.area * mm**2 * POINTS_PER_MM2) + 1, MOST_POINTS)
    area_so_far = np.cumsum(mesh.area_faces)
    faces = np.searchsorted(area_so_far, (np.arange(count) + 0.5) * area_so_far[-1] / count)
    corners = np.asarray(mesh.faces)[faces]
    corner_weights = np.random.default_rng(0).dirichlet([1, 1, 1], count)

    def interpolate(vertex_values: np.ndarray) -> np.ndarray:
        return np.einsum("pc,pcv->pv", corner_weights, np.asarray(vertex_values)[corners])

    visual = mesh.visual
    if isinstance(visual, trimesh.visual.TextureVisuals):
        colours = trimesh.visual.uv_to_color(interpolate(visual.uv), visual.material.image)[:, :3]
    elif visual is not None and visual.defined:
        colours = interpolate(visual.vertex_colors[:, :3])
    else:
        colours = bare_plaster(count)
    return SurfacePoints(interpolate(mesh.vertices) * mm, colours, np.asarray(mesh.face_normals)[faces])


def bare_plaster(count: int) -> np.ndarray:
    return np.tile(PLASTER, (count, 1))
