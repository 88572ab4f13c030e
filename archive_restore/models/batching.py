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
        self, run: Callable[[list[int]], Sequence[Output]], nodes: Sequence[int], device: torch.device
    ) -> list[Output]:
        """`run` takes the places of a batch's items, and gives an output for each."""
        waiting, done = np.argsort(nodes, kind="stable").tolist(), dict[int, Output]()
        while waiting:
            totals = np.cumsum([nodes[item] for item in waiting])
            count = max(int(np.searchsorted(totals, min(self.most_nodes, NODES_PER_BATCH[device.type]), "right")), 1)
            try:
                done |= zip(waiting[:count], run(waiting[:count]), strict=True)
                del waiting[:count]
            except torch.OutOfMemoryError:
                if count == 1:
                    raise
                self.most_nodes = int(totals[count - 1]) // 2
        return [done[item] for item in range(len(nodes))]


@torch.inference_mode()
def pair_logits(network: torch.nn.Module, inputs: Any) -> np.ndarray:
    """`inputs` is a named tuple of arrays, each with a row for each pair."""
    starts = range(0, len(inputs[0]), PAIRS_PER_BATCH)
    batches = (inputs._make(part[start : start + PAIRS_PER_BATCH] for part in inputs) for start in starts)
    return np.concatenate([network(batch).cpu().numpy() for batch in batches])
