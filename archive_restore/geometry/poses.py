"""A pose is a pair of complex numbers `(rotation, translation)`: the map `z -> rotation * z + translation`."""

from __future__ import annotations

import numpy as np
from numba.extending import register_jitable

Pose = tuple[complex, complex]
IDENTITY: Pose = (1 + 0j, 0j)


@register_jitable
def compose(outer: Pose, inner: Pose) -> Pose:
    """`inner`, and then `outer`."""
    outer_rotation, outer_translation = outer
    inner_rotation, inner_translation = inner
    return outer_rotation * inner_rotation, outer_rotation * inner_translation + outer_translation


@register_jitable
def invert(pose: Pose) -> Pose:
    rotation, translation = pose
    return 1 / rotation, -translation / rotation


def to_matrix(pose: Pose) -> np.ndarray:
    """(2, 3), as OpenCV's warps take it."""
    rotation, translation = pose
    return np.array(
        [[rotation.real, -rotation.imag, translation.real], [rotation.imag, rotation.real, translation.imag]]
    )


def from_matrix(matrix: np.ndarray | list[list[float]]) -> Pose:
    return complex(matrix[0][0], matrix[1][0]), complex(matrix[0][2], matrix[1][2])


def flipped(pairs: np.ndarray) -> np.ndarray:
    """A table of posed pairs, the other way round. Its pose takes `b` into `a`, and its `place` lies on `b`."""
    other = pairs.copy()
    other["a"] = pairs["b"]
    other["b"] = pairs["a"]
    other["place"] = pairs["rotation"] * pairs["place"] + pairs["translation"]
    other["rotation"], other["translation"] = invert((pairs["rotation"], pairs["translation"]))
    return other
