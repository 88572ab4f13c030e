"""One picture in, its damaged pieces out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from archive_restore.geometry.poses import Pose, invert
from archive_restore.geometry.relief import ROWS_MM, Relief
from archive_restore.materials.fresco.fracture import Fracture
from archive_restore.readers.meshes import PLASTER
from archive_restore.simulation.conditions import Condition
from archive_restore.simulation.damage import cut_out, worn_edge
from archive_restore.simulation.tears import tear


@dataclass(frozen=True)
class Body:
    contour: np.ndarray  # in its piece's pixels
    offsets_px: np.ndarray  # (points, rows), as if it had no back
    thickness_mm: np.ndarray  # (points,)
    px_per_mm: float

    def relief(self) -> Relief:
        return Relief(self.contour, np.where(self.thickness_mm[:, None] - 1 > ROWS_MM, self.offsets_px, np.nan))


@dataclass(frozen=True)
class Piece:
    rgba: np.ndarray
    pose: Pose  # its pixels -> the picture's
    polygon: np.ndarray  # its undamaged edge, in the picture's pixels
    verso: Piece | None = None
    slab: Body | None = None
    blank: bool = False  # a strip with nothing on it


def tear_picture(
    rng: np.random.Generator, picture: np.ndarray, count: int, condition: Condition, back: np.ndarray | None = None
) -> list[Piece]:
    """`back` is the other side of the sheet, of the same size, as seen when it is turned over from left to right."""
    paper = (rng.uniform(215, 255) - rng.uniform(0, 1) * np.array([0, 8, 25])).astype(np.float32)
    polygons, damage, pieces = (
        tear(rng, picture.shape[0], picture.shape[1], count, condition.style),
        condition.damage,
        [],
    )
    picture = np.full_like(picture, PLASTER) if condition.colourless else picture
    fracture = Fracture(rng, condition.plaster) if condition.plaster else None
    for i in rng.permutation(len(polygons))[int(damage.lost_share * len(polygons) + 0.5) :]:
        curves = polygons[i], *worn_edge(rng, polygons[i], damage)
        recto, verso = cut_out(rng, picture, *curves[1:], damage, paper), None
        if back is not None:
            polygon, edge, printed = (back.shape[1] - 1 - curve[::-1].conj() for curve in curves)
            verso = Piece(*cut_out(rng, back, edge, printed, damage, paper), polygon)
        slab, (rotation, translation) = None, invert(recto[1])
        if fracture:
            slab = Body(
                rotation * curves[1] + translation, *fracture.face(rng, polygons[i]), fracture.plaster.px_per_mm
            )
        pieces.append(Piece(*recto, polygons[i], verso, slab))
    return [
        piece for piece in pieces if piece.rgba[..., 3].any() and (not piece.verso or piece.verso.rgba[..., 3].any())
    ]
