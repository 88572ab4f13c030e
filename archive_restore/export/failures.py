"""Keeps one output's failure from taking the others with it."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from archive_restore.errors import DamageError, RestoreError, StorageError

Item = TypeVar("Item")

TASK_RETRIES = 1  # a worker may die through no fault of its task, but hardly twice

log = logging.getLogger(__name__)


class Failure(NamedTuple):
    file: str  # that was not written
    cause: str


class Failures:
    def __init__(self) -> None:
        self.found: list[Failure] = []
        self._archive_error: RestoreError | None = None

    def add(self, file: str, error: Exception) -> None:
        last_line = str(error).strip().rpartition("\n")[2]  # a task's error may come with its traceback
        cause = last_line if isinstance(error, RestoreError) else f"{type(error).__name__}: {last_line}"
        self.found.append(Failure(file, cause))
        log.debug("%s was not written", file, exc_info=error)
        if isinstance(error, DamageError | StorageError):
            self._archive_error = self._archive_error or error

    @contextmanager
    def making(self, file: str) -> Iterator[None]:
        """Whatever goes wrong within is that file's failure."""
        try:
            yield
        except Exception as error:
            self.add(file, error)

    def outcomes(
        self,
        batch: Sequence[Item],
        wait: Callable[[], Sequence[Any]],
        redo: Callable[[Sequence[Item]], Sequence[Any]],
        file_of: Callable[[Item], str],
    ) -> Iterator[tuple[Item, Any]]:
        """Each item of a task with its result. A task that fails is redone in halves, until the cause stands alone."""
        try:
            results = wait()
        except Exception as error:
            if len(batch) == 1 or isinstance(error, StorageError):  # storage that is away would fail every half
                for item in batch:
                    self.add(file_of(item), error)
                return
        else:
            yield from zip(batch, results, strict=True)
            return
        middle = len(batch) // 2
        for half in (batch[:middle], batch[middle:]):
            yield from self.outcomes(half, partial(redo, half), redo, file_of)

    def raise_for_storage(self) -> None:
        """A damaged archive or failing storage needs a person's attention, so the export must not pass for done."""
        if self._archive_error:
            more = f" and {len(self.found) - 1:,} more" if len(self.found) > 1 else ""
            unwritten = f"Everything was exported but {self.found[0].file}{more}."
            raise type(self._archive_error)(f"{self._archive_error}\n{unwritten}") from self._archive_error
