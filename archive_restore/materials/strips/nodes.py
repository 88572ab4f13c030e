"""A described strip, for code that has no need of the network that made it.

Its nodes run down the right edge and up the left one, and are searched like any outline's. Its detail is what
ordering needs besides.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archive_restore.geometry.ribbon import POINTS_PER_NODE, Ribbon
from archive_restore.materials.strips.straightening import ROWS_PER_NODE, Edges
from archive_restore.models.descriptors import pack_nodes

LOCAL_WIDTH, LOCAL_QUANTUM = 32, 1 / 64
INK_DEPTHS = 12
HEIGHT_WAVES_PX = (2600, 1100, 500)
HEIGHT_SHARE = 0.3  # of a descriptor: a partner lies at about the same height of its strip
SAMPLES, SAMPLE_ROWS = 12, 32

DETAIL = np.dtype(
    [
        ("local", "i1", LOCAL_WIDTH),
        ("grey", "u1", (ROWS_PER_NODE, INK_DEPTHS)),
        ("reach_px", "<f2", ROWS_PER_NODE),
        ("upright", "<f2", 4),
    ]
)


class Samples(NamedTuple):
    """What the pair classifier reads: the most inked places of a seam, with its two edges laid side by side."""

    grey: np.ndarray  # (pairs, SAMPLES, SAMPLE_ROWS, 2 * INK_DEPTHS) uint8
    alike: np.ndarray  # (pairs, SAMPLES): the encoder's opinion of each


def pack_strip(edges: Edges, local: np.ndarray, wide: np.ndarray, upright: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and detail, from the encoder's output for both edges."""
    count, step = local.shape[1], ROWS_PER_NODE // POINTS_PER_NODE
    phases = 2 * np.pi * ROWS_PER_NODE * (np.arange(count) - (count - 1) / 2)[:, None] / HEIGHT_WAVES_PX
    # A partner counts its height from the other end: cosines go in the half that keeps its sign, sines in the other.
    cosines, sines = (
        np.tile(wave(phases), (2, 1)) * (HEIGHT_SHARE / phases.shape[1]) ** 0.5 for wave in (np.cos, np.sin)
    )
    descriptors = np.hstack([cosines, wide.reshape(2 * count, -1) * (1 - HEIGHT_SHARE) ** 0.5, sines])
    colours = edges.colours[:, 1::step, 2::4]
    nodes = pack_nodes(Ribbon(edges.points[:, 1::step].ravel(), colours.reshape(-1, *colours.shape[2:])), descriptors)
    detail = np.empty((2, count), DETAIL)
    detail["local"], detail["upright"] = np.clip(np.rint(local / LOCAL_QUANTUM), -127, 127), upright
    grey = edges.colours[:, :, :INK_DEPTHS] @ np.array([0.3, 0.59, 0.11], np.float32)
    detail["grey"], detail["reach_px"] = grey.reshape(detail["grey"].shape), edges.reach_px.reshape(2, count, -1)
    return nodes, detail.ravel().view(np.uint8)
