"""The pair network's input: the stretch of both outlines around a seam, laid side by side in the fitted pose."""

from __future__ import annotations

import numpy as np

from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.outlines import Outlines
from archive_restore.matching.seams import Seams, fragment_pairs
from archive_restore.models.descriptors import QUANTUM
from archive_restore.models.windows import WINDOW_NODES, Windows

SIDE_A, SIDE_B = range(2)
MIDDLE = WINDOW_NODES // 2


def _middle_nodes(outlines: Outlines, pair: np.ndarray, facing: np.ndarray) -> np.ndarray:
    """Of a seam's `facing` nodes, the two in the middle of the part that is between this pair of fragments."""
    on_pair = (outlines.starts[pair] <= facing) & (facing < outlines.starts[pair + 1])
    own = facing[on_pair.all(1)]
    if not len(own):
        return outlines.starts[pair]
    places = outlines.points[POINTS_PER_NODE * own[:, SIDE_B]]
    return own[np.argmin(np.abs(places - places.mean()))]


def _window_nodes(outlines: Outlines, seams: Seams, rows: np.ndarray) -> np.ndarray:
    """(rows, 2, WINDOW_NODES): the nodes of a going forwards, and those of b going backwards."""
    pairs = fragment_pairs(seams.hypotheses[rows])
    ends = np.cumsum(seams.lengths)
    facing = [seams.nodes[ends[row] - seams.lengths[row] : ends[row]] for row in rows]
    middles = np.array([_middle_nodes(outlines, pair, nodes) for pair, nodes in zip(pairs, facing, strict=True)])
    first = outlines.starts[pairs][..., None]
    counts = np.diff(outlines.starts)[pairs][..., None]
    steps = np.outer([1, -1], np.arange(WINDOW_NODES) - MIDDLE)
    return first + (middles[..., None] - first + steps) % counts


def cut_windows(outlines: Outlines, seams: Seams, rows: np.ndarray) -> Windows:
    """The windows of these seams, each in the frame of its `a`, about the middle of a's stretch."""
    nodes = _window_nodes(outlines, seams, rows)
    points = POINTS_PER_NODE * nodes
    rotations = seams.hypotheses["rotation"][rows, None]
    translations = seams.hypotheses["translation"][rows, None]

    places = outlines.points[points]
    places[:, SIDE_B] = rotations * places[:, SIDE_B] + translations
    origins = places[:, SIDE_A, MIDDLE, None, None]
    normals = outlines.normals[points]
    normals[:, SIDE_B] *= rotations
    descriptors = outlines.descriptors[nodes]
    descriptors[:, SIDE_B] *= outlines.signs
    return Windows(
        codes=np.rint(descriptors / QUANTUM).astype(np.int8),
        places=(places - origins).astype(np.complex64),
        normals=normals.astype(np.complex64),
        colours=outlines.colours[points],
    )
