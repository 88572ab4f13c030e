"""What time does to a piece's surface: stains, mould and faded paint. Images are float32 RGB."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

GREEN_MOULD = np.array([55, 100, 40])
GREEN_TO_BROWN = np.array([60, -25, 0])
STAIN_TINT = np.array([1, 0.8, 0.6])
FLAKE_PX = 3
MOST_PAINT_GONE = 0.9


class _Spot(NamedTuple):
    cover: np.ndarray  # a square of odd side, from 0 to 1
    colour: np.ndarray


def _cloud(rng: np.random.Generator, size: int) -> np.ndarray:
    """Gradient-like noise in two octaves, of about unit spread."""
    coarse = cv2.resize(rng.standard_normal((4, 4), np.float32), (size, size), interpolation=cv2.INTER_CUBIC)
    fine = cv2.resize(rng.standard_normal((9, 9), np.float32), (size, size), interpolation=cv2.INTER_CUBIC)
    return 0.85 * coarse + 0.5 * fine


def faded(rng: np.random.Generator, image: np.ndarray, fading: float, ground: np.ndarray) -> np.ndarray:
    """The colour of the `ground` shows through the paint, in patches and where flakes have come off."""
    height, width = image.shape[:2]
    patches = cv2.resize(_cloud(rng, 32), (width, height))
    flake_cells = rng.standard_normal((height // FLAKE_PX + 1, width // FLAKE_PX + 1), np.float32)
    flaked = cv2.resize(flake_cells, (width, height)) + 0.5 * patches > 3.3 - 4 * fading
    gone = fading * (rng.uniform(0, 1) + 0.3 * patches) + np.where(flaked, 0.5, 0)
    return image + np.clip(gone, 0, MOST_PAINT_GONE, dtype=np.float32)[..., None] * (ground - image)


def _depth_in_disc(radius_px: float) -> np.ndarray:
    """How far each pixel lies inside a disc, on a square with room for a ragged rim."""
    reach = int(1.5 * radius_px) + 1
    y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    return radius_px - np.hypot(x, y)


def _draw_stain(rng: np.random.Generator) -> _Spot:
    depth = _depth_in_disc(abs(rng.normal(0, 5)) + 0.5)
    return _Spot(np.clip(depth + 0.5, 0, 1), rng.uniform(0, 70) * STAIN_TINT)


def _draw_mould(rng: np.random.Generator) -> _Spot:
    radius_px = rng.uniform(2, 8)
    depth = _depth_in_disc(radius_px)
    cover = np.clip(depth / 2 + radius_px / 5 * _cloud(rng, len(depth)), 0, 1)
    return _Spot(cover, GREEN_MOULD + rng.random() * GREEN_TO_BROWN + rng.normal(0, 10, 3))


def add_spots(rng: np.random.Generator, image: np.ndarray, mask: np.ndarray, spots: float) -> None:
    """Paints about `spots` dark round stains inside the mask, and as many ragged patches of mould."""
    inside = np.flatnonzero(mask)
    strength = rng.uniform(0.5, 1)
    for draw_spot in (_draw_stain, _draw_mould):
        for centre in rng.choice(inside, round(spots * rng.uniform(0.8, 1.2))):
            row, column = divmod(int(centre), mask.shape[1])
            spot = draw_spot(rng)
            reach = len(spot.cover) // 2
            top = max(row - reach, 0)
            left = max(column - reach, 0)
            patch = image[top : row + reach + 1, left : column + reach + 1]
            cover = spot.cover[top - row + reach :, left - column + reach :][: patch.shape[0], : patch.shape[1]]
            patch += (cover * strength * rng.uniform(0.7, 1))[..., None] * (spot.colour - patch)
