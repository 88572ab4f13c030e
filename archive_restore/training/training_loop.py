"""The optimisation loop that the networks share: schedule, checkpoints and resuming."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

CHECKPOINT_SECONDS = 30
PEAK_RATE = 6e-3
WARM_UP_STEPS = 50


def _optimisers(network: nn.Module) -> list[torch.optim.Optimizer]:
    matrices = [p for p in network.parameters() if p.ndim == 2 and min(p.shape) > 1]
    others = [p for p in network.parameters() if not any(p is matrix for matrix in matrices)]
    muon = [torch.optim.Muon(matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")] if matrices else []
    return [*muon, torch.optim.AdamW(others, weight_decay=0)]


def steps_done(checkpoint: Path) -> int:
    return torch.load(checkpoint, map_location="cpu", weights_only=True)["steps"] if checkpoint.exists() else 0


def descend(
    network: nn.Module, loss_at: Callable[[int], Tensor], steps: int, checkpoint: Path
) -> Iterator[tuple[int, float]]:
    """Trains up to `steps`, from the checkpoint if there is one, and yields the steps done and the last loss."""
    optimisers, done = _optimisers(network), 0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        network.load_state_dict(state["network"])
        for optimiser, saved in zip(optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        done = state["steps"]
    saved_at = time.monotonic()
    network.train()
    for step in range(done, steps):
        loss = loss_at(step)
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = PEAK_RATE * min((step + 1) / WARM_UP_STEPS, 1, (1 - step / steps) / 0.6)
            optimiser.step()
        if step + 1 == steps or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            state = {"network": network.state_dict(), "optimisers": [o.state_dict() for o in optimisers]}
            torch.save(state | {"steps": step + 1}, checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
            saved_at = time.monotonic()
        yield step + 1, loss.item()
    network.eval()
