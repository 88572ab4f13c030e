"""The detail of a fresco piece: what the match properties need besides its outline."""

from __future__ import annotations

import numpy as np

from archive_restore.geometry.relief import ROWS_MM
from archive_restore.geometry.ribbon import Ribbon

FRONT_COLOURS = 12
SAMPLED_PIXELS = 4000


def front_colours(rgba: np.ndarray) -> np.ndarray:
    """The mean, then the median, then the variance, of red, green, blue and luminance, each from 0 to 1."""
    step = int((rgba.size / 4 / SAMPLED_PIXELS) ** 0.5) + 1
    pixels = rgba[::step, ::step].reshape(-1, 4)
    colours = pixels[pixels[:, 3] >= pixels[:, 3].max() // 2, :3] @ np.c_[np.eye(3), [0.3, 0.59, 0.11]] / 255
    return np.concatenate([statistic(colours, axis=0) for statistic in (np.mean, np.median, np.var)])


def pack_detail(ribbon: Ribbon, colours: np.ndarray) -> np.ndarray:
    relief = np.empty(0) if ribbon.relief is None else ribbon.relief.ravel()
    return np.concatenate([colours, relief]).astype("<f2").view(np.uint8)


def unpack_detail(detail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The front's colours, and the relief: (points, rows), with no points for a picture."""
    values = detail.view("<f2").astype(np.float32)
    return values[:FRONT_COLOURS], values[FRONT_COLOURS:].reshape(-1, len(ROWS_MM))
