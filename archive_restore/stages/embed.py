"""Embed: the encoder describes every fragment's outline at each pyramid level."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segment_files import Column
from archive_restore.archive.segments import Segment, Segments
from archive_restore.geometry.perspective import Straightening, straightened
from archive_restore.materials.registry import material_named
from archive_restore.meters import observe
from archive_restore.models.weights import ENCODER, Weights
from archive_restore.results.fragment_pixels import Row, cut_fragments, read_slabs
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.inventory import Inventory
from archive_restore.results.run_plan import PyramidLevel, RunPlan, WorkingScale
from archive_restore.runtime.workers import Workers

if TYPE_CHECKING:
    from archive_restore.materials.describing import Traced

MIRRORED_PER_TASK = 250


class EmbeddedLevel(NamedTuple):
    """A pyramid level with what this stage stored for it. The arrays are by live fragment."""

    level: PyramidLevel
    reader: FragmentReader
    node_counts: np.ndarray
    described: np.ndarray  # whether it has any nodes at this level


class _TracedBatch(NamedTuple):
    store: Segments
    fragments: list[Traced]


def trace_fragments(
    material: str,
    store: Segments,
    rows: Sequence[Row],
    zooms: np.ndarray,
    straightenings: Mapping[Row, Straightening],
    mirrored: bool = False,
) -> list[Traced]:
    """Decodes and traces the fragments in these `rows` of the scans, or their mirror images."""
    describer = material_named(material).describer
    slabs = read_slabs(store, rows)
    traced = {}
    for place, as_scanned in cut_fragments(store, rows):
        rgba = straightened(as_scanned, straightenings.get(rows[place]))
        relief = slabs[place].relief if place in slabs else None
        if mirrored:
            rgba = np.ascontiguousarray(rgba[:, ::-1])
            relief = relief.mirrored(rgba.shape[1]) if relief else None
        traced[place] = describer.trace(rgba, float(zooms[place]), relief)
    return [traced[place] for place in range(len(rows))]


def _trace(
    material: str, store: Segments, scans: Segment, zooms: np.ndarray, straightenings: Mapping[Row, Straightening]
) -> _TracedBatch:
    """One batch of scans, always on a core. A fragment whose zoom is 0 gets no outline."""
    from archive_restore.materials.describing import Traced

    rows = np.flatnonzero(zooms).tolist()
    traced = [Traced(None)] * max(len(zooms), 1)  # a ragged column needs a row, even for a batch with no fragment
    outlines = trace_fragments(material, store, [(scans, row) for row in rows], zooms[rows], straightenings)
    for row, fragment in zip(rows, outlines, strict=True):
        traced[row] = fragment
    return _TracedBatch(store, traced)


def _trace_mirrored(material: str, store: Segments, rows: Sequence[Row], zooms: np.ndarray) -> _TracedBatch:
    """A decoy has no partner to fit, so it need not be straightened."""
    return _TracedBatch(store, trace_fragments(material, store, rows, zooms, straightenings={}, mirrored=True))


class _Embedder:
    """On a GPU it is called from several threads, which store their results while one of them runs the encoder."""

    def __init__(self, has_gpu: bool, weights: Weights) -> None:
        import torch

        torch.set_num_threads(1)
        material = material_named(weights.material)
        self._describer = material.describer
        self._device: Literal["cpu", "cuda"] = "cuda" if has_gpu and torch.cuda.is_available() else "cpu"
        self._encoder = weights.load(self._describer.new_encoder(weights.networks), ENCODER, self._device)
        self._encoder_lock = threading.Lock()

    def __call__(self, batch: _TracedBatch) -> Segment:
        """Describes one batch of scans. A fragment with no outline gets no nodes."""
        from archive_restore.clustering.styles import style_of

        nodes, details = self._encode(batch.fragments)
        columns: dict[str, Column] = {
            "nodes": nodes,
            "lengths": np.array([len(outline) for outline in nodes], np.int32),
            "styles": np.stack([style_of(outline) for outline in nodes]),
            "details": details,
            "blank": np.array([fragment.blank for fragment in batch.fragments]),
        }
        return batch.store.write(columns)

    def _encode(self, traced: list[Traced]) -> tuple[list[np.ndarray], list[np.ndarray]]:
        import torch

        from archive_restore.materials.describing import describe

        with self._encoder_lock:
            nodes, details = describe(self._describer, self._encoder, traced)
        observe("gpu_memory_bytes", torch.cuda.max_memory_allocated() if self._device == "cuda" else 0)
        return nodes, details


def _embed_missing(archive: Archive, workers: Workers, calls: Mapping[str, Sequence[Any]], weights: Weights) -> None:
    for ready in workers.together(workers.pooled("embed", calls, _Embedder, weights)):
        archive.commit({key: Entry(segment) for key, segment in ready})


def _straightenings_by_batch(inventory: Inventory) -> dict[Segment, dict[Row, Straightening]]:
    ids = inventory.batches.fragments["id"]
    by_batch: dict[Segment, dict[Row, Straightening]] = defaultdict(dict)
    for place in np.flatnonzero(np.isin(ids, np.array(list(inventory.straightenings), np.uint64))).tolist():
        segment, row = inventory.batches.fragment_row(place)
        by_batch[segment][segment, row] = inventory.straightenings[int(ids[place])]
    return by_batch


def embed(inventory: Inventory, workers: Workers, plan: RunPlan) -> None:
    """Describes the batches that are missing, a material at a time, since each has its own encoder."""
    archive = inventory.archive
    straightenings = _straightenings_by_batch(inventory)
    for material in plan.materials:
        levels = [level for level in plan.levels if level.scale.weights.material == material]
        missing = {
            key: (_trace, material, archive.segments, scans, zooms, straightenings[scans])
            for level in levels
            for key, scans, zooms in zip(level.keys, inventory.batches.segments, level.zooms, strict=True)
            if key not in archive.entries
        }
        _embed_missing(archive, workers, missing, levels[0].scale.weights)


def embed_mirrored(
    archive: Archive, workers: Workers, scale: WorkingScale, scans: FragmentReader, zooms: np.ndarray
) -> list[Row]:
    """Describes the mirror images of all the fragments of `scans`, and returns where each lies."""
    weights = scale.weights
    as_stored = np.lexsort((scans.rows, scans.batches))  # so that the pieces of a plate share one decoding
    parts = np.array_split(as_stored, len(as_stored) // MIRRORED_PER_TASK + 1)
    batches = {f"nodes/{digest(weights.digest(ENCODER), scans.ids[part], zooms[part])}": part for part in parts}
    missing = {
        key: (_trace_mirrored, weights.material, archive.segments, scans.locate(part), zooms[part])
        for key, part in batches.items()
        if key not in archive.entries
    }
    _embed_missing(archive, workers, missing, weights)
    rows = {number: (archive.segment(key), row) for key, part in batches.items() for row, number in enumerate(part)}
    return [rows[number] for number in range(len(scans.ids))]


def embedded_levels(inventory: Inventory, plan: RunPlan) -> list[EmbeddedLevel]:
    """Opens what `embed` stored."""
    levels = []
    for level in plan.levels:
        reader = inventory.reader(level.keys)
        node_counts = reader.column("lengths")
        levels.append(EmbeddedLevel(level, reader, node_counts, node_counts > 0))
    return levels
