"""Submits Ray tasks so that one which the memory monitor kills is not retried for ever.

`max_retries` does not bound those retries. A variable does, which the process that submits a task reads as it
connects. Where the calling program has connected already, an actor that has the variable submits in its place.
"""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from archive_restore.errors import WorkerError
from archive_restore.runtime import ray_metrics
from archive_restore.runtime.executor import RETRIES, Future
from archive_restore.runtime.process_settings import GC_THRESHOLD, WORKER_ENVIRONMENT

OOM_RETRIES_VARIABLE = "RAY_task_oom_retries"


def oom_retries_setting() -> dict[str, str]:
    """The operator's, if there is one."""
    return {OOM_RETRIES_VARIABLE: os.environ.get(OOM_RETRIES_VARIABLE, str(RETRIES))}


def first_line(error: RayError) -> str:
    """After running out of memory Ray goes on for a page, which it has written to the job's log already."""
    return str(error).partition("\n")[0]


def _run_task(function: Callable[..., Any], *args: Any) -> Any:
    gc.set_threshold(GC_THRESHOLD)
    try:
        return function(*args)
    finally:
        ray_metrics.publish()


_task = ray.remote(_run_task)


class Submitter:
    def submit(self, options: dict[str, Any], function: Callable[..., Any], args: Sequence[Any]) -> Future:
        return _task.options(**options).remote(function, *args)


_submitter_actor: Any = ray.remote(Submitter)


class RemoteSubmitter(Submitter):
    """Submits through an actor on the driver's node. Its tasks inherit its environment, and end with it."""

    def __init__(self) -> None:
        here = ray.get_runtime_context().get_node_id()
        self._actor = _submitter_actor.options(
            num_cpus=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(here, soft=False),  # Ray would ignore a soft wish
            runtime_env={"env_vars": WORKER_ENVIRONMENT | oom_retries_setting()},
        ).remote()

    def submit(self, options: dict[str, Any], function: Callable[..., Any], args: Sequence[Any]) -> Future:
        try:
            return ray.get(self._actor.submit.remote(options, function, args))
        except RayError as error:
            raise WorkerError(f"a task could not be submitted: {first_line(error)}") from None
