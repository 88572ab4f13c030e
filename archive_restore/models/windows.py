"""The arrays that the pair network reads."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

WINDOW_NODES = 32  # read on each side of a seam


class Windows(NamedTuple):
    """Each array is (pairs, 2, WINDOW_NODES, ...). Both sides run the same way along the seam, in one frame."""

    codes: np.ndarray  # descriptors; the second side's are flipped to be comparable with the first's
    places: np.ndarray  # complex, in working pixels
    normals: np.ndarray  # complex, inward
    colours: np.ndarray  # six for each node: see `outline_of`
