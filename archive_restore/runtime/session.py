"""Tasks and actor pools on Ray: the cluster that `RAY_ADDRESS` names, one already joined, or a private one."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from archive_restore.errors import RestoreError, WorkerError
from archive_restore.runtime.private import private_ray
from archive_restore.runtime.workers import RETRIES

# One thread a worker: the cores are shared out by task, and sums come out the same on any machine size.
_WORKER_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VIPS_CONCURRENCY", "OPENCV_FOR_THREADS_NUM"), "1"
)
# Or glibc hands each array of a few megabytes back to the kernel, and the next one is faulted in afresh.
_WORKER_ENVIRONMENT |= {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20)}


def _call(function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)


class _Holder:
    """An actor that builds one callable, for the device that Ray gave it, and keeps it."""

    held: Callable[..., Any] | None = None

    def call(self, plan: tuple[Any, ...], *args: Any) -> Any:
        """Built here and not in `__init__`, so that an error in building reaches the driver as itself."""
        self.held = self.held or plan[0](bool(ray.get_gpu_ids()), *plan[1:])
        return self.held(*args)


_task = ray.remote(_call)
_actor: Any = ray.remote(_Holder)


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
    def __init__(self, stack: ExitStack, cpus: int | None) -> None:
        if not ray.is_initialized():
            address = os.environ.get("RAY_ADDRESS", "local")
            stack.enter_context(
                private_ray(cpus, _WORKER_ENVIRONMENT) if address in ("", "local") else _joined(address)
            )

    @property
    def cpus(self) -> int:
        return max(int(ray.cluster_resources().get("CPU", 1)), 1)

    def submit(self, function: Callable[..., Any], *args: Any, returns: int = 1, retries: int = RETRIES) -> Any:
        return _task.options(name=function.__name__, num_returns=returns, max_retries=retries).remote(function, *args)

    def share(self, value: object) -> Any:
        return ray.put(value)

    def first_done(self, futures: Sequence[Any]) -> Any:
        return ray.wait(list(futures), fetch_local=False)[0][0]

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

    @contextmanager
    def pool(self, most: int, build: Callable[..., Callable[..., Any]], *args: Any) -> Iterator[Callable[..., Any]]:
        """Actors that each hold `build(has_gpu, *args)`: one a GPU, or one a core. Yields a way to submit to them."""
        gpus = int(ray.cluster_resources().get("GPU", 0))
        # They reserve no core, so that another job's tasks cannot keep one of them waiting.
        options = {"num_cpus": 0, "num_gpus": min(gpus, 1), "scheduling_strategy": "SPREAD"}
        actors = [_actor.options(**options).remote() for _ in range(min(most, gpus or self.cpus))]
        plan = ray.put((build, *args))
        busy: list[list[Any]] = [[] for _ in actors]

        def submit(*call_args: Any) -> Any:
            for queue in busy:
                queue[:] = ray.wait(queue, num_returns=len(queue), timeout=0, fetch_local=False)[1] if queue else []
            idlest = min(range(len(actors)), key=lambda i: len(busy[i]))
            busy[idlest].append(actors[idlest].call.remote(plan, *call_args))
            return busy[idlest][-1]

        try:
            yield submit
        finally:
            for actor in actors:
                ray.kill(actor)
