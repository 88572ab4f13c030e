"""Tunes an encoder on an archive's own seams, for a fixed number of steps on one thread: so it is reproducible."""

from __future__ import annotations

from collections.abc import Sequence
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
STEPS_PER_CHECK = 10
MOST_CHECKS = 6
HELD_OUT_BATCHES = 2
LEAST_GAIN_PER_CHECK = 0.01  # of the held-out loss, in nats. With less, the tuning ends


class TunedEncoder(NamedTuple):
    file: bytes
    steps: int
    loss_before: float  # on the held-out seams
    loss_after: float


def _loss(encoder: Encoder, ribbons: Sequence[Ribbon], batch: SeamBatch) -> Tensor:
    return partner_loss(encoder, [ribbons[fragment] for fragment in batch.fragments], batch.queries, batch.partners)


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
        _loss(encoder, ribbons, learnt.draw_batch(rng)).backward()
        torch.nn.utils.clip_grad_norm_(encoder.parameters(), MOST_GRADIENT_NORM)
        optimiser.step()
        if step % STEPS_PER_CHECK:
            continue
        loss = _mean_loss(encoder, ribbons, checked)
        if not loss < best.loss_after - LEAST_GAIN_PER_CHECK:
            break
        best = TunedEncoder(safetensors.torch.save(encoder.state_dict()), step, loss_before, loss)
    return best
