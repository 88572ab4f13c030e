"""What a descriptor means, for code that has no need of the network that made it."""

from __future__ import annotations

import numpy as np


def partner_signs(width: int) -> np.ndarray:
    """A descriptor times these is the descriptor expected across the seam, so one index serves both sides."""
    return np.repeat(np.array([1, -1], np.float32), [width // 2, width - width // 2])
