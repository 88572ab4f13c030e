"""The detail of a fresco piece: what Funkhouser's features need besides its outline."""

from __future__ import annotations

import numpy as np

from archive_restore.geometry.relief import ROWS_MM
from archive_restore.geometry.ribbon import Ribbon

FRONT_COLOURS = 12  # three statistics of four channels
SAMPLED_PIXELS = 4000  # at most about this many, on a grid
_RGB_AND_LUMINANCE = np.column_stack([np.eye(3), [0.3, 0.59, 0.11]])


def front_colours(rgba: np.ndarray) -> np.ndarray:
    """The mean, then the median, then the variance, of red, green, blue and luminance, each from 0 to 1."""
    height, width = rgba.shape[:2]
    step = int((height * width / SAMPLED_PIXELS) ** 0.5) + 1
    pixels = rgba[::step, ::step].reshape(-1, 4)
    alpha = pixels[:, 3]
    on_front = alpha >= alpha.max() // 2
    colours = pixels[on_front, :3] @ _RGB_AND_LUMINANCE / 255
    return np.concatenate([colours.mean(axis=0), np.median(colours, axis=0), colours.var(axis=0)])


def pack_detail(ribbon: Ribbon, colours: np.ndarray) -> np.ndarray:
    """The front's colours and then the relief, as the bytes of half-precision numbers."""
    relief = np.empty(0) if ribbon.relief is None else ribbon.relief.ravel()
    return np.concatenate([colours, relief]).astype("<f2").view(np.uint8)


def unpack_detail(detail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The front's colours, and the relief: (points, rows), with no points for a picture."""
    values = detail.view("<f2").astype(np.float32)
    return values[:FRONT_COLOURS], values[FRONT_COLOURS:].reshape(-1, len(ROWS_MM))
