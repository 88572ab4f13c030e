"""Bounds the retries of a task that Ray's memory monitor kills, which `max_retries` does not.

Ray takes that bound from the driver's environment as it connects, and without one it retries for ever. Where the
calling program has connected already, each task counts its own starts with an actor instead.
"""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from archive_restore.errors import WorkerError
from archive_restore.runtime.executor import RETRIES

OOM_RETRIES_VARIABLE = "RAY_task_oom_retries"


def bound_before_connecting() -> None:
    os.environ.setdefault(OOM_RETRIES_VARIABLE, str(RETRIES))


def is_bounded_by_ray() -> bool:
    return os.environ.get(OOM_RETRIES_VARIABLE, "").isdigit()


class _StartCounter:
    def __init__(self) -> None:
        self._starts = Counter[str | None]()

    def count(self, task_id: str | None) -> int:
        self._starts[task_id] += 1
        return self._starts[task_id]


_counter_actor: Any = ray.remote(_StartCounter)


def new_start_counter() -> Any:
    """An actor on the driver's node, so that it lasts as long as the driver."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    return _counter_actor.options(num_cpus=0, scheduling_strategy=here, max_restarts=-1, max_task_retries=-1).remote()


@dataclass(frozen=True)
class AttemptLimit:
    counter: Any
    retries: int

    def check(self) -> None:
        """Called by a task as it starts."""
        counted = self.counter.count.remote(ray.get_runtime_context().get_task_id())
        starts = counted.future().result()  # `ray.get` would lend this task's core to another
        if starts > 1 + self.retries:
            raise WorkerError("a worker kept dying, perhaps for lack of memory")
