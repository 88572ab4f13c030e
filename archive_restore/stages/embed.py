"""Embed: the encoder describes every fragment's outline at each working scale."""

from __future__ import annotations

import threading
from typing import Literal

import numpy as np

from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Column, Segment, Segments
from archive_restore.meters import observe
from archive_restore.models.weights import ENCODER, Weights
from archive_restore.results.inventory import Inventory
from archive_restore.results.run_plan import RunPlan
from archive_restore.runtime.workers import Workers
from archive_restore.stages.read_scans import cut_fragments, read_slabs


class _Describer:
    """On a GPU it is called from several threads, which read and trace while one of them runs the encoder."""

    def __init__(self, has_gpu: bool, weights: Weights) -> None:
        import torch

        from archive_restore.materials.registry import material_named

        torch.set_num_threads(1)
        self.device: Literal["cpu", "cuda"] = "cuda" if has_gpu and torch.cuda.is_available() else "cpu"
        self.material, self.turn = weights.material, threading.Lock()
        self.encoder = weights.load(
            material_named(weights.material).describer.new_encoder(weights.networks), ENCODER, self.device
        )

    def __call__(self, store: Segments, scans: Segment, zooms: np.ndarray) -> Segment:
        import torch

        from archive_restore.clustering.source_links import style_of
        from archive_restore.materials.describing import Traced, describe
        from archive_restore.materials.registry import material_named

        rows, traced = [(scans, row) for row in np.flatnonzero(zooms).tolist()], [Traced(None)] * max(len(zooms), 1)
        slabs = read_slabs(store, rows)
        for place, rgba in cut_fragments(store, rows):
            row, slab = rows[place][1], slabs.get(place)
            traced[row] = material_named(self.material).describer.trace(
                rgba, float(zooms[row]), slab.relief if slab else None
            )
        with self.turn:
            nodes, details = describe(material_named(self.material).describer, self.encoder, traced)
        observe("gpu_memory_bytes", torch.cuda.max_memory_allocated() if self.device == "cuda" else 0)
        columns: dict[str, Column] = {
            "nodes": nodes,
            "lengths": np.array([len(row) for row in nodes], np.int32),
            "styles": np.stack([style_of(row) for row in nodes]),
        }
        more: dict[str, Column] = {"details": details, "blank": np.array([fragment.blank for fragment in traced])}
        return store.write(columns | ({} if self.material == "torn" else more))


def embed(inventory: Inventory, workers: Workers, recipe: RunPlan) -> None:
    archive = inventory.archive
    for material in recipe.materials:
        levels = [level for level in recipe.levels if level.scale.weights.material == material]
        missing = {
            key: (archive.segments, scans, zooms)
            for level in levels
            for key, scans, zooms in zip(level.keys, inventory.segments, level.zooms, strict=True)
            if key not in archive.entries
        }
        for key, segment in workers.pooled("embed", missing, _Describer, levels[0].scale.weights):
            archive.commit({key: Entry(segment)})
