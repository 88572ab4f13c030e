"""3D files: meshes and point clouds, read by trimesh, as coloured points in millimetres."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

import numpy as np

from archive_restore.errors import ScanError

if TYPE_CHECKING:
    import trimesh

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
PLAUSIBLE_MM = (10, 2000)  # a piece's longest side
POINTS_PER_MM2, MOST_POINTS = 3, 400_000
PLASTER = (205, 198, 186)  # the colour of a scan that has none


def load_solid(data: bytes, kind: str, texture: np.ndarray | None) -> trimesh.Trimesh | trimesh.PointCloud:
    """In the file's own units. No other file is opened, whatever this one refers to."""
    import trimesh
    from PIL import Image

    try:
        scene = trimesh.load_scene(io.BytesIO(data), kind, process=False, skip_materials=True)
        parts = list(scene.geometry.values())
        solid = parts[0] if len(parts) == 1 else trimesh.util.concatenate(parts)
    except Exception as error:  # its parsers raise whatever they run into
        raise ScanError(f"the {kind.upper()} file is damaged or cut short ({error!r})") from error
    if not isinstance(solid, trimesh.Trimesh | trimesh.PointCloud) or len(solid.vertices) < 4:
        raise ScanError(f"the {kind.upper()} file holds no surface")
    if not np.isfinite(solid.vertices).all():
        raise ScanError("some of its coordinates are not numbers")
    if isinstance(solid.visual, trimesh.visual.TextureVisuals):
        uv, shown = solid.visual.uv, texture is not None and solid.visual.uv is not None
        picture = Image.fromarray(texture[..., :3]) if texture is not None else None
        solid.visual = trimesh.visual.TextureVisuals(uv, image=picture) if shown else trimesh.visual.ColorVisuals(solid)
    return solid


def mm_per_unit(solid: trimesh.Trimesh | trimesh.PointCloud, units: str) -> float:
    """These formats do not record their units, and a wrong guess would give wrong joins."""
    longest = float(solid.extents.max())
    fitting = [name for name, mm in MM_PER_UNIT.items() if PLAUSIBLE_MM[0] <= longest * mm <= PLAUSIBLE_MM[1]]
    if (units or "mm") not in fitting:
        remedy = f"state its units, as with --units {fitting[0]}" if fitting else "export it in millimetres"
        raise ScanError(f"it is {longest:.3g} {units or 'mm'} across, which no fresco piece is: {remedy}")
    return MM_PER_UNIT[units or "mm"]


def surface_points(
    solid: trimesh.Trimesh | trimesh.PointCloud, mm: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Points in millimetres, their colours, and for a mesh their normals."""
    import trimesh

    if isinstance(solid, trimesh.PointCloud) or not len(solid.faces):
        chosen = np.random.default_rng(0).permutation(len(solid.vertices))[:MOST_POINTS]
        given = np.asarray(solid.visual.vertex_colors)  # type: ignore[union-attr]
        colours = given[chosen, :3] if len(given) == len(solid.vertices) else np.tile(PLASTER, (len(chosen), 1))
        return solid.vertices.view(np.ndarray)[chosen] * mm, colours, None
    count = min(int(solid.area * mm**2 * POINTS_PER_MM2) + 1, MOST_POINTS)
    rng, totals = np.random.default_rng(0), np.cumsum(solid.area_faces)
    faces, shares = (
        np.searchsorted(totals, (np.arange(count) + 0.5) * totals[-1] / count),
        rng.dirichlet([1, 1, 1], count),
    )

    def blended(values: np.ndarray) -> np.ndarray:
        return np.einsum("pc,pcv->pv", shares, np.asarray(values)[np.asarray(solid.faces)[faces]])

    visual, colours = solid.visual, np.tile(PLASTER, (count, 1))
    if isinstance(visual, trimesh.visual.TextureVisuals):
        colours = trimesh.visual.uv_to_color(blended(visual.uv), visual.material.image)[:, :3]
    elif visual is not None and visual.defined:
        colours = blended(visual.vertex_colors[:, :3])
    return blended(solid.vertices) * mm, colours, np.asarray(solid.face_normals)[faces]
