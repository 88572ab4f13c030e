"""What a stage sees of the runtime. Workers start only when there is work, so a run with nothing new is quick."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Generic, TypeVar

from archive_restore.errors import WorkerError
from archive_restore.meters import observe
from archive_restore.runtime.executor import RETRIES, Executor, Future, ModelBuilder
from archive_restore.runtime.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

TASKS_PER_CORE = 2  # more than can run: those that wait tell an autoscaler to add nodes
PULSE_SECONDS = 2  # how often a waiting driver looks whether the cluster has grown
MOST_TOGETHER = 100  # results in one commit: a driver that never has to wait must still save its work
STAGES = {  # each one's label in the metrics, and its title in the log
    "ingest": "Reading scans",
    "recognise": "Recognising pieces",
    "sides": "Pairing sides",
    "embed": "Describing edges",
    "index": "Indexing",
    "search": "Searching",
    "assemble": "Assembling",
    "decoys": "Matching decoys",
    "straighten": "Straightening photographs",
    "tune": "Tuning the encoder",
    "draw": "Drawing",
    "verify": "Checking",
}


def start_executor(cpus: int | None, metrics_port: int | None) -> Executor:
    """Ray if this program has joined a cluster or is told of one; or else the processes of this machine."""
    address = os.environ.get("RAY_ADDRESS", "")
    if _has_joined_ray() or address not in ("", "local"):
        from archive_restore.runtime.ray_executor import RayExecutor

        return RayExecutor(address)
    from archive_restore.runtime.local_executor import LocalExecutor

    return LocalExecutor(cpus, metrics_port)


def _has_joined_ray() -> bool:
    ray = sys.modules.get("ray")  # whoever called `ray.init` has imported it
    return ray is not None and ray.is_initialized()


@dataclass(frozen=True)
class _Started(Generic[Item]):
    item: Item
    began: float


class Workers(ExitStack):
    """An executor that starts on first use and closes on exit, and the loops that feed it a stage's tasks."""

    def __init__(
        self, cpus: int | None = None, progress: Progress | None = None, metrics_port: int | None = None
    ) -> None:
        super().__init__()
        self._cpus = cpus
        self._metrics_port = metrics_port
        self.progress = progress or Progress(shown=False)
        self.on_start: Callable[[Executor], None] = lambda _: None
        self._awaited: list[Future] = []  # what `finished` would wait for next

    @cached_property
    def executor(self) -> Executor:
        executor = start_executor(self._cpus, self._metrics_port)
        self.callback(executor.close)
        self.on_start(executor)
        return executor

    def call(self, function: Callable[..., Any], *args: Any, memory_bytes: int = 0) -> Any:
        """Runs one task and waits for its result."""
        return self.executor.result(self.executor.submit(function, *args, memory_bytes=memory_bytes))

    def finished(
        self,
        stage: str,
        items: Sequence[Item],
        start: Callable[[Item], Future],
        number: int = 0,
        ordered: bool = False,
    ) -> Iterator[tuple[Item, Future]]:
        """Starts a task for each item, a few at a time, and yields each item with its future once that is done.

        `number` is the round's, for the log. With `ordered`, items come back in the order given.
        """
        if not items:
            return
        unstarted = iter(items)
        running: dict[Future, _Started[Item]] = {}
        pending = len(items)
        with self.progress.bar(_title(stage, number), pending) as advance:
            while pending:
                for item in islice(unstarted, self._room_beside(len(running))):
                    future = start(item)
                    running[future] = _Started(item, time.monotonic())
                observe("stage_items_pending", pending, label=stage)
                awaited = list(running)[:1] if ordered else list(running)
                future = self.executor.first_done(awaited, PULSE_SECONDS)
                if future is None:
                    continue
                started = running.pop(future)
                pending -= 1
                observe("stage_items_done", 1, label=stage)
                observe("stage_items_pending", pending, label=stage)
                observe("stage_latency_seconds", time.monotonic() - started.began, label=stage)
                self._awaited = list(running)[:1] if ordered else list(running)
                yield started.item, future
                advance()

    def results(
        self, stage: str, items: Sequence[Item], start: Callable[[Item], Future], number: int = 0
    ) -> Iterator[tuple[Item, Any]]:
        """Like `finished`, with each task's result."""
        for item, future in self.finished(stage, items, start, number):
            yield item, self.executor.result(future)

    def pooled(
        self, stage: str, calls: Mapping[Item, Sequence[Any]], build: ModelBuilder, *args: Any
    ) -> Iterator[tuple[Item, Any]]:
        """Like `results`, for calls to `build(has_gpu, *args)`. If a pool's process dies, a new pool goes on.

        A call is the function that prepares the model's input, followed by that function's arguments.
        """
        unanswered = dict(calls)
        failures_in_a_row = 0
        while unanswered:
            try:
                for item, result in self._from_one_pool(stage, dict(unanswered), build, args):
                    del unanswered[item]
                    failures_in_a_row = 0
                    yield item, result
            except WorkerError:
                observe("retries", 1, label="worker")
                failures_in_a_row += 1
                if failures_in_a_row > RETRIES:
                    raise

    def _from_one_pool(
        self, stage: str, calls: Mapping[Item, Sequence[Any]], build: ModelBuilder, args: Sequence[Any]
    ) -> Iterator[tuple[Item, Any]]:
        with closing(self.executor.pool(len(calls), build, *args)) as pool:
            yield from self.results(stage, list(calls), lambda item: pool.submit(*calls[item]))

    def together(self, results: Iterator[Result]) -> Iterator[list[Result]]:
        """What `results` or `pooled` yields, in lists of those that are ready at once, for one commit each.

        No result is held back to wait for another, and those that came before an error are yielded first.
        """
        ready: list[Result] = []
        try:
            for result in results:
                ready.append(result)
                if len(ready) == MOST_TOGETHER or not self._another_is_ready():
                    yield ready
                    ready = []
        except Exception:
            if ready:
                yield ready
            raise
        if ready:
            yield ready

    def _another_is_ready(self) -> bool:
        return bool(self._awaited) and self.executor.first_done(self._awaited, 0) is not None

    def _room_beside(self, running: int) -> int:
        return max(TASKS_PER_CORE * self.executor.capacity + 1 - running, 0)


def _title(stage: str, round_number: int) -> str:
    return f"Round {round_number}: {STAGES[stage].lower()}" if round_number else STAGES[stage]
