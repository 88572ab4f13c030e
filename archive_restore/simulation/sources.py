"""An original of a simulated set in its pieces, with the pairs of them that touch."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from archive_restore.geometry.curves import as_xy
from archive_restore.simulation.pieces import Piece

SHORTEST_SEAM_PX = 16  # pieces that share less are not counted as a pair
SAME_POINT_PX = 1e-6  # both sides of a tear hold the very same points


class Source(NamedTuple):
    name: str
    pieces: list[Piece]
    pairs: list[tuple[int, int]]  # as places in `pieces`


def touching_pairs(pieces: list[Piece]) -> list[tuple[int, int]]:
    """The pairs whose undamaged edges share a seam. Their points are about a pixel apart."""
    if not pieces:
        return []
    piece_of = np.repeat(np.arange(len(pieces)), [len(piece.polygon) for piece in pieces])
    points = as_xy(np.concatenate([piece.polygon for piece in pieces]))
    shared_points = cKDTree(points).query_pairs(SAME_POINT_PX, output_type="ndarray")
    seam_px = Counter(map(tuple, piece_of[shared_points].tolist()))
    return sorted((a, b) for (a, b), length_px in seam_px.items() if a != b and length_px >= SHORTEST_SEAM_PX)
