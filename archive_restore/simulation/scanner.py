"""How things on a backing look to a scanner or camera: shading, shadows, dust, blur, noise and JPEG."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from archive_restore.simulation.damage import to_bytes


@dataclass(frozen=True)
class Scanner:
    shadow: float  # how much light the deepest shadow takes away
    shadow_px: float  # its blur; it is cast up to one and a half times as far
    shading: float = 0.03  # the spread of the light across the plate
    dust: int = 40  # specks
    dust_px: int = 2  # their largest radius
    blur_px: float = 0.5
    noise: float = 2.0  # in 8-bit levels


def smooth_field(rng: np.random.Generator, cells: tuple[int, ...], height: int, width: int) -> np.ndarray:
    """(height, width, channels) of about unit spread, from random values on a grid of `cells`."""
    field = cv2.resize(rng.standard_normal(cells, np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    return field.reshape(height, width, -1)


def _shadowed(rng: np.random.Generator, ground: np.ndarray, cover: np.ndarray, scanner: Scanner) -> np.ndarray:
    height, width = cover.shape
    cast = np.c_[np.eye(2), rng.uniform(-1.5, 1.5, 2) * scanner.shadow_px]
    shadow = cv2.warpAffine(cover, cast, (width, height), borderMode=cv2.BORDER_REPLICATE)
    shadow = cv2.GaussianBlur(shadow, (0, 0), scanner.shadow_px)
    tint = rng.uniform(0.93, 1.07, 3)
    return (ground * (1 - shadow[..., None] * scanner.shadow * tint)).astype(np.float32)


def _add_dust(rng: np.random.Generator, plate: np.ndarray, scanner: Scanner) -> None:
    height, width = plate.shape[:2]
    for _ in range(scanner.dust):
        centre = (int(rng.integers(width)), int(rng.integers(height)))
        radius_px = int(rng.integers(scanner.dust_px + 1))
        grey = rng.uniform(20, 250)
        cv2.circle(plate, centre, radius_px, [grey] * 3, cv2.FILLED)


def photograph(
    rng: np.random.Generator, layer: np.ndarray, ground: np.ndarray, scanner: Scanner
) -> tuple[np.ndarray, np.ndarray]:
    """The RGB scan of a premultiplied RGBA `layer` lying on `ground`, and the light that fell on it."""
    height, width = layer.shape[:2]
    cover = layer[..., 3].astype(np.float32) / 255
    plate = _shadowed(rng, ground, cover, scanner)
    _add_dust(rng, plate, scanner)
    plate = plate * (1 - cover[..., None]) + layer[..., :3]
    light = 1 + scanner.shading * smooth_field(rng, (2, 3), height, width)
    plate = cv2.GaussianBlur(plate * light, (0, 0), scanner.blur_px)
    noise_channels = rng.choice([1, 3])
    plate += scanner.noise * rng.standard_normal((height, width, noise_channels), np.float32)
    return to_bytes(plate), light
