"""Where the 3D scans of a result lie."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from archive_restore.results.assembly_list import Assembly
from archive_restore.results.fragment_pixels import read_slabs
from archive_restore.results.result import Result

MM_PER_INCH = 25.4


class PosedSolid(NamedTuple):
    assembly: Assembly
    member: int
    matrix: np.ndarray  # 4 x 4: its file's coordinates -> millimetres right, down and into its assembly's picture
    thickness_mm: float
    centre: np.ndarray  # (3,), in its file's coordinates: it tells the piece from the others in that file


def posed_solids(result: Result) -> Iterator[PosedSolid]:
    from archive_restore.geometry.poses import to_matrix  # it imports Numba
    from archive_restore.geometry.relief import PX_PER_MM

    fragments = result.fragments
    stored = result.inventory.batches.fragments[fragments.stored_rows]
    reader = result.inventory.reader()
    for assembly in result.assemblies:
        members = assembly.members
        if not stored["slab"][members].any():
            continue
        poses = fragments.poses(members)
        scan_dpi = fragments.scan_dpi(members)
        for place, slab in read_slabs(reader.store, reader.locate(fragments.numbers[members])).items():
            rotation = poses.rotations[place]
            px_per_mm = abs(rotation) * scan_dpi[place] / MM_PER_INCH
            translation_px = poses.translations[place] - rotation * stored["origin"][members[place]]
            in_plane = np.eye(4)
            in_plane[:2, [0, 1, 3]] = to_matrix((rotation / abs(rotation), translation_px / px_per_mm))
            centre_mm = stored["centre"][members[place]] / PX_PER_MM
            centre = np.linalg.solve(slab.frame, [centre_mm.real, centre_mm.imag, slab.thickness_mm / 2, 1])[:3]
            yield PosedSolid(assembly, members[place], in_plane @ slab.frame, slab.thickness_mm, centre)
