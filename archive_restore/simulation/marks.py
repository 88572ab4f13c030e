"""What befalls a sheet or a piece anywhere: creases, tape, tide lines, shadows and holes. Images are float32 RGB."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.simulation.rims import paint, wavy_field

PIECE_AREA_PX = 128**2  # of the scan of a typical piece, for which marks are counted
TAPE_YELLOWING = np.array([0, 45, 130])  # the most that old tape takes from white
TIDE_BROWN = np.array([125, 90, 50])
WORM_TRACK_SHARE = 0.4  # of the holes; the others are round

Mark = Callable[[np.random.Generator, np.ndarray], None]


class Marking(NamedTuple):
    add: Mark
    per_piece: float  # on average


def _random_frame(rng: np.random.Generator, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each pixel lies along a random line through the image, and how far to its side."""
    height, width = image.shape[:2]
    y = np.arange(height, dtype=np.float32)[:, None] - rng.uniform(0, height)
    x = np.arange(width, dtype=np.float32) - rng.uniform(0, width)
    heading = complex(np.exp(2j * np.pi * rng.random()))
    return x * heading.real + y * heading.imag, y * heading.real - x * heading.imag


def add_crease(rng: np.random.Generator, image: np.ndarray) -> None:
    """A pale or dark line, with more light on one side of it than on the other."""
    _, aside_px = _random_frame(rng, image)
    aside_px += rng.uniform(0, 1.5) * wavy_field(rng, image.shape, 60)
    slope = np.tanh(aside_px) * np.exp(-np.abs(aside_px) / rng.uniform(4, 40))
    image *= (1 + rng.uniform(0, 0.15) * slope)[..., None]
    line = np.clip(rng.uniform(0.8, 2) - np.abs(aside_px), 0, 1)
    paint(image, rng.uniform(0.2, 0.9) * line, np.full(3, rng.choice([50, 240])))


def add_tape(rng: np.random.Generator, image: np.ndarray) -> None:
    along_px, aside_px = _random_frame(rng, image)
    inside_px = np.minimum(rng.uniform(15, 70) - np.abs(along_px), rng.uniform(5, 16) - np.abs(aside_px))
    colour = rng.uniform(190, 250) - rng.random() * TAPE_YELLOWING
    paint(image, rng.uniform(0.2, 0.85) * np.clip(inside_px, 0, 1), colour)


def add_tide_line(rng: np.random.Generator, image: np.ndarray) -> None:
    """A wash of brown that is darkest where the water stopped."""
    along_px, aside_px = _random_frame(rng, image)
    inside_px = rng.uniform(15, 80) - np.hypot(along_px, aside_px)
    inside_px += rng.uniform(2, 9) * wavy_field(rng, image.shape, rng.uniform(25, 90))
    line = rng.uniform(0.15, 0.55) * np.exp(-np.abs(inside_px) / rng.uniform(1, 5))
    cover = np.clip(inside_px + 1, 0, 1) * (rng.uniform(0, 0.25) + line)
    paint(image, cover, TIDE_BROWN + rng.normal(0, 20, 3))


def add_cast_shadow(rng: np.random.Generator, image: np.ndarray) -> None:
    _, aside_px = _random_frame(rng, image)
    shade = np.clip(aside_px / rng.uniform(3, 50), 0, 1)
    image *= (1 - rng.uniform(0.05, 0.35) * shade)[..., None]


def add_marks(rng: np.random.Generator, image: np.ndarray, markings: tuple[Marking, ...]) -> None:
    """On one piece, so that they stop at its edge."""
    for marking in markings:
        for _ in range(rng.poisson(marking.per_piece)):
            marking.add(rng, image)


def marked_sheet(rng: np.random.Generator, picture: np.ndarray, markings: tuple[Marking, ...]) -> np.ndarray:
    """A float32 copy of a whole picture, with marks that will run on across its tears."""
    image = picture.astype(np.float32)
    pieces_across = (image.shape[0] * image.shape[1] / PIECE_AREA_PX) ** 0.5
    add_marks(rng, image, tuple(Marking(add, per_piece * pieces_across) for add, per_piece in markings))
    return image


def holed(rng: np.random.Generator, mask: np.ndarray, holes: float) -> np.ndarray:
    """The mask less about so many round holes and worm tracks. Those that meet the edge leave notches in it."""
    left = mask.astype(np.uint8)
    height, width = mask.shape
    for _ in range(rng.poisson(holes)):
        steps = rng.integers(3, 9) if rng.random() < WORM_TRACK_SHARE else 1
        headings = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.6, steps))
        track = complex(width * rng.random(), height * rng.random()) + 2 * np.cumsum(np.exp(1j * headings))
        radius_px = int(rng.integers(1, 3 if steps > 1 else 7))
        for point in track:
            cv2.circle(left, (int(point.real), int(point.imag)), radius_px, [0], cv2.FILLED)
    return left > 0
