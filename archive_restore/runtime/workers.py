"""What a stage sees of the runtime. Ray starts only when there is work, so a run with nothing new is quick."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from archive_restore.errors import WorkerError
from archive_restore.meters import observe
from archive_restore.runtime.progress import Progress

if TYPE_CHECKING:
    from archive_restore.runtime.session import Session

Item = TypeVar("Item")

TASKS_PER_CORE = 2
RETRIES = 4  # for work whose worker or node dies
PULSE_SECONDS = 2  # how often a waiting driver looks whether the cluster has grown
# At the default, looking for cycles takes a third of importing torch, and rereads every scan's record many times.
GC_THRESHOLD = 200_000
STAGES = {
    "ingest": "Reading scans", "sides": "Pairing sides", "embed": "Describing edges", "index": "Indexing",
    "search": "Searching", "assemble": "Assembling", "draw": "Drawing", "verify": "Checking",
}  # fmt: skip


class Workers(ExitStack):
    def __init__(
        self, cpus: int | None = None, progress: Progress | None = None, metrics_port: int | None = None
    ) -> None:
        super().__init__()
        self._cpus, self._metrics_port, self.progress = cpus, metrics_port, progress or Progress(shown=False)
        self.on_start: Callable[[Session], None] = lambda _: None

    @cached_property
    def executor(self) -> Session:
        from archive_restore.runtime.session import Session

        session = Session(self, self._cpus, self._metrics_port)
        self.on_start(session)
        return session

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        return self.executor.result(self.executor.submit(function, *args))

    def finished(
        self, stage: str, items: Sequence[Item], start: Callable[[Item], Any], number: int = 0, ordered: bool = False
    ) -> Iterator[tuple[Item, Any]]:
        """Starts a task for each item, a few at a time, and yields each item with its future once that is done.

        More are started than there are cores, and those that wait tell an autoscaler to add nodes.
        """
        if not items:
            return
        waiting, running, left = iter(items), dict[Any, tuple[Item, float]](), len(items)
        label = f"Round {number}: {STAGES[stage].lower()}" if number else STAGES[stage]
        with self.progress.bar(label, left) as advance:
            while left:
                room = max(TASKS_PER_CORE * self.executor.places + 1 - len(running), 0)
                running |= {start(item): (item, time.monotonic()) for item in islice(waiting, room)}
                observe("stage_items_pending", left, label=stage)
                if future := self.executor.first_done(list(running)[: 1 if ordered else None], PULSE_SECONDS):
                    (item, began), left = running.pop(future), left - 1
                    observe("stage_items_done", 1, label=stage)
                    observe("stage_items_pending", left, label=stage)
                    observe("stage_latency_seconds", time.monotonic() - began, label=stage)
                    yield item, future
                    advance()

    def results(
        self, stage: str, items: Sequence[Item], start: Callable[[Item], Any], number: int = 0
    ) -> Iterator[tuple[Item, Any]]:
        return ((item, self.executor.result(future)) for item, future in self.finished(stage, items, start, number))

    def pooled(self, stage: str, calls: Mapping[Item, Sequence[Any]], *plan: Any) -> Iterator[tuple[Item, Any]]:
        """Like `results`, on a pool of actors. If one dies, a new pool goes on with what is left of the cluster."""
        waiting, failures = dict(calls), 0
        while waiting:
            try:
                with self.executor.pool(len(waiting), *plan) as pool:
                    for item, result in self.results(stage, list(waiting), lambda item: pool.submit(*calls[item])):
                        del waiting[item]
                        failures = 0
                        yield item, result
            except WorkerError:
                observe("retries", 1, label="worker")
                if (failures := failures + 1) > RETRIES:
                    raise
