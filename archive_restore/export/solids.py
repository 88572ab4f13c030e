"""Where 3D scans lie: a table of their poses, and the joined ones as one glTF."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator

import numpy as np

from archive_restore.archive.folders import Folder
from archive_restore.readers.file_names import solid_kind
from archive_restore.results.result import Assembly, Result
from archive_restore.stages.read_scans import read_slabs

GLTF = "assemblies.glb"
MOST_BYTES = 3 * 2**30  # of scans; a GLB file holds under 4 GB
GAP_MM = 30.0

log = logging.getLogger(__name__)


def posed_solids(result: Result) -> Iterator[tuple[Assembly, int, np.ndarray, float]]:
    """Each slab's assembly, its place in the result, its thickness, and the 4 x 4 matrix from its file's coordinates
    to millimetres right, down and into its assembly's picture."""
    from archive_restore.geometry.poses import to_matrix

    inventory = result.inventory
    stored, reader = inventory.stored[inventory.live[result.numbers]], inventory.reader()
    for assembly in (assembly for assembly in result.assemblies if stored["slab"][assembly.members].any()):
        slabs, (rotations, translations) = (
            read_slabs(reader.store, reader.locate(result.numbers[assembly.members])),
            result.poses(assembly),
        )
        for k, slab in slabs.items():
            member, matrix = assembly.members[k], np.eye(4)
            px_per_mm = abs(rotations[k]) * inventory.dpi[inventory.live[result.numbers[member]]] / 25.4
            pose = (
                rotations[k] / abs(rotations[k]),
                (translations[k] - rotations[k] * stored["origin"][member]) / px_per_mm,
            )
            matrix[:2, [0, 1, 3]] = to_matrix(pose)
            yield assembly, member, matrix @ slab.frame, slab.thickness_mm


def write_gltf(result: Result, out: Folder, draw: bool) -> list[str]:
    """In metres, with the paint towards the viewer, and the assemblies in rows. Returns the file's name, if any."""
    joined = (
        [solid for solid in posed_solids(result) if len(solid[0].members) > 1]
        if draw and result.inventory.stored["slab"].any()
        else []
    )
    if not joined:
        out.delete([GLTF])
        return []
    import trimesh

    from archive_restore.readers.decode import decode
    from archive_restore.readers.meshes import load_solid

    scene, size, groups = trimesh.Scene(), 0, dict[str, list[np.ndarray]]()
    for assembly, member, matrix, _ in joined:
        scan = result.sightings(member)[0][0]
        if (size := size + scan.size) > MOST_BYTES:
            log.warning("%s holds only the largest assemblies; solids.csv has every pose.", GLTF)
            break
        data, texture = (result.inventory.content(scan.content, column) for column in ("solids", "textures"))
        solid = load_solid(data, solid_kind(scan.file), decode(texture).pixels if texture else None)
        if assembly.name not in groups:
            scene.graph.update(assembly.name)
        scene.add_geometry(solid, result.name(member), result.name(member), assembly.name, matrix)
        groups.setdefault(assembly.name, []).append(trimesh.transform_points(solid.vertices, matrix).max(0)[:2])
    sides = {name: np.max(corners, axis=0) + GAP_MM for name, corners in groups.items()}
    row_mm, x, y, tallest = math.sqrt(sum(side.prod() for side in sides.values())), 0.0, 0.0, 0.0
    for name, (width, height) in sides.items():
        x, y, tallest = (0, y + tallest, 0) if x > row_mm else (x, y, tallest)
        place = trimesh.transformations.translation_matrix([x, y, 0])
        scene.graph.update(name, matrix=np.diag([1e-3, -1e-3, -1e-3, 1]) @ place)
        x, tallest = x + width, max(tallest, height)
    out.write({GLTF: scene.export(file_type="glb")}, durable=False)
    return [GLTF]
