"""The pair network's loss: whether each recorded seam is a true join in its pose."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from archive_restore.materials.training import Trainer
from archive_restore.models.precision import mixed_precision
from archive_restore.training.seam_recording import PAIR_LABELS, Recording

PAIRS_PER_STEP = 128
STEP_STREAM = 2  # keeps these random draws apart from the others of one seed


@dataclass(frozen=True)
class PairLoss:
    """Its seams are recorded beforehand, so it draws no examples."""

    trainer: Trainer
    recording: Recording
    seed: int

    def examples_for(self, step: int) -> range:
        return range(0)

    def draw_example(self, number: int) -> None:
        return None

    def __call__(self, network: nn.Module, step: int, examples: Mapping[int, None]) -> Tensor:
        labels = self.recording[PAIR_LABELS]
        rows = np.random.default_rng([self.seed, STEP_STREAM, step]).integers(len(labels), size=PAIRS_PER_STEP)
        inputs = self.trainer.pair_inputs(self.recording, rows, from_other_side=step % 2 == 1)
        device = next(network.parameters()).device
        with mixed_precision(device), torch.random.fork_rng(devices=[]):
            torch.manual_seed(step)  # for the dropout
            logits = network(inputs)
        return binary_cross_entropy_with_logits(logits, torch.from_numpy(labels[rows]).to(device).float())
