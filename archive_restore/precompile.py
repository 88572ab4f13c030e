"""`python -m archive_restore.precompile` fills the caches of Python and Numba, so that no run waits for them."""

from __future__ import annotations

import compileall
from pathlib import Path

import numpy as np

from archive_restore.materials.protocol import Material
from archive_restore.materials.registry import ALL_MATERIALS, DEFAULT_MATERIAL
from archive_restore.materials.scorers import load_cascade
from archive_restore.materials.weights_folders import Models
from archive_restore.models.weights import ENCODER, Weights
from archive_restore.segmentation.plates import find_pieces
from archive_restore.stages.batch_writer import networks_of

PICTURE_PX = 200
PLATE_MARGIN_PX = 60


def _clear_cache() -> None:
    """Numba misses a change in a function that a compiled one calls."""
    for stale in Path(__file__).parent.rglob("*.nb[ic]"):
        stale.unlink()


def _restore_a_heap(rng: np.random.Generator, picture: np.ndarray, material: Material, weights: Weights) -> None:
    encoder = weights.load(material.describer.new_encoder(weights.networks), ENCODER)
    heap = material.trainer.draw_heap(rng, [picture], encoder)
    heap.restore(load_cascade(weights, with_network=False))


def _segment_a_plate(picture: np.ndarray, weights: Weights) -> None:
    triangle = picture * np.tri(len(picture), dtype=np.uint8)[..., None]
    margins = (PLATE_MARGIN_PX, PLATE_MARGIN_PX)
    plate = np.pad(triangle, (margins, margins, (0, 0)))
    half_size = np.ascontiguousarray(plate[::2, ::2])
    find_pieces(plate, half_size, 2, networks_of(weights))


def precompile() -> None:
    compileall.compile_dir(Path(__file__).parent, quiet=1)  # an editable install has no bytecode yet
    _clear_cache()
    rng = np.random.default_rng(0)
    shipped = Models()
    picture = rng.integers(100, 256, (PICTURE_PX, PICTURE_PX, 3), np.uint8)
    for material in ALL_MATERIALS:
        _restore_a_heap(rng, picture, material, shipped[material.name])
    _segment_a_plate(picture, shipped[DEFAULT_MATERIAL.name])


if __name__ == "__main__":
    precompile()
