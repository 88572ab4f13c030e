"""The joined 3D scans as one glTF: in metres, with the paint towards the viewer, and the assemblies in rows."""

from __future__ import annotations

import logging
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from archive_restore.archive.scan_records import Scan
from archive_restore.export.failures import Failures
from archive_restore.export.output_folder import OutputFolder
from archive_restore.export.solids import PosedSolid, posed_solids
from archive_restore.readers.file_names import solid_kind
from archive_restore.results.inventory import Inventory
from archive_restore.results.result import Result

if TYPE_CHECKING:
    import trimesh

GLTF = "assemblies.glb"
MOST_BYTES = 3 * 2**30  # of scans; a GLB file holds under 4 GB
GAP_MM = 30.0  # between assemblies
TO_GLTF_AXES = np.diag([1e-3, -1e-3, -1e-3, 1])  # from millimetres right, down and away, to metres right, up and near
# glTF takes whatever has no material, or states no `metallicFactor`, for metal. White leaves the scan's colours be.
MATTE = {"baseColorFactor": [1.0, 1.0, 1.0, 1.0], "metallicFactor": 0.0, "roughnessFactor": 1.0}

log = logging.getLogger(__name__)


def update_gltf(result: Result, out: OutputFolder, wanted: bool, failures: Failures) -> list[str]:
    """Returns the file's name, if there is one."""
    written: list[str] = []
    if wanted and result.inventory.batches.fragments["slab"].any():
        with failures.making(GLTF):
            joined = [solid for solid in posed_solids(result) if solid.assembly.is_joined]
            if joined:
                written += out.write({GLTF: glb_of(_scene(result, joined))}).values()
    out.clear(re.compile(re.escape(GLTF)), keep=written)
    return written


def glb_of(scene: trimesh.Scene) -> bytes:
    from trimesh.exchange.gltf import export_glb

    return export_glb(scene, tree_postprocessor=_make_matte)


def _make_matte(tree: dict[str, Any]) -> None:
    materials = tree.setdefault("materials", [])
    primitives = [primitive for mesh in tree["meshes"] for primitive in mesh["primitives"]]
    bare = [primitive for primitive in primitives if "material" not in primitive]
    for primitive in bare:
        primitive["material"] = len(materials)
    if bare:
        materials.append({"name": "matte"})
    for material in materials:
        material.setdefault("pbrMetallicRoughness", {}).update(MATTE)


def _scene(result: Result, solids: Sequence[PosedSolid]) -> trimesh.Scene:
    """A node for each assembly, and under it one for each piece."""
    import trimesh

    scene = trimesh.Scene()
    far_corners_mm = defaultdict(list)
    total_bytes = 0
    for solid in solids:
        scan = result.fragments.scans(solid.member)[0]
        total_bytes += scan.size
        if total_bytes > MOST_BYTES:
            log.warning("%s holds only the largest assemblies; solids.csv has every pose.", GLTF)
            break
        mesh = _load(result.inventory, scan)
        parent = solid.assembly.name
        if parent not in far_corners_mm:
            scene.graph.update(parent)
        name = result.fragments.name(solid.member)
        scene.add_geometry(mesh, node_name=name, geom_name=name, parent_node_name=parent, transform=solid.matrix)
        far_corners_mm[parent].append(trimesh.transform_points(mesh.vertices, solid.matrix).max(0)[:2])
    sizes_mm = {name: np.max(corners, axis=0) + GAP_MM for name, corners in far_corners_mm.items()}
    for name, (x, y) in _in_rows(sizes_mm).items():
        scene.graph.update(name, matrix=TO_GLTF_AXES @ trimesh.transformations.translation_matrix([x, y, 0]))
    return scene


def _load(inventory: Inventory, scan: Scan) -> trimesh.Trimesh | trimesh.PointCloud:
    from archive_restore.readers.decode import decode
    from archive_restore.readers.meshes import load_solid

    texture_file = inventory.batches.read(scan.content, "textures")
    texture = decode(texture_file).pixels if texture_file else None
    return load_solid(inventory.batches.read(scan.content, "solids"), solid_kind(scan.file), texture)


def _in_rows(sizes_mm: Mapping[str, np.ndarray]) -> dict[str, tuple[float, float]]:
    """Each one's corner, in rows that together make about a square."""
    row_mm = math.sqrt(sum(size.prod() for size in sizes_mm.values()))
    corners = {}
    x = y = tallest = 0.0
    for name, (width, height) in sizes_mm.items():
        if x > row_mm:
            y += tallest
            x = tallest = 0.0
        corners[name] = x, y
        x += width
        tallest = max(tallest, height)
    return corners
