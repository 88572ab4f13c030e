"""Calls to a model that is built once: on a pool of GPU actors, which grows with the cluster, or else as tasks."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import ray

from archive_restore.errors import SettingsError
from archive_restore.runtime.metrics import publish

SHARE_VARIABLE = "ARCHIVE_RESTORE_GPU_SHARE"
THREADS_ON_GPU = 3  # so that reading goes on while the GPU works
CALLS_PER_NEW_GPU = 16  # with this many waiting for each actor, another GPU is worth asking for


class _Holder:
    """An actor that builds one callable, for the device that Ray gave it, and keeps it."""

    def __init__(self) -> None:
        self.held: Callable[..., Any] | None = None
        self.building = threading.Lock()

    def ready(self) -> None:
        """Returns once the actor has been placed."""

    def call(self, plan: tuple[Any, ...], *args: Any) -> Any:
        """Built here and not in `__init__`, so that an error in building reaches the driver as itself."""
        with self.building:
            self.held = self.held or plan[0](bool(ray.get_gpu_ids()), *plan[1:])
        try:
            return self.held(*args)
        finally:
            publish()


_actor: Any = ray.remote(_Holder)


@lru_cache(maxsize=2)
def _built(build: Callable[..., Callable[..., Any]], *args: Any) -> Callable[..., Any]:
    return build(False, *args)


def _on_a_core(plan: tuple[Any, ...], *args: Any) -> Any:
    """An ordinary worker keeps the model too, and has imported much already; a new actor would take seconds."""
    return _built(*plan)(*args)


def _unfinished(futures: list[Any]) -> list[Any]:
    return ray.wait(futures, num_returns=len(futures), timeout=0, fetch_local=False)[1] if futures else []


def gpu_share() -> float | None:
    """The share of a GPU that each actor takes, if the operator has stated one."""
    stated = os.environ.get(SHARE_VARIABLE)
    try:
        if stated and not 0 < float(stated) <= 1:
            raise ValueError
    except ValueError:
        raise SettingsError(f"{SHARE_VARIABLE} must be above 0 and at most 1, not {stated!r}") from None
    return float(stated) if stated else None


def gpu_places() -> int:
    return int(ray.cluster_resources().get("GPU", 0)) * int(1 / (gpu_share() or 1))


class Pool:
    """One actor on each GPU or share of one.

    While much work is waiting, one more GPU actor stands by unplaced: that is how an autoscaler learns of the need.
    """

    def __init__(self, calls: int, plan: tuple[Any, ...], submit_task: Callable[..., Any]) -> None:
        self.calls_left, self.plan, self.submit_task, self.begun = calls, ray.put(plan), submit_task, False
        self.on_gpus: dict[Any, list[Any]] = {}  # each actor with its unfinished calls
        self.standing_by: dict[Any, Any] = {}  # by the future that tells when it is placed

    def submit(self, *args: Any) -> Any:
        self._grow()
        self.calls_left, self.begun = self.calls_left - 1, True
        if not (busy := self.on_gpus):
            return self.submit_task(_on_a_core, self.plan, *args)
        for queue in busy.values():
            queue[:] = _unfinished(queue)
        idlest = min(busy, key=lambda actor: len(busy[actor]))
        busy[idlest].append(idlest.call.remote(self.plan, *args))
        return busy[idlest][-1]

    def close(self) -> None:
        """An idle actor is asked to leave, so that it sends its last metrics."""
        for actor, queue in self.on_gpus.items():
            if _unfinished(queue):
                ray.kill(actor)
            else:
                actor.__ray_terminate__.remote()
        for actor in self.standing_by.values():
            ray.kill(actor)

    def _grow(self) -> None:
        # They reserve no core, so that another job's tasks cannot keep one of them waiting.
        options = {"num_cpus": 0, "scheduling_strategy": "SPREAD"}
        places, long_queue = gpu_places(), self.calls_left > CALLS_PER_NEW_GPU * max(len(self.on_gpus), 1)
        wanted = min(places, len(self.on_gpus) + self.calls_left) + bool(long_queue and (places or gpu_share()))
        for _ in range(wanted - len(self.on_gpus) - len(self.standing_by)):
            actor = _actor.options(num_gpus=gpu_share() or 1, max_concurrency=THREADS_ON_GPU, **options).remote()
            self.standing_by[actor.ready.remote()] = actor
        # The first call waits a little for free GPUs; if other jobs hold them all, the work starts on the cores.
        first = places and not self.begun
        count = min(places, len(self.standing_by)) if first else len(self.standing_by)
        for future in (
            ray.wait(list(self.standing_by), num_returns=count, timeout=15 if first else 0)[0] if count else ()
        ):
            self.on_gpus[self.standing_by.pop(future)] = []
