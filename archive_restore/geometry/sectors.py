"""Each outline is cut into 64 equal sectors, so that one 64-bit mask says which parts of it are still free."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

SECTORS = 64
ALL_FREE = np.uint64(2**SECTORS - 1)


class NodeNumbers(NamedTuple):
    """Each has a row for each node."""

    outlines: np.ndarray
    places: np.ndarray  # along its outline
    sectors: np.ndarray


def number_nodes(counts: np.ndarray) -> NodeNumbers:
    """For outlines of so many nodes, laid end to end."""
    outlines = np.repeat(np.arange(len(counts)), counts)
    starts = np.cumsum(counts) - counts
    places = np.arange(len(outlines)) - starts[outlines]
    sectors = places * SECTORS // counts[outlines]
    return NodeNumbers(outlines, places, sectors.astype(np.uint8))


def free_masks(free: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each outline, a bit for each sector that has a free node."""
    nodes = number_nodes(counts)
    flags = np.zeros((len(counts), SECTORS), bool)
    flags[nodes.outlines[free], nodes.sectors[free]] = True
    return np.packbits(flags, axis=1, bitorder="little").view("<u8")[:, 0]


def is_free(masks: np.ndarray, sectors: np.ndarray) -> np.ndarray:
    bits = (masks >> sectors.astype(np.uint64)) & np.uint64(1)
    return bits > 0
