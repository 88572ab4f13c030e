"""A fragment's style: a soft histogram of the colours along its outline, as one short code."""

from __future__ import annotations

import numpy as np

from archive_restore.models.descriptors import QUANTUM, outline_of

STYLE_WIDTH = 64
DARK_OFFSET = np.float32(20)  # added to each channel, so that black has a logarithm

# Random waves over log brightness and two log colour ratios: their mean over a fragment is a soft colour histogram.
_AXES_FROM_LOG_RGB = np.array([[1 / 3, 1, 0], [1 / 3, -1, 1], [1 / 3, 0, -1]])
_FREQUENCIES = np.array([[3], [20], [20]])  # along each of those axes
_WAVES_OVER_AXES = np.random.RandomState(0).normal(size=(3, STYLE_WIDTH // 2)) * _FREQUENCIES
_WAVES = (_AXES_FROM_LOG_RGB @ _WAVES_OVER_AXES).astype(np.float32)


def as_codes(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors, quantized as descriptors are."""
    lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return np.clip(np.rint(vectors / lengths / QUANTUM), -127, 127).astype(np.int8)


def style_of(nodes: np.ndarray) -> np.ndarray:
    """(STYLE_WIDTH,) int8, from one fragment's nodes."""
    _, colours = outline_of(nodes)
    inner_rgb = colours[::2, 3:]
    phases = np.log(inner_rgb + DARK_OFFSET) @ _WAVES
    return as_codes(np.concatenate([np.cos(phases).sum(0), np.sin(phases).sum(0)]))
