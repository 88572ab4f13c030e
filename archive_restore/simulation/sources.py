"""An original of a simulated set in its pieces, with the pairs of them that touch."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from archive_restore.geometry.curves import as_xy
from archive_restore.simulation.pieces import Piece

SHORTEST_SEAM_PX = 16  # pieces that share less are not counted as a pair
FACING_PX = 0.7  # the two sides of a break lie on one curve, so each point has one of the other's this near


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
    near = cKDTree(points).query_pairs(FACING_PX, output_type="ndarray")
    point_and_piece = np.unique(np.c_[near[:, 0], piece_of[near[:, 1]]], axis=0)
    seam_px = Counter(zip(piece_of[point_and_piece[:, 0]].tolist(), point_and_piece[:, 1].tolist(), strict=True))
    return sorted((a, b) for (a, b), length_px in seam_px.items() if a != b and length_px >= SHORTEST_SEAM_PX)
