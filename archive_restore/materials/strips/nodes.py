"""A described strip, for code that has no need of the network that made it.

Its nodes run down the right edge and up the left one, and are searched like any outline's. Its detail is what
ordering needs besides.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archive_restore.geometry.ribbon import POINTS_PER_NODE, Ribbon
from archive_restore.materials.strips.straightening import ROWS_PER_NODE, Edges
from archive_restore.models.descriptors import pack_nodes, quantised

LOCAL_WIDTH = 32
LOCAL_QUANTUM = 1 / 64  # a local descriptor is stored in signed bytes, in these units
QUARTER_TURNS = 4
INK_DEPTHS = 12  # the detail keeps the grey of this many pixels in from the edge
LUMA = np.array([0.3, 0.59, 0.11], np.float32)
HEIGHT_WAVES_PX = (2600, 1100, 500)  # the wavelengths that encode a node's height on its strip
HEIGHT_SHARE = 0.3  # of a descriptor: a partner lies at about the same height of its strip
SAMPLES = 12
SAMPLE_ROWS = 32

_RIBBON_ROWS = slice(1, None, ROWS_PER_NODE // POINTS_PER_NODE)  # the rows that stand for the outline's points
_RIBBON_DEPTHS = slice(2, None, 4)

DETAIL = np.dtype(  # one for each node
    [
        ("local", "i1", LOCAL_WIDTH),
        ("grey", "u1", (ROWS_PER_NODE, INK_DEPTHS)),
        ("reach_px", "<f2", ROWS_PER_NODE),
        ("upright", "<f2", QUARTER_TURNS),
    ]
)


class EncodedStrip(NamedTuple):
    """What the encoder made of a strip. Each array is (2, nodes, ...): the right edge, then the left one."""

    local: np.ndarray  # the product of two is a log-likelihood ratio, so blank paper can have a short one
    wide: np.ndarray  # unit vectors of about ten lines of text, for the index
    upright: np.ndarray  # logits for the quarter turns, clockwise, that would stand the page upright


class Samples(NamedTuple):
    """What the pair classifier reads: the most inked places of a seam, with its two edges laid side by side."""

    grey: np.ndarray  # (pairs, SAMPLES, SAMPLE_ROWS, 2 * INK_DEPTHS) uint8
    alike: np.ndarray  # (pairs, SAMPLES): the encoder's score of each


def pack_strip(edges: Edges, encoded: EncodedStrip) -> tuple[np.ndarray, np.ndarray]:
    """The strip's nodes and its detail."""
    return pack_nodes(_as_ribbon(edges), _with_heights(encoded.wide)), _pack_detail(edges, encoded)


def _as_ribbon(edges: Edges) -> Ribbon:
    colours = edges.colours[:, _RIBBON_ROWS, _RIBBON_DEPTHS]
    return Ribbon(edges.points[:, _RIBBON_ROWS].ravel(), colours.reshape(-1, *colours.shape[2:]))


def _with_heights(wide: np.ndarray) -> np.ndarray:
    """(2 * nodes, width): unit descriptors that also say how far each node lies from the middle of its strip."""
    count = wide.shape[1]
    nodes_from_middle = np.arange(count) - (count - 1) / 2
    phases = 2 * np.pi * ROWS_PER_NODE * nodes_from_middle[:, None] / HEIGHT_WAVES_PX
    amplitude = (HEIGHT_SHARE / len(HEIGHT_WAVES_PX)) ** 0.5
    cosines = np.tile(np.cos(phases), (2, 1)) * amplitude
    sines = np.tile(np.sin(phases), (2, 1)) * amplitude
    # A partner counts its height from the other end: cosines go in the half that keeps its sign, sines in the other.
    return np.hstack([cosines, wide.reshape(2 * count, -1) * (1 - HEIGHT_SHARE) ** 0.5, sines])


def _pack_detail(edges: Edges, encoded: EncodedStrip) -> np.ndarray:
    detail = np.empty(encoded.local.shape[:2], DETAIL)
    grey = edges.colours[:, :, :INK_DEPTHS] @ LUMA
    detail["local"] = quantised(encoded.local, LOCAL_QUANTUM)
    detail["grey"] = grey.reshape(detail["grey"].shape)
    detail["reach_px"] = edges.reach_px.reshape(detail["reach_px"].shape)
    detail["upright"] = encoded.upright
    return detail.ravel().view(np.uint8)


def unpack_strip_detail(detail: np.ndarray) -> np.ndarray:
    """(2, nodes) of `DETAIL`: the right edge, then the left one."""
    return detail.view(DETAIL).reshape(2, -1)
