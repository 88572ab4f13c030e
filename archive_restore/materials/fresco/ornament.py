"""Sparse ornament in thin paint, as on the pale walls of a house: arcs, braids, rows of dabs, rosettes and ticks."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.geometry.curves import as_xy
from archive_restore.materials.fresco.walls import SUBPIXEL_BITS, draw_pigment
from archive_restore.simulation.damage import to_bytes
from archive_restore.simulation.rims import wavy_field

PIECE_SIDE_PX = 90  # of a typical piece, for which motifs are counted
MOTIFS_PER_PIECE = (0.3, 2.5)
PAINTS = 3  # on one wall
PATH_POINTS = 120
PATCHY_PAINT_PX = (6, 60)  # the wavelength at which the paint is thicker and thinner


class _Motif(NamedTuple):
    """Brush strokes about the origin."""

    paths: list[np.ndarray]
    width_px: float


def _arc(rng: np.random.Generator) -> _Motif:
    radius_px = rng.uniform(40, 300)
    angles = np.linspace(-1, 1, PATH_POINTS) * rng.uniform(0.3, 1.2)
    return _Motif([radius_px * (np.exp(1j * angles) - 1)], rng.uniform(1.5, 7))


def _braid(rng: np.random.Generator) -> _Motif:
    along_px = np.linspace(-1, 1, PATH_POINTS) * rng.uniform(80, 250)
    aside_px = rng.uniform(2, 9) * np.sin(along_px / rng.uniform(5, 16))
    strands = [along_px + 1j * aside_px, along_px - 1j * aside_px]
    return _Motif(strands[: rng.integers(1, 3)], rng.uniform(1.5, 5))


def _dabs(rng: np.random.Generator, centres: np.ndarray, width_px: float) -> _Motif:
    ends = centres[:, None] + 0.15 * width_px * (rng.normal(size=(len(centres), 2, 2)) @ [1, 1j])
    return _Motif(list(ends), width_px)


def _row_of_dabs(rng: np.random.Generator) -> _Motif:
    count = rng.integers(5, 20)
    return _dabs(rng, (np.arange(count) - count / 2) * rng.uniform(12, 45), rng.uniform(3, 9))


def _rosette(rng: np.random.Generator) -> _Motif:
    petals = rng.integers(4, 11)
    radius_px = rng.uniform(7, 28)
    return _dabs(rng, radius_px * np.exp(2j * np.pi * np.arange(petals) / petals), radius_px * rng.uniform(0.5, 1.3))


def _ticks(rng: np.random.Generator) -> _Motif:
    """Short lines side by side: hatching, scratches or writing."""
    line = np.array([-0.5, 0.5]) * rng.uniform(10, 45)
    spacing_px = rng.uniform(4, 12)
    return _Motif([line + 1j * spacing_px * number for number in range(rng.integers(1, 5))], rng.uniform(1, 2.5))


CHANCE_OF_MOTIF: dict[Callable[[np.random.Generator], _Motif], float] = {
    _arc: 0.25,
    _braid: 0.1,
    _row_of_dabs: 0.1,
    _rosette: 0.2,
    _ticks: 0.35,
}


def _add_motif(rng: np.random.Generator, cover: np.ndarray) -> None:
    height, width = cover.shape
    chosen = rng.choice(len(CHANCE_OF_MOTIF), p=list(CHANCE_OF_MOTIF.values()))
    motif = list(CHANCE_OF_MOTIF)[chosen](rng)
    place = complex(width * rng.random(), height * rng.random())
    rotation = np.exp(2j * np.pi * rng.random())
    paths = [np.rint(2**SUBPIXEL_BITS * as_xy(place + rotation * path)).astype(np.int32) for path in motif.paths]
    cv2.polylines(cover, paths, False, [255], round(motif.width_px), cv2.LINE_AA, SUBPIXEL_BITS)


def ornamented(rng: np.random.Generator, wall: np.ndarray) -> np.ndarray:
    height, width = wall.shape[:2]
    motifs = rng.uniform(*MOTIFS_PER_PIECE) * height * width / PIECE_SIDE_PX**2
    image = wall.astype(np.float32)
    for _ in range(PAINTS):
        cover = np.zeros((height, width), np.uint8)
        for _ in range(rng.poisson(motifs / PAINTS)):
            _add_motif(rng, cover)
        painted = np.nonzero(cover)
        patches = wavy_field(rng, cover.shape, rng.uniform(*PATCHY_PAINT_PX))[painted]
        opacity = np.clip(rng.uniform(0.35, 1) + rng.uniform(0, 0.25) * patches, 0, 1) * cover[painted] / 255
        image[painted] += opacity[:, None] * (draw_pigment(rng, white_share=0) - image[painted])
    return to_bytes(image)
