"""One picture in, its damaged pieces out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from archive_restore.geometry.poses import Pose, invert
from archive_restore.simulation.conditions import Condition
from archive_restore.simulation.damage import WornEdge, cut_out, worn_edge
from archive_restore.simulation.marks import marked_sheet
from archive_restore.simulation.solid_pieces import Body
from archive_restore.simulation.tears import tear

YELLOWING = np.array([0, 8, 25])  # the most that bare paper loses of its red, green and blue


@dataclass(frozen=True)
class Piece:
    rgba: np.ndarray
    pose: Pose  # its pixels -> the picture's
    polygon: np.ndarray  # its undamaged edge, in the picture's pixels
    verso: Piece | None = None
    body: Body | None = None
    truth: Mapping[str, Any] = field(default_factory=dict)  # what its material adds to its entry in `truth.json`

    @property
    def sides(self) -> list[Piece]:
        return [self, self.verso] if self.verso else [self]


def _from_behind(curve: np.ndarray, width_px: int) -> np.ndarray:
    return width_px - 1 - curve[::-1].conj()


def _survivors(rng: np.random.Generator, polygons: list[np.ndarray], lost_share: float) -> list[np.ndarray]:
    lost = int(lost_share * len(polygons) + 0.5)
    return [polygons[number] for number in rng.permutation(len(polygons))[lost:]]


def _is_visible(piece: Piece) -> bool:
    return all(side.rgba[..., 3].any() for side in piece.sides)


def tear_picture(
    rng: np.random.Generator, picture: np.ndarray, count: int, condition: Condition, back: np.ndarray | None = None
) -> list[Piece]:
    """`back` is the other side of the sheet, of the same size, as seen when it is turned over from left to right."""
    height, width = picture.shape[:2]
    damage = condition.damage
    paper = (rng.uniform(215, 255) - rng.uniform(0, 1) * YELLOWING).astype(np.float32)
    polygons = tear(rng, height, width, count, condition.style)
    front = condition.surface(picture)
    if damage.sheet_markings:
        front = marked_sheet(rng, front, damage.sheet_markings)
    fracture = condition.draw_fracture(rng)
    pieces = []
    for polygon in _survivors(rng, polygons, damage.lost_share):
        edge = worn_edge(rng, polygon, damage)
        rgba, pose = cut_out(rng, front, edge, damage, paper)
        piece = Piece(rgba, pose, polygon)
        if back is not None:
            back_edge = WornEdge(_from_behind(edge.paper, width), _from_behind(edge.printed, width))
            back_rgba, back_pose = cut_out(rng, back, back_edge, damage, paper)
            piece = replace(piece, verso=Piece(back_rgba, back_pose, _from_behind(polygon, width)))
        if fracture:
            rotation, translation = invert(pose)
            piece = replace(piece, body=fracture.draw_body(rng, polygon, rotation * edge.paper + translation))
        pieces.append(piece)
    return [piece for piece in pieces if _is_visible(piece)]
