"""Embed: encoder actors describe every fragment's outline at the working scale."""

from __future__ import annotations

from typing import Literal

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import unpack_pixels
from archive_restore.models.weights import ENCODER, Weights
from archive_restore.pipeline.inventory import Inventory
from archive_restore.pipeline.recipe import Recipe
from archive_restore.runtime.workers import Workers

MAX_OUTLINE_POINTS = 12_000  # matching two outlines takes memory in the product of their lengths
MAX_WORKING_PIXELS = 40_000_000


class _Describer:
    def __init__(self, has_gpu: bool, weights: Weights) -> None:
        import torch

        from archive_restore.models.encoder import Encoder

        torch.set_num_threads(1)
        device: Literal["cpu", "cuda"] = "cuda" if has_gpu and torch.cuda.is_available() else "cpu"
        self.encoder, self.width = weights.load(Encoder(weights.networks), ENCODER, device), weights.networks.descriptor_width

    def __call__(self, store: Segments, scans: Segment, count: int, zoom: float) -> Segment:
        from archive_restore.clustering.sources import style_of
        from archive_restore.geometry.ribbon import trace_ribbon
        from archive_restore.models.descriptors import no_nodes, pack_nodes

        ribbons = {}
        for row, pixels in enumerate(store.read_rows([(scans, row) for row in range(count)], "pixels")):
            rgba = unpack_pixels(pixels)
            ribbon = trace_ribbon(rgba, zoom) if rgba.size / 4 * zoom**2 <= MAX_WORKING_PIXELS else None
            if ribbon and len(ribbon.points) <= MAX_OUTLINE_POINTS:
                ribbons[row] = ribbon
        nodes = [no_nodes(self.width)] * max(count, 1)
        for (row, ribbon), descriptors in zip(ribbons.items(), self.encoder.describe(list(ribbons.values())), strict=True):
            nodes[row] = pack_nodes(ribbon, descriptors)
        lengths = np.array([len(row) for row in nodes], np.int32)
        return store.write({"nodes": nodes, "lengths": lengths, "styles": np.stack([style_of(row) for row in nodes])})


def nodes_keys(inventory: Inventory, description: str) -> list[str]:
    return [f"nodes/{digest(key, description)}" for key in inventory.keys]


def embed(inventory: Inventory, workers: Workers, recipe: Recipe) -> list[str]:
    """Returns the key of the described outlines of each batch of scans."""
    archive, keys = inventory.archive, nodes_keys(inventory, recipe.description)
    counts = np.bincount(inventory.stored_batches, minlength=len(keys)).tolist()
    if missing := [batch for batch, key in enumerate(keys) if key not in archive.entries]:
        with workers.ray.pool(len(missing), _Describer, recipe.weights) as submit:

            def start(batch: int) -> object:
                return submit(archive.segments, archive.segment(inventory.keys[batch]), counts[batch], recipe.zoom)

            for batch, segment in workers.results("Describing edges", missing, start):
                archive.commit({keys[batch]: Entry(segment)})
    return keys
