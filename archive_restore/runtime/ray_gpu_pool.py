"""Calls to a model on Ray: on a pool of GPU actors, which grows with the cluster, and as tasks beside it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError

from archive_restore.runtime.executor import Executor, Future
from archive_restore.runtime.gpu_queue import GpuQueue
from archive_restore.runtime.gpus import THREADS_ON_GPU, gpu_share, processes_per_gpu, report_unusable_gpu
from archive_restore.runtime.kept_models import ModelPlan, call_on_a_core, call_on_a_gpu, gpu_fault
from archive_restore.runtime.ray_metrics import publish

CALLS_PER_NEW_GPU = 16  # with this many waiting for each actor, another GPU is worth asking for
FIRST_GPU_WAIT_SECONDS = 15  # if other jobs hold every GPU for longer, the work starts on the cores


class _ModelHolder:
    """An actor. Its model is not built in `__init__`, so that an error in building reaches the driver as itself."""

    def node(self) -> str:
        """Returns once the actor has been placed."""
        return ray.util.get_node_ip_address()

    def gpu_fault(self, plan: ModelPlan) -> str | None:
        return gpu_fault(plan)

    def call(self, plan: ModelPlan, prepared: Any) -> Any:
        try:
            return call_on_a_gpu(plan, prepared)
        finally:
            publish()


_holder_actor: Any = ray.remote(_ModelHolder)


@dataclass
class _PlacedActor:
    handle: Any
    node: Future
    gpu_fault: Future | None  # None once the answer has been heard
    queue: GpuQueue = field(default_factory=lambda: GpuQueue(_done))

    def report_gpu_fault(self) -> None:
        if self.gpu_fault is None or not _done([self.gpu_fault]):
            return
        with suppress(RayError):  # the actor's calls fail in the same way, and are heard
            fault: Any = ray.get(self.gpu_fault)
            if fault:
                report_unusable_gpu(f"node {ray.get(self.node)}", fault)
        self.gpu_fault = None


def _done(futures: list[Future], wanted: int | None = None, seconds: float = 0) -> list[Future]:
    """Those that are done, after waiting at most `seconds` for the `wanted` number of them, or for all."""
    if not futures:
        return []
    done, _ = ray.wait(futures, num_returns=wanted or len(futures), timeout=seconds, fetch_local=False)
    return done


def gpu_slots() -> int:
    """How many actors the cluster's GPUs have room for."""
    return int(ray.cluster_resources().get("GPU", 0)) * processes_per_gpu()


class RayModelPool:
    """A `ModelPool` with one actor on each GPU or share of one.

    While much work is waiting, one more actor stands by unplaced: that is how an autoscaler learns of the need.
    """

    def __init__(self, executor: Executor, plan: ModelPlan, calls: int) -> None:
        self._executor = executor
        self._plan = executor.share(plan)
        self._calls_left = calls
        self._has_begun = False
        self._placed: list[_PlacedActor] = []
        self._standing_by: dict[Future, Any] = {}  # each actor, by the future that tells when it is placed

    def submit(self, prepare: Callable[..., Any], *args: Any) -> Future:
        slots = gpu_slots()
        self._ask_for_actors(self._actors_wanted(slots))
        self._take_up_placed_actors(slots)
        self._has_begun = True
        self._calls_left -= 1
        for actor in self._placed:
            actor.report_gpu_fault()
        idlest = min(self._placed, key=lambda actor: actor.queue.unanswered(), default=None)
        if idlest is None or not idlest.queue.has_room():
            return self._executor.submit(call_on_a_core, self._plan, prepare, *args)
        prepared = self._executor.submit(prepare, *args)
        answer = idlest.handle.call.remote(self._plan, prepared)
        idlest.queue.add(prepared, answer)
        return answer

    def close(self) -> None:
        """An idle actor is asked to leave, so that it sends its last metrics."""
        for actor in self._placed:
            actor.report_gpu_fault()
            if actor.queue.unanswered():
                ray.kill(actor.handle)
            else:
                actor.handle.__ray_terminate__.remote()
        for handle in self._standing_by.values():
            ray.kill(handle)

    def _actors_wanted(self, slots: int) -> int:
        with_work = min(slots, len(self._placed) + self._calls_left)
        queue_is_long = self._calls_left > CALLS_PER_NEW_GPU * max(len(self._placed), 1)
        may_get_gpus = slots > 0 or gpu_share() is not None
        return with_work + 1 if queue_is_long and may_get_gpus else with_work

    def _ask_for_actors(self, wanted: int) -> None:
        for _ in range(wanted - len(self._placed) - len(self._standing_by)):
            handle = _holder_actor.options(
                num_cpus=0,  # so that another job's tasks cannot keep it waiting
                num_gpus=gpu_share() or 1,
                max_concurrency=THREADS_ON_GPU,
                scheduling_strategy="SPREAD",
            ).remote()
            self._standing_by[handle.node.remote()] = handle

    def _take_up_placed_actors(self, slots: int) -> None:
        asked = list(self._standing_by)
        if slots and not self._has_begun:
            placed = _done(asked, wanted=min(slots, len(asked)), seconds=FIRST_GPU_WAIT_SECONDS)
        else:
            placed = _done(asked)
        for node in placed:
            handle = self._standing_by.pop(node)
            self._placed.append(_PlacedActor(handle, node, handle.gpu_fault.remote(self._plan)))
