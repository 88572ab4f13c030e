"""What a stage sees of the runtime. Ray starts only when there is work, so a run with nothing new is quick."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from archive_restore.errors import WorkerError
from archive_restore.runtime.progress import Progress

if TYPE_CHECKING:
    from archive_restore.runtime.session import Session

Item = TypeVar("Item")
TASKS_PER_CORE = 2
RETRIES = 4  # for work whose worker or node dies


class Workers(ExitStack):
    def __init__(self, cpus: int | None = None, progress: Progress | None = None) -> None:
        super().__init__()
        self._cpus, self.progress = cpus, progress or Progress(shown=False)

    @cached_property
    def ray(self) -> Session:
        from archive_restore.runtime.session import Session

        return Session(self, self._cpus)

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        return self.ray.result(self.ray.submit(function, *args))

    def finished(
        self, label: str, items: Sequence[Item], start: Callable[[Item], Any], ordered: bool = False
    ) -> Iterator[tuple[Item, Any]]:
        """Starts a task for each item, a few at a time, and yields each item with its future once that is done."""
        if not items:
            return
        waiting, running, room = iter(items), dict[Any, Item](), TASKS_PER_CORE * self.ray.cpus + 1
        with self.progress.bar(label, len(items)) as advance:
            for _ in items:
                running |= {start(item): item for item in islice(waiting, room - len(running))}
                future = self.ray.first_done(list(running)[: 1 if ordered else None])
                yield running.pop(future), future
                advance()

    def results(self, label: str, items: Sequence[Item], start: Callable[[Item], Any]) -> Iterator[tuple[Item, Any]]:
        return ((item, self.ray.result(future)) for item, future in self.finished(label, items, start))

    def pooled(self, label: str, calls: Mapping[Item, Sequence[Any]], *plan: Any) -> Iterator[tuple[Item, Any]]:
        """Like `results`, on a pool of actors. If one dies, a new pool goes on with what is left of the cluster."""
        waiting, failures = dict(calls), 0
        while waiting:
            try:
                with self.ray.pool(len(waiting), *plan) as submit:
                    for item, result in self.results(label, list(waiting), lambda item: submit(*calls[item])):
                        del waiting[item]
                        failures = 0
                        yield item, result
            except WorkerError:
                if (failures := failures + 1) > RETRIES:
                    raise
