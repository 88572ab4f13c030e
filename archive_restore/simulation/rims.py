"""Discoloured bands along a piece's edge: bare fibre, dirt, soot, glue or shadow. Images are float32 RGB."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

WIDEST_RIM_PX = 10
SHARPEST_FADE_PX = 0.7  # a scanner shows no sharper step
COLOUR_SPREAD = 8  # between pieces, in 8-bit levels


@dataclass(frozen=True)
class Rim:
    colour: tuple[float, ...]
    width_px: float
    unevenness: float  # the spread of the width, as a share of it; from about 1, long stretches have no rim
    wavelength_px: float  # over which the width changes
    softness: float  # 0 ends in a line, and 1 fades over the whole width
    opacity: float
    grain: float  # the spread of the opacity from pixel to pixel


def wavy_field(rng: np.random.Generator, shape: tuple[int, ...], wavelength_px: float) -> np.ndarray:
    """(height, width) of about unit spread, which changes over about this distance."""
    height, width = shape[:2]
    cell_px = wavelength_px / 2
    cells = rng.standard_normal((int(height / cell_px) + 2, int(width / cell_px) + 2), np.float32)
    return cv2.resize(cells, (width, height), interpolation=cv2.INTER_CUBIC)


def paint(image: np.ndarray, cover: np.ndarray, colour: np.ndarray) -> None:
    """Lays a colour over the image. `cover` runs from 0 to 1."""
    image += cover[..., None] * (colour.astype(np.float32) - image)


def add_rim(rng: np.random.Generator, image: np.ndarray, mask: np.ndarray, rim: Rim) -> None:
    depth_px = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) - 0.5
    waves = wavy_field(rng, mask.shape, rim.wavelength_px)
    width_px = np.clip(rim.width_px * (1 + rim.unevenness * waves), 0, WIDEST_RIM_PX)
    fade_px = SHARPEST_FADE_PX + 2 * rim.softness * width_px
    cover = np.clip((width_px - depth_px) / fade_px + 0.5, 0, 1) * np.minimum(width_px, 1)
    opacity = rim.opacity * (1 + rim.grain * rng.standard_normal(mask.shape, np.float32))
    paint(image, cover * np.clip(opacity, 0, 1), np.array(rim.colour) + rng.normal(0, COLOUR_SPREAD))


def add_edge_shadow(rng: np.random.Generator, image: np.ndarray, mask: np.ndarray, depth: float) -> None:
    """Darkens the edges that face away from a lamp, by up to this share of their light."""
    height, width = mask.shape
    reach_px = rng.uniform(1, 5)
    offset = reach_px * np.exp(2j * np.pi * rng.random())
    towards_lamp = np.array([[1, 0, offset.real], [0, 1, offset.imag]])
    lit = cv2.warpAffine(mask.astype(np.float32), towards_lamp, (width, height))
    lit = cv2.GaussianBlur(lit, (0, 0), reach_px / 2)
    image *= (1 - depth * (1 - lit))[..., None]
