"""Each outline is cut into 64 equal sectors, so that one 64-bit mask says which parts of it are still free."""

from __future__ import annotations

import numpy as np

SECTORS = 64
ALL_FREE = np.uint64(2**SECTORS - 1)


def number_nodes(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For outlines laid end to end: each node's outline, its place along it, and its sector."""
    assembly_of = np.repeat(np.arange(len(counts)), counts)
    places = np.arange(len(assembly_of)) - (np.cumsum(counts) - counts)[assembly_of]
    return assembly_of, places, (places * SECTORS // counts[assembly_of]).astype(np.uint8)


def free_masks(free: np.ndarray, counts: np.ndarray) -> np.ndarray:
    assembly_of, _, sectors = number_nodes(counts)
    flags = np.zeros((len(counts), SECTORS), bool)
    flags[assembly_of[free], sectors[free]] = True
    return np.packbits(flags, axis=1, bitorder="little").view("<u8")[:, 0]


def is_free(masks: np.ndarray, sectors: np.ndarray) -> np.ndarray:
    return (masks >> sectors.astype(np.uint64)) & np.uint64(1) > 0
