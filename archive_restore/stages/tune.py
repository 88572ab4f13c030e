"""Tune: one task teaches a copy of the encoder from a sample of the joins in use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.tables import JOIN
from archive_restore.geometry.perspective import Straightening
from archive_restore.models.weights import ENCODER
from archive_restore.results.fragment_pixels import Row
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.inventory import Inventory
from archive_restore.results.join_store import StoredJoins
from archive_restore.results.joins import among, renumbered
from archive_restore.results.run_plan import WorkingScale
from archive_restore.results.tunings import TRIALS, write_tuned
from archive_restore.runtime.executor import Future
from archive_restore.runtime.workers import Workers
from archive_restore.stages.embed import EmbeddedLevel, trace_fragments

MOST_FRAGMENTS = 1500  # to learn from: the steps would hardly get round to more
LEAST_PROBABILITY = 0.5  # a pair that a lock merely brought together may have less
LEAST_LEARNT_JOINS = 30
LEAST_HELD_OUT_JOINS = 8
HELD_OUT_EVERY = 8  # fragments, by their ids: so no later tuning learns from them either
AT_HOME_FOUND_SHARE = 0.75  # of the nodes, whose partners it picks out. Familiar damage gave over 0.8, and strange 0.6
TASK_BYTES = 2**30


@dataclass(frozen=True)
class _Sample:
    """Some joined fragments, in order of id."""

    scans: FragmentReader
    described: FragmentReader
    zooms: np.ndarray  # from each one's mask
    straightenings: dict[Row, Straightening]
    scale: WorkingScale


def _sure_joins(sample: _Sample, stored: StoredJoins) -> np.ndarray:
    """Those in use among the sample, by its numbers and in working pixels."""
    ids = sample.scans.ids
    rows = [among(chunk[chunk["used"]], ids).rows for chunk in stored.parts()]
    joins = renumbered(np.concatenate([np.empty(0, JOIN), *rows]), ids)
    joins = joins[joins["probability"] >= LEAST_PROBABILITY]
    joins["rotation"] /= np.abs(joins["rotation"])
    joins["translation"] *= sample.zooms[joins["a"]]
    return joins


def _tune(sample: _Sample, stored: StoredJoins, learnt_before: np.ndarray) -> Entry:
    """A task. The entry has a segment only if the held-out joins improved; its metadata say what was measured."""
    from archive_restore.models.seam_examples import found_share, seam_examples

    ids = sample.scans.ids
    everyone = np.arange(len(ids))
    joins = _sure_joins(sample, stored)
    is_held_out = ids % HELD_OUT_EVERY == 0
    held_out_joins = int((is_held_out[joins["a"]] | is_held_out[joins["b"]]).sum())
    measured: dict[str, Any] = {"joins": len(joins) - held_out_joins, "held_out_joins": held_out_joins}
    if measured["joins"] < LEAST_LEARNT_JOINS or held_out_joins < LEAST_HELD_OUT_JOINS:
        return Entry(metadata=measured)

    nodes = sample.described.read("nodes", everyone)
    examples = seam_examples(nodes, joins)
    is_checked = is_held_out[examples.facing["a"]] | is_held_out[examples.facing["b"]]
    if is_checked.all() or not is_checked.any():  # joins that people have placed need not touch
        return Entry(metadata=measured)
    held_out = examples.where(is_checked)
    measured["found_share"] = found_share(nodes, held_out.draw_batch(np.random.default_rng(0)))
    if measured["found_share"] >= AT_HOME_FOUND_SHARE:
        return Entry(metadata=measured)

    from archive_restore.models.encoder import Encoder
    from archive_restore.models.encoder_tuning import tune_encoder

    store = sample.scans.store
    weights = sample.scale.weights
    traced = trace_fragments(
        weights.material, store, sample.scans.locate(everyone), sample.zooms, sample.straightenings
    )
    encoder = cast(Encoder, weights.load(sample.scale.material.describer.new_encoder(weights.networks), ENCODER))
    tuned = tune_encoder(encoder, [fragment.outline for fragment in traced], examples.where(~is_checked), held_out)
    measured |= {"steps": tuned.steps, "loss_before": tuned.loss_before, "loss_after": tuned.loss_after}
    return Entry(write_tuned(store, tuned.file, np.union1d(learnt_before, ids)) if tuned.steps else None, measured)


def _sampled(embedded: EmbeddedLevel, placed: np.ndarray) -> np.ndarray:
    """The numbers of some joined fragments, an assembly at a time. Ids are hashes, so the first are a fair sample.

    Of an assembly that is too large to take whole, it takes the fragments that lie at one end.
    """
    _, assembly_of, sizes = np.unique(placed["assembly"], return_inverse=True, return_counts=True)
    joined = np.flatnonzero(embedded.described & (sizes[assembly_of] > 1))
    order = np.lexsort((placed["translation"].real[joined], assembly_of[joined]))
    return np.sort(joined[order[:MOST_FRAGMENTS]])


def tune(
    inventory: Inventory,
    workers: Workers,
    embedded: EmbeddedLevel,
    placed: np.ndarray,
    joins: StoredJoins,
    learnt_before: np.ndarray,
) -> Entry:
    """From a run's placements and joins. `learnt_before` are the ids of the fragments that its encoder has seen."""
    archive = inventory.archive
    level = embedded.level
    key = f"{TRIALS}/{digest(level.descriptor_digest, level.join_digest, placed)}"

    def start(_: str) -> Future:
        numbers = _sampled(embedded, placed)
        zooms = placed["scale"][numbers] * level.scale.zoom
        scans = inventory.reader()
        rows = zip(scans.locate(numbers), scans.ids[numbers].tolist(), strict=True)
        known = inventory.straightenings
        straightenings = {row: known[fragment_id] for row, fragment_id in rows if fragment_id in known}
        sample = _Sample(scans.part(numbers), embedded.reader.part(numbers), zooms, straightenings, level.scale)
        return workers.executor.submit(_tune, sample, joins, learnt_before, memory_bytes=TASK_BYTES)

    for _, entry in workers.results("tune", [] if key in archive.entries else [key], start):
        archive.commit({key: entry})
    return archive.entries[key]
