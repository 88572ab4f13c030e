"""One picture in, its damaged pieces out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from archive_restore.geometry.poses import Pose
from archive_restore.training.simulation.conditions import Condition
from archive_restore.training.simulation.damage import cut_out
from archive_restore.training.simulation.tears import tear


@dataclass(frozen=True)
class Piece:
    rgba: np.ndarray
    pose: Pose  # its pixels -> the picture's
    polygon: np.ndarray  # its undamaged edge, in the picture's pixels


def tear_picture(rng: np.random.Generator, picture: np.ndarray, count: int, condition: Condition) -> list[Piece]:
    paper = (rng.uniform(215, 255) - rng.uniform(0, 1) * np.array([0, 8, 25])).astype(np.float32)
    polygons = tear(rng, picture.shape[0], picture.shape[1], count, condition.style)
    kept = rng.permutation(len(polygons))[int(condition.damage.lost_share * len(polygons) + 0.5) :]
    pieces = [Piece(*cut_out(rng, picture, polygons[i], condition.damage, paper), polygons[i]) for i in kept]
    return [piece for piece in pieces if piece.rgba[..., 3].any()]
