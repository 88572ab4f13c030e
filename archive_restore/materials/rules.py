"""The part of a material that the driver consults. It needs nothing heavier than NumPy."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np


class Shapes(NamedTuple):
    """What ingest has measured of each fragment, in its scan's pixels."""

    length_px: np.ndarray
    area_px: np.ndarray
    is_slab: np.ndarray


class Claim(IntEnum):
    """A fragment is of the material with the strongest claim on it."""

    NONE = 0
    FALLBACK = 1
    BY_SHAPE = 2
    STATED = 3  # by the user
    CERTAIN = 4  # no other material could match it


class Rules(Protocol):
    def claim(self, shapes: Shapes) -> np.ndarray:
        """A `Claim` on each fragment."""
