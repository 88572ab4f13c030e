"""Embed: encoder actors describe every fragment's outline at each working scale."""

from __future__ import annotations

from typing import Literal

import numpy as np

from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment, Segments
from archive_restore.models.weights import ENCODER, Weights
from archive_restore.pipeline.inventory import Inventory
from archive_restore.pipeline.reading import cut_fragments
from archive_restore.pipeline.recipe import Recipe
from archive_restore.runtime.workers import Workers

MAX_OUTLINE_POINTS = 14_000  # matching two outlines takes memory in the product of their lengths


class _Describer:
    def __init__(self, has_gpu: bool, weights: Weights) -> None:
        import torch

        from archive_restore.models.encoder import Encoder

        torch.set_num_threads(1)
        device: Literal["cpu", "cuda"] = "cuda" if has_gpu and torch.cuda.is_available() else "cpu"
        self.encoder = weights.load(Encoder(weights.networks), ENCODER, device)

    def __call__(self, store: Segments, scans: Segment, zooms: np.ndarray) -> Segment:
        from archive_restore.clustering.sources import style_of
        from archive_restore.geometry.ribbon import trace_ribbon
        from archive_restore.models.descriptors import no_nodes, pack_nodes

        rows = np.flatnonzero(zooms).tolist()
        cut = cut_fragments(store, [(scans, row) for row in rows])
        traced = {rows[place]: trace_ribbon(rgba, float(zooms[rows[place]])) for place, rgba in cut}
        ribbons = {row: ribbon for row, ribbon in traced.items() if ribbon and len(ribbon.points) <= MAX_OUTLINE_POINTS}
        nodes = [no_nodes(self.encoder.head.out_features)] * max(len(zooms), 1)
        for (row, ribbon), descriptors in zip(
            ribbons.items(), self.encoder.describe(list(ribbons.values())), strict=True
        ):
            nodes[row] = pack_nodes(ribbon, descriptors)
        lengths = np.array([len(row) for row in nodes], np.int32)
        return store.write({"nodes": nodes, "lengths": lengths, "styles": np.stack([style_of(row) for row in nodes])})


def embed(inventory: Inventory, workers: Workers, recipe: Recipe) -> None:
    archive = inventory.archive
    missing = {
        key: (archive.segments, scans, zooms)
        for level in recipe.levels
        for key, scans, zooms in zip(level.keys, inventory.segments, level.zooms, strict=True)
        if key not in archive.entries
    }
    for key, segment in workers.pooled("Describing edges", missing, _Describer, recipe.weights):
        archive.commit({key: Entry(segment)})
