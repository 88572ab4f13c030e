"""The joined 3D scans as one glTF: in metres, with the paint towards the viewer, and the assemblies in rows."""

from __future__ import annotations

import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from archive_restore.archive.scan_records import Scan
from archive_restore.export.failures import Failures
from archive_restore.export.output_folder import OutputFolder
from archive_restore.export.solids import PosedSolid, posed_solids
from archive_restore.readers.file_names import solid_kind
from archive_restore.readers.meshes import NO_TEXTURE, Solid, mm_per_unit
from archive_restore.results.inventory import Inventory
from archive_restore.results.result import Result
from archive_restore.results.scan_notes import notes_by_content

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
    notes = notes_by_content(result.inventory)
    for scan, own_solids in _by_scan(result, solids):
        pieces = _load_pieces(result.inventory, scan, scan.content in notes)
        centres = np.array([_centre_of(piece) for piece in pieces])
        for solid in own_solids:
            piece = pieces[np.linalg.norm(centres - solid.centre, axis=1).argmin()]
            parent = solid.assembly.name
            if parent not in far_corners_mm:
                scene.graph.update(parent)
            name = result.fragments.name(solid.member)
            first, *others = _geometries(piece)
            scene.add_geometry(first, node_name=name, geom_name=name, parent_node_name=parent, transform=solid.matrix)
            for number, other in enumerate(others, 2):
                part = f"{name}.{number}"
                scene.add_geometry(other, node_name=part, geom_name=part, parent_node_name=name)
            far_corners_mm[parent].append(trimesh.transform_points(piece.vertices, solid.matrix).max(0)[:2])
    names = dict.fromkeys(solid.assembly.name for solid in solids if solid.assembly.name in far_corners_mm)
    sizes_mm = {name: np.max(far_corners_mm[name], axis=0) + GAP_MM for name in names}
    for name, (x, y) in _in_rows(sizes_mm).items():
        scene.graph.update(name, matrix=TO_GLTF_AXES @ trimesh.transformations.translation_matrix([x, y, 0]))
    return scene


def _by_scan(result: Result, solids: Sequence[PosedSolid]) -> list[tuple[Scan, list[PosedSolid]]]:
    """As many of them as the file can hold."""
    by_content: dict[int, tuple[Scan, list[PosedSolid]]] = {}
    total_bytes = 0
    for solid in solids:
        scan = result.fragments.scans(solid.member)[0]
        if scan.content not in by_content:
            total_bytes += scan.size + len(result.inventory.batches.read(scan.content, "textures"))
        if total_bytes > MOST_BYTES:
            log.warning("%s holds only the largest assemblies; solids.csv has every pose.", GLTF)
            break
        by_content.setdefault(scan.content, (scan, []))[1].append(solid)
    return list(by_content.values())


def _load_pieces(inventory: Inventory, scan: Scan, has_notes: bool) -> list[Solid]:
    """A note may be of something that was set aside, such as a table."""
    from archive_restore.readers.mesh_formats import load_solid
    from archive_restore.segmentation.slab_pieces import find_pieces_in

    read = inventory.batches.read
    solid = load_solid(read(scan.content, "solids"), solid_kind(scan.file), read(scan.content, "textures"))
    if len(inventory.batches.fragments_of(scan.content)) == 1 and not has_notes:
        return [solid]
    return find_pieces_in(solid, mm_per_unit(solid, scan.units)).solids


def _centre_of(piece: Solid) -> np.ndarray:
    areas = None if piece.is_cloud else np.linalg.norm(piece.face_vectors(), axis=1)
    return np.average(piece.centres(), axis=0, weights=areas)


def _geometries(piece: Solid) -> Iterator[trimesh.Trimesh | trimesh.PointCloud]:
    """One for each of its textures."""
    import trimesh
    from PIL import Image

    if piece.is_cloud:
        yield trimesh.PointCloud(piece.vertices, piece.colours)
    for number in np.unique(piece.face_textures):
        part = piece.only(piece.face_textures == number)
        if number == NO_TEXTURE:
            yield trimesh.Trimesh(part.vertices, part.faces, vertex_colors=part.colours, process=False)
        else:
            visual = trimesh.visual.TextureVisuals(part.uv, image=Image.fromarray(part.textures[number]))
            yield trimesh.Trimesh(part.vertices, part.faces, visual=visual, process=False)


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
