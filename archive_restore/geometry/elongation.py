"""Tells long, narrow shapes from compact ones."""

from __future__ import annotations

import numpy as np

LEAST_LENGTH_PX = 400
LEAST_ELONGATION = 14  # length over mean width


def are_long_and_narrow(lengths_px: np.ndarray, areas_px: np.ndarray) -> np.ndarray:
    return (lengths_px >= LEAST_LENGTH_PX) & (lengths_px**2 >= LEAST_ELONGATION * areas_px)
