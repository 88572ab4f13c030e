"""`python -m archive_restore.precompile` fills Numba's cache, which the first run would otherwise wait for."""

from __future__ import annotations

import numpy as np

from archive_restore.matching.cascade import load_cascade
from archive_restore.models.encoder import Encoder
from archive_restore.models.segmenter import load_segmenter
from archive_restore.models.weights import ENCODER, read_weights
from archive_restore.scans.plates import find_pieces
from archive_restore.training.heaps import draw_heap, restore_heap


def precompile() -> None:
    rng, weights = np.random.default_rng(0), read_weights()
    picture = rng.integers(100, 256, (200, 200, 3), np.uint8)
    heap = draw_heap(rng, [picture], weights.load(Encoder(weights.networks), ENCODER))
    restore_heap(heap, load_cascade(weights, with_network=False))
    plate = np.pad(picture * np.tri(200, dtype=np.uint8)[..., None], ((60, 60), (60, 60), (0, 0)))
    find_pieces(plate, np.ascontiguousarray(plate[::2, ::2]), 2, load_segmenter(weights).cover)


if __name__ == "__main__":
    precompile()
