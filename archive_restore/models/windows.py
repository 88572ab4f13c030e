"""The arrays that the pair network reads."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

WINDOW_NODES = 32  # read on each side of a seam
LOOK_NODES = 48  # the most of a seam that gets a close look
FINE_PER_NODE = 8  # see `geometry/close_up.py`


class Windows(NamedTuple):
    """Each array is (pairs, 2, WINDOW_NODES, ...). Both sides run the same way along the seam, in one frame."""

    codes: np.ndarray  # descriptors; the second side's are flipped to be comparable with the first's
    places: np.ndarray  # complex, in working pixels
    normals: np.ndarray  # complex, inward
    colours: np.ndarray  # six for each node: see `outline_of`


class CloseLook(NamedTuple):
    """Each array is (pairs, LOOK_NODES, ...), along the seam. An axis of 2 next is for its two sides."""

    filled: np.ndarray  # whether the seam is this long
    similarities: np.ndarray  # of the two descriptors
    gaps_px: np.ndarray  # (FINE_PER_NODE,): between the true edges
    juts: np.ndarray  # (2, FINE_PER_NODE): the teeth of each edge
    greys: np.ndarray  # (2, FINE_PER_NODE, depths): the pixels at the very edge
    bands: np.ndarray  # (2, points, depths * 3): the colours further in


class PairInput(NamedTuple):
    """The fields of `Windows`, and then those of `CloseLook`."""

    codes: np.ndarray
    places: np.ndarray
    normals: np.ndarray
    colours: np.ndarray
    filled: np.ndarray
    similarities: np.ndarray
    gaps_px: np.ndarray
    juts: np.ndarray
    greys: np.ndarray
    bands: np.ndarray

    @property
    def windows(self) -> Windows:
        return Windows._make(self[: len(Windows._fields)])

    @property
    def close_look(self) -> CloseLook:
        return CloseLook._make(self[len(Windows._fields) :])
