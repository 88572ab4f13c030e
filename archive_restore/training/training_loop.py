"""The optimisation loop that the networks share: examples, schedule, checkpoints and resuming."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from archive_restore.materials.training import Loss
from archive_restore.training.drawing_ahead import computed_ahead

CHECKPOINT_SECONDS = 30
PEAK_RATE = 6e-3
WARM_UP_STEPS = 50
COOL_DOWN_SHARE = 0.6  # of the steps, over which the rate falls to zero
MOST_GRADIENT_NORM = 2.0
MATRIX_WEIGHT_DECAY = 0.05
EXAMPLES_AHEAD = 4  # for each worker


def _is_matrix(parameter: nn.Parameter) -> bool:
    return parameter.ndim == 2 and min(parameter.shape) > 1


def _optimisers(network: nn.Module) -> list[torch.optim.Optimizer]:
    """Muon for the matrices, if there are any, and AdamW for the rest."""
    matrices = [parameter for parameter in network.parameters() if _is_matrix(parameter)]
    others = [parameter for parameter in network.parameters() if not _is_matrix(parameter)]
    adam = torch.optim.AdamW(others, weight_decay=0)
    if not matrices:
        return [adam]
    return [torch.optim.Muon(matrices, weight_decay=MATRIX_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"), adam]


def learning_rate(step: int, steps: int) -> float:
    warming = (step + 1) / WARM_UP_STEPS
    cooling = (1 - step / steps) / COOL_DOWN_SHARE
    return PEAK_RATE * min(warming, 1, cooling)


def _read(checkpoint: Path) -> dict[str, Any]:
    return torch.load(checkpoint, map_location="cpu", weights_only=True)


def steps_done(checkpoint: Path) -> int:
    return _read(checkpoint)["steps"] if checkpoint.exists() else 0


def _resume(network: nn.Module, optimisers: list[torch.optim.Optimizer], checkpoint: Path) -> int:
    """Returns how many steps are done."""
    if not checkpoint.exists():
        return 0
    state = _read(checkpoint)
    network.load_state_dict(state["network"])
    for optimiser, saved in zip(optimisers, state["optimisers"], strict=True):
        optimiser.load_state_dict(saved)
    return state["steps"]


def _save(network: nn.Module, optimisers: list[torch.optim.Optimizer], done: int, checkpoint: Path) -> None:
    optimiser_states = [optimiser.state_dict() for optimiser in optimisers]
    draft = checkpoint.with_suffix(".partial")
    torch.save({"network": network.state_dict(), "optimisers": optimiser_states, "steps": done}, draft)
    draft.replace(checkpoint)


def _backward(value: Tensor) -> None:
    """On a CPU, in a fixed order. Several threads would sum the gradient of an indexed tensor in any order."""
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(was_deterministic or value.device.type == "cpu")
    try:
        value.backward()
    finally:
        torch.use_deterministic_algorithms(was_deterministic)


def _with_examples(loss: Loss, steps: range, workers: int) -> Iterator[tuple[int, dict[int, Any]]]:
    """Each step, with the examples that it may use by their numbers."""
    if not steps:
        return
    numbers = range(loss.examples_for(steps[0]).start, loss.examples_for(steps[-1]).stop)
    drawn = computed_ahead(loss.draw_example, numbers, workers, EXAMPLES_AHEAD)
    examples: dict[int, Any] = {}
    for step in steps:
        # Neither end of the range moves back, so those that are missing are the next to be drawn.
        examples = {
            number: examples[number] if number in examples else next(drawn) for number in loss.examples_for(step)
        }
        yield step, examples


def optimise(network: nn.Module, loss: Loss, steps: int, checkpoint: Path, workers: int) -> Iterator[float]:
    """Trains up to `steps`, from the checkpoint if there is one, and yields the loss of each step."""
    optimisers = _optimisers(network)
    done = _resume(network, optimisers, checkpoint)
    saved_at = time.monotonic()
    network.train()
    for step, examples in _with_examples(loss, range(done, steps), workers):
        value = loss(network, step, examples)
        network.zero_grad()
        _backward(value)
        nn.utils.clip_grad_norm_(network.parameters(), MOST_GRADIENT_NORM)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate(step, steps)
            optimiser.step()
        if step + 1 == steps or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            _save(network, optimisers, step + 1, checkpoint)
            saved_at = time.monotonic()
        yield value.item()
    network.eval()
