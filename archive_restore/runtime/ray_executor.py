"""The executor of a Ray cluster: the one that `RAY_ADDRESS` names, or one that the calling program has joined."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from archive_restore.errors import RestoreError, WorkerError
from archive_restore.runtime import ray_metrics
from archive_restore.runtime.executor import RETRIES, Future, ModelBuilder, ModelPool
from archive_restore.runtime.gpus import THREADS_ON_GPU
from archive_restore.runtime.kept_models import ModelPlan
from archive_restore.runtime.process_settings import WORKER_ENVIRONMENT
from archive_restore.runtime.ray_gpu_pool import RayModelPool, gpu_slots
from archive_restore.runtime.ray_submission import RemoteSubmitter, Submitter, first_line, oom_retries_setting

# Ray keeps a queue and leases workers for each distinct request. So requests are whole steps, and most tasks make none.
MEMORY_STEP_BYTES = 2**28


def _join(address: str) -> None:
    os.environ.update(oom_retries_setting())
    # Ray refuses a variable that the submitted job has set as well.
    unset = {name: value for name, value in WORKER_ENVIRONMENT.items() if name not in os.environ}
    try:
        ray.init(address, logging_level=logging.ERROR, runtime_env={"env_vars": unset})
    except (ConnectionError, RayError) as error:
        raise WorkerError(f"cannot join the Ray cluster at RAY_ADDRESS={address}: {error}") from error


class RayExecutor:
    """An `Executor`. It leaves the cluster on closing, unless the calling program had joined that itself."""

    def __init__(self, address: str) -> None:
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            _join(address)
        self._submitter = Submitter() if self._owns_connection else RemoteSubmitter()

    @property
    def cpus(self) -> int:
        return max(int(ray.cluster_resources().get("CPU", 1)), 1)

    @property
    def capacity(self) -> int:
        return self.cpus + THREADS_ON_GPU * gpu_slots()

    def submit(
        self, function: Callable[..., Any], *args: Any, returns: int = 1, retries: int = RETRIES, memory_bytes: int = 0
    ) -> Future:
        options = {"name": function.__name__, "num_returns": returns, "max_retries": retries}
        if request := _memory_request(memory_bytes):
            options["memory"] = request
        return self._submitter.submit(options, function, args)

    def share(self, value: object) -> Future:
        return ray.put(value)

    def first_done(self, futures: Sequence[Future], seconds: float) -> Future | None:
        ray_metrics.publish()
        done, _ = ray.wait(list(futures), timeout=seconds, fetch_local=False)
        return done[0] if done else None

    def result(self, future: Future) -> Any:
        try:
            return ray.get(future)
        except RayTaskError as error:
            raise _error_to_show(error) from None
        except RayError as error:
            raise WorkerError(f"a worker kept dying, perhaps for lack of memory: {first_line(error)}") from None

    def on_other_nodes(self, function: Callable[..., Any], *args: Any) -> dict[str, Any]:
        futures = {}
        for node in _other_working_nodes():
            pinned = NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)  # soft, since it may be leaving
            label = f"{node['NodeManagerAddress']} ({node['NodeID'][:8]})"
            futures[label] = self._submitter.submit({"num_cpus": 0, "scheduling_strategy": pinned}, function, args)
        return {label: self.result(future) for label, future in futures.items()}

    def pool(self, calls: int, build: ModelBuilder, *args: Any) -> ModelPool:
        return RayModelPool(self, ModelPlan(build, args), calls)

    def close(self) -> None:
        ray_metrics.publish()
        del self._submitter  # an actor ends with its last handle
        if self._owns_connection:
            ray_metrics.forget()
            ray.shutdown()


def _memory_request(memory_bytes: int) -> int:
    """Never more than the smallest node has: Ray waits for ever for a larger one, should that be lost."""
    request = round(memory_bytes / MEMORY_STEP_BYTES) * MEMORY_STEP_BYTES
    if not request:
        return 0
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    smallest = min((node.get("memory", 0) for node in nodes if node.get("CPU")), default=0)
    return int(min(request, smallest))


def _other_working_nodes() -> list[dict[str, Any]]:
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] != here]
    return [node for node in others if {"CPU", "GPU"} & node["Resources"].keys()]


def _error_to_show(error: RayTaskError) -> BaseException:
    """One of ours as itself. Any other stays in Ray's wrapping, which has its type and the worker's traceback."""
    cause: BaseException = error
    while isinstance(cause, RayTaskError):
        cause = cause.cause
    if isinstance(cause, RayError):
        return WorkerError(f"a task lost its input: {cause}")
    return cause if isinstance(cause, RestoreError) else error
