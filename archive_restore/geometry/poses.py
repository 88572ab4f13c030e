"""A pose is a pair of complex numbers `(turn, shift)`: the map `z -> turn * z + shift`."""

from __future__ import annotations

import numpy as np
from numba.extending import register_jitable

Pose = tuple[complex, complex]
IDENTITY: Pose = (1 + 0j, 0j)


@register_jitable
def compose(outer: Pose, inner: Pose) -> Pose:
    return outer[0] * inner[0], outer[0] * inner[1] + outer[1]


@register_jitable
def invert(pose: Pose) -> Pose:
    return 1 / pose[0], -pose[1] / pose[0]


def to_matrix(pose: Pose) -> np.ndarray:
    rotation, translation = pose
    return np.array(
        [[rotation.real, -rotation.imag, translation.real], [rotation.imag, rotation.real, translation.imag]]
    )


def from_matrix(matrix: np.ndarray | list[list[float]]) -> Pose:
    return complex(matrix[0][0], matrix[1][0]), complex(matrix[0][2], matrix[1][2])


def flipped(pairs: np.ndarray) -> np.ndarray:
    """A table of posed pairs, the other way round. Its pose takes `b` into `a`, and its `place` lies on `b`."""
    other = pairs.copy()
    other["a"], other["b"], other["place"] = (
        pairs["b"],
        pairs["a"],
        pairs["rotation"] * pairs["place"] + pairs["translation"],
    )
    other["rotation"], other["translation"] = invert((pairs["rotation"], pairs["translation"]))
    return other
