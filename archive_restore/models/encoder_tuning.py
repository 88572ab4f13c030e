"""Tunes an encoder on an archive's own seams, for a fixed number of steps on one thread: so it is reproducible."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from archive_restore.geometry.ribbon import Ribbon
from archive_restore.models.encoder import Encoder
from archive_restore.models.partner_loss import partner_loss
from archive_restore.models.seam_examples import SeamBatch, SeamExamples

LEARNING_RATE = 4e-4
WARM_UP_STEPS = 5  # Adam's first steps are its largest
MOST_GRADIENT_NORM = 2.0
STEPS_PER_CHECK = 20
MOST_CHECKS = 5
HELD_OUT_BATCHES = 2
LEAST_GAIN_PER_CHECK = 0.01  # of the held-out loss, in nats. With less, the tuning ends
# So few seams are soon learnt by heart, unless some batches are varied.
MIRRORED_SHARE = 0.5
SHUFFLED_CHANNELS_SHARE = 0.5


class TunedEncoder(NamedTuple):
    file: bytes
    steps: int
    loss_before: float  # on the held-out seams
    loss_after: float


def _loss(encoder: Encoder, ribbons: Sequence[Ribbon], batch: SeamBatch) -> Tensor:
    return partner_loss(encoder, [ribbons[fragment] for fragment in batch.fragments], batch.queries, batch.partners)


def _backwards(values: np.ndarray) -> np.ndarray:
    """The other way round a closed outline, from the same first point: so its nodes are still nodes."""
    return np.roll(values[::-1], 1, axis=0)


def _mirrored(ribbon: Ribbon) -> Ribbon:
    relief = None if ribbon.relief is None else _backwards(ribbon.relief)
    return Ribbon(_backwards(ribbon.points).conj(), _backwards(ribbon.colours), relief)


def _varied_loss(
    rng: np.random.Generator, encoder: Encoder, ribbons: Sequence[Ribbon], examples: SeamExamples
) -> Tensor:
    """Of a new batch, perhaps with its colour channels in another order, and perhaps mirrored."""
    fragments, queries, partners = examples.draw_batch(rng)
    channels = rng.permutation(3) if rng.random() < SHUFFLED_CHANNELS_SHARE else np.arange(3)
    varied = [replace(ribbons[number], colours=ribbons[number].colours.take(channels, axis=2)) for number in fragments]
    if rng.random() >= MIRRORED_SHARE:
        return partner_loss(encoder, varied, queries, partners)
    ends = np.cumsum(examples.node_counts[fragments])
    mirrored_nodes = np.concatenate([_backwards(nodes) for nodes in np.split(np.arange(ends[-1]), ends[:-1])])
    return partner_loss(encoder, list(map(_mirrored, varied)), mirrored_nodes[queries], mirrored_nodes[partners])


@torch.no_grad()
def _mean_loss(encoder: Encoder, ribbons: Sequence[Ribbon], batches: Sequence[SeamBatch]) -> float:
    return float(np.mean([_loss(encoder, ribbons, batch).item() for batch in batches]))


def tune_encoder(
    encoder: Encoder, ribbons: Sequence[Ribbon], learnt: SeamExamples, held_out: SeamExamples
) -> TunedEncoder:
    """The encoder as it was at the last check at which the `held_out` seams had improved."""
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    checked = [held_out.draw_batch(rng) for _ in range(HELD_OUT_BATCHES)]
    loss_before = _mean_loss(encoder, ribbons, checked)
    best = TunedEncoder(b"", 0, loss_before, loss_before)

    optimiser = torch.optim.AdamW(encoder.parameters(), weight_decay=0)
    for step in range(1, STEPS_PER_CHECK * MOST_CHECKS + 1):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(step / WARM_UP_STEPS, 1)
        optimiser.zero_grad()
        _varied_loss(rng, encoder, ribbons, learnt).backward()
        torch.nn.utils.clip_grad_norm_(encoder.parameters(), MOST_GRADIENT_NORM)
        optimiser.step()
        if step % STEPS_PER_CHECK:
            continue
        loss = _mean_loss(encoder, ribbons, checked)
        if not loss < best.loss_after - LEAST_GAIN_PER_CHECK:
            break
        best = TunedEncoder(safetensors.torch.save(encoder.state_dict()), step, loss_before, loss)
    return best
