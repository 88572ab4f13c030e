"""Verdicts on pairs of numbered fragments, as the assemblers take them."""

from __future__ import annotations

import numpy as np

CONSTRAINT = np.dtype(
    [
        ("a", "i8"),
        ("b", "i8"),
        ("right", "?"),  # whether the two must be joined, or must not
        ("rotation", "c16"),  # with the translation, takes b's frame into a's; NaN where the reviewer gave no pose
        ("translation", "c16"),
    ]
)


def pair_keys(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """One number for each pair, whichever way round: the lower in the high 32 bits, the higher in the low ones."""
    lower = np.minimum(a, b).astype(np.int64)
    return lower << 32 | np.maximum(a, b)


def among_constraints(constraints: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether each pair (a, b) has one of these constraints."""
    return np.isin(pair_keys(a, b), pair_keys(constraints["a"], constraints["b"]))
