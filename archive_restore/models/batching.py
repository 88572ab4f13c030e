"""Runs a network over many items in batches that fit its device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

Output = TypeVar("Output")

NODES_PER_BATCH = {"cpu": 5000, "cuda": 400_000}  # on a CPU, few enough for the activations to stay in the cache
PAIRS_PER_BATCH = 64


class Batcher:
    """Batches outlines of like length. After running out of memory it keeps to half the size that failed."""

    def __init__(self) -> None:
        self.most_nodes = max(NODES_PER_BATCH.values())

    @torch.inference_mode()
    def __call__(
        self, run: Callable[[list[int]], Sequence[Output]], node_counts: Sequence[int], device: torch.device
    ) -> list[Output]:
        """An output for each item, in order. `run` takes the numbers of a batch's items, and gives their outputs."""
        waiting = np.argsort(node_counts, kind="stable").tolist()
        outputs: dict[int, Output] = {}
        while waiting:
            batch = waiting[: self._how_many_fit([node_counts[item] for item in waiting], device)]
            try:
                outputs.update(zip(batch, run(batch), strict=True))
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
                self.most_nodes = sum(node_counts[item] for item in batch) // 2
            else:
                del waiting[: len(batch)]
        return [outputs[item] for item in range(len(node_counts))]

    def _how_many_fit(self, node_counts: Sequence[int], device: torch.device) -> int:
        """Of the first items; at least one, however large."""
        most_nodes = min(self.most_nodes, NODES_PER_BATCH[device.type])
        return max(int(np.searchsorted(np.cumsum(node_counts), most_nodes, side="right")), 1)


@torch.inference_mode()
def pair_logits(network: torch.nn.Module, inputs: Any) -> np.ndarray:
    """`inputs` is a named tuple of arrays, each with a row for each pair."""
    logits = []
    for start in range(0, len(inputs[0]), PAIRS_PER_BATCH):
        batch = inputs._make(array[start : start + PAIRS_PER_BATCH] for array in inputs)
        logits.append(network(batch).cpu().numpy())
    return np.concatenate(logits)
