"""Verdicts on pairs of numbered fragments."""

from __future__ import annotations

import numpy as np

# The pose takes b's frame into a's; it is NaN where the reviewer gave none.
CONSTRAINT = np.dtype([("a", "i8"), ("b", "i8"), ("right", "?"), ("rotation", "c16"), ("translation", "c16")])


def pair_keys(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """One number for each pair, whichever way round."""
    return np.minimum(a, b).astype(np.int64) << 32 | np.maximum(a, b)


def among_constraints(constraints: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.isin(pair_keys(a, b), pair_keys(constraints["a"], constraints["b"]))
