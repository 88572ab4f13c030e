"""`python -m archive_restore.precompile` fills Numba's cache, which the first run would otherwise wait for."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from archive_restore.materials.registry import material_named
from archive_restore.materials.scorers import load_cascade
from archive_restore.materials.strips.practice_heaps import draw_strip_heap
from archive_restore.materials.torn.practice_heaps import draw_heap, restore_heap
from archive_restore.materials.weights_folders import Models
from archive_restore.models.segmenter import load_segmenter
from archive_restore.models.weights import ENCODER
from archive_restore.segmentation.plates import find_pieces
from archive_restore.settings import MATERIALS


def precompile() -> None:
    for stale in Path(__file__).parent.rglob("*.nb[ic]"):  # the cache misses a change in a function that it calls
        stale.unlink()
    rng, models = np.random.default_rng(0), Models()
    picture = rng.integers(100, 256, (200, 200, 3), np.uint8)
    for weights in (models[material] for material in MATERIALS):
        encoder = weights.load(material_named(weights.material).describer.new_encoder(weights.networks), ENCODER)
        heap = (draw_strip_heap if weights.material == "strips" else draw_heap)(
            rng, [picture], weights.material, encoder
        )
        restore_heap(heap, load_cascade(weights, with_network=False))
    plate = np.pad(picture * np.tri(200, dtype=np.uint8)[..., None], ((60, 60), (60, 60), (0, 0)))
    find_pieces(plate, np.ascontiguousarray(plate[::2, ::2]), 2, load_segmenter(models["torn"]).cover)


if __name__ == "__main__":
    precompile()
