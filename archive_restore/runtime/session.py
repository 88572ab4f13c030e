"""Tasks and actor pools on Ray: the cluster that `RAY_ADDRESS` names, one already joined, or a private one."""

from __future__ import annotations

import gc
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from archive_restore.errors import RestoreError, WorkerError
from archive_restore.runtime import metrics
from archive_restore.runtime.pool import THREADS_ON_GPU, Pool, gpu_places
from archive_restore.runtime.private import private_ray
from archive_restore.runtime.workers import GC_THRESHOLD, RETRIES

# One thread a worker: the cores are shared out by task, and sums come out the same on any machine size.
_WORKER_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VIPS_CONCURRENCY", "OPENCV_FOR_THREADS_NUM"), "1"
)
# Or glibc hands each array of a few megabytes back to the kernel, and the next one is faulted in afresh.
_WORKER_ENVIRONMENT |= {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20)}


def _call(function: Callable[..., Any], *args: Any) -> Any:
    gc.set_threshold(GC_THRESHOLD)
    try:
        return function(*args)
    finally:
        metrics.publish()


_task = ray.remote(_call)


@contextmanager
def _joined(address: str) -> Iterator[None]:
    # Ray refuses a variable that the submitted job has set as well.
    unset = {name: value for name, value in _WORKER_ENVIRONMENT.items() if name not in os.environ}
    try:
        ray.init(address, logging_level=logging.ERROR, runtime_env={"env_vars": unset})
    except (ConnectionError, RayError) as error:
        raise WorkerError(f"cannot join the Ray cluster at RAY_ADDRESS={address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


class Session:
    def __init__(self, stack: ExitStack, cpus: int | None, metrics_port: int | None) -> None:
        if not ray.is_initialized():
            address = os.environ.get("RAY_ADDRESS", "local")
            private = address in ("", "local")
            stack.enter_context(private_ray(cpus, _WORKER_ENVIRONMENT, metrics_port) if private else _joined(address))
            stack.callback(metrics.forget)
        stack.callback(metrics.publish)

    @property
    def places(self) -> int:
        """How many tasks or calls can be under way at once."""
        return max(self.cpus, THREADS_ON_GPU * gpu_places())

    @property
    def cpus(self) -> int:
        return max(int(ray.cluster_resources().get("CPU", 1)), 1)

    def submit(self, function: Callable[..., Any], *args: Any, returns: int = 1, retries: int = RETRIES) -> Any:
        return _task.options(name=function.__name__, num_returns=returns, max_retries=retries).remote(function, *args)

    def share(self, value: object) -> Any:
        return ray.put(value)

    def on_other_nodes(self, function: Callable[..., Any], *args: Any) -> dict[str, Any]:
        """The result from each node, by address, that can run work and is not the driver's."""
        futures, here = {}, ray.get_runtime_context().get_node_id()
        for node in ray.nodes():
            if node["Alive"] and node["NodeID"] != here and {"CPU", "GPU"} & node["Resources"].keys():
                pinned = NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)  # soft, since it may be leaving
                future = _task.options(num_cpus=0, scheduling_strategy=pinned).remote(function, *args)
                futures[f"{node['NodeManagerAddress']} ({node['NodeID'][:8]})"] = future
        return {node: self.result(future) for node, future in futures.items()}

    def first_done(self, futures: Sequence[Any], seconds: float) -> Any:
        """None if none is done in time."""
        metrics.publish()
        return next(iter(ray.wait(list(futures), timeout=seconds, fetch_local=False)[0]), None)

    def result(self, future: Any) -> Any:
        try:
            return ray.get(future)
        except RayTaskError as error:
            cause: BaseException = error
            while isinstance(cause, RayTaskError):
                cause = cause.cause
            if isinstance(cause, RayError):
                raise WorkerError(f"a task lost its input: {cause}") from None
            raise (cause if isinstance(cause, RestoreError) else error) from None
        except RayError as error:
            raise WorkerError(f"a worker kept dying, perhaps for lack of memory: {error}") from None

    def pool(self, calls: int, build: Callable[..., Callable[..., Any]], *args: Any) -> closing[Pool]:
        """For calls to `build(has_gpu, *args)`."""
        return closing(Pool(calls, (build, *args), self.submit))
