"""The pair network's input: the stretch of both outlines around a seam, laid side by side in the fitted pose."""

from __future__ import annotations

import numpy as np

from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.groups import Seams
from archive_restore.matching.outlines import Outlines
from archive_restore.models.descriptors import QUANTUM
from archive_restore.models.windows import WINDOW_NODES, Windows


def _centre(outlines: Outlines, seed: np.void, facing: np.ndarray) -> np.ndarray:
    """The facing nodes in the middle of the seed pair's own part of a seam."""
    ends = np.array([seed["a"], seed["b"]])
    own = facing[((outlines.starts[ends] <= facing) & (facing < outlines.starts[ends + 1])).all(1)]
    if not len(own):
        return outlines.starts[ends]
    places = outlines.points[POINTS_PER_NODE * own[:, 1]]
    return own[np.argmin(np.abs(places - places.mean()))]


def cut_windows(outlines: Outlines, seams: Seams, rows: np.ndarray) -> Windows:
    seeds, last = seams.seeds[rows], np.cumsum(seams.lengths)
    facing = [seams.nodes[last[row] - seams.lengths[row] : last[row]] for row in rows]
    centres = np.array([_centre(outlines, seed, nodes) for seed, nodes in zip(seeds, facing, strict=True)])
    ends = np.stack([seeds["a"], seeds["b"]], axis=1)
    first, count = outlines.starts[ends][..., None], np.diff(outlines.starts)[ends][..., None]
    steps = np.outer([1, -1], np.arange(WINDOW_NODES) - WINDOW_NODES // 2)
    nodes = first + (centres[..., None] - first + steps) % count
    places = outlines.points[POINTS_PER_NODE * nodes]
    normals = outlines.normals[POINTS_PER_NODE * nodes]
    places[:, 1] = seeds["rotation"][:, None] * places[:, 1] + seeds["translation"][:, None]
    normals[:, 1] *= seeds["rotation"][:, None]
    descriptors = outlines.descriptors[nodes]
    descriptors[:, 1] *= outlines.signs
    return Windows(
        np.rint(descriptors / QUANTUM).astype(np.int8),
        (places - places[:, :1, WINDOW_NODES // 2, None]).astype(np.complex64),
        normals.astype(np.complex64),
        outlines.colours[POINTS_PER_NODE * nodes],
    )
