"""The models that a worker has built, kept from one call to the next."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from archive_restore.runtime.executor import ModelBuilder
from archive_restore.runtime.gpus import why_torch_has_no_gpu

MODELS_KEPT = 2

_building = threading.Lock()  # a GPU's process takes calls on several threads


@dataclass(frozen=True)
class ModelPlan:
    build: ModelBuilder
    arguments: tuple[Any, ...]


@lru_cache(maxsize=MODELS_KEPT)
def _build(plan: ModelPlan, has_gpu: bool) -> Callable[..., Any]:
    return plan.build(has_gpu, *plan.arguments)


def _model(plan: ModelPlan, has_gpu: bool) -> Callable[..., Any]:
    with _building:
        return _build(plan, has_gpu)


def call_on_a_core(plan: ModelPlan, prepare: Callable[..., Any], *args: Any) -> Any:
    """An ordinary worker keeps the model too, and has imported much already; a new process would take seconds."""
    return _model(plan, has_gpu=False)(prepare(*args))


def call_on_a_gpu(plan: ModelPlan, prepared: Any) -> Any:
    return _model(plan, has_gpu=True)(prepared)


def gpu_fault(plan: ModelPlan) -> str | None:
    """Builds the model in a process that was given a GPU, and says why it cannot use that, if it cannot."""
    _model(plan, has_gpu=True)
    return why_torch_has_no_gpu()
