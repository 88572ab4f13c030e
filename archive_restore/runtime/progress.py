"""Progress with a time left: bars on a terminal, a line now and then in a log."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import rich.progress
from rich.console import Console

LOG_EVERY_SECONDS = 10
TITLE_WIDTH = 24


class Progress:
    def __init__(self, shown: bool = True) -> None:
        # A job's log is a file, whatever the environment of the cluster says of colours.
        self.console = Console(
            stderr=True,
            force_terminal=sys.stderr.isatty(),
            quiet=not shown,
            markup=False,
            highlight=False,
            soft_wrap=True,
        )

    @contextmanager
    def bar(self, label: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
        """Yields a function to call after each step, with an optional note to show."""
        title = label.ljust(TITLE_WIDTH)
        began = time.monotonic()
        if self.console.is_terminal:
            with _live_bar(self.console, title, total, done) as advance:
                yield advance
        else:
            yield _LogLines(self.console, title, total, done).advance
        self.console.print(f"{title} done in {time.monotonic() - began:.1f} s")


@contextmanager
def _live_bar(console: Console, title: str, total: int, done: int) -> Iterator[Callable[..., None]]:
    columns = (
        rich.progress.TextColumn("{task.description}"),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeRemainingColumn(),
        rich.progress.TextColumn("left {task.fields[note]}"),
    )
    with rich.progress.Progress(*columns, console=console, transient=True) as bars:
        task = bars.add_task(title, total=total, completed=done, note="")
        yield lambda note="": bars.update(task, advance=1, note=note)


class _LogLines:
    def __init__(self, console: Console, title: str, total: int, done: int) -> None:
        self._console = console
        self._title = title
        self._total = total
        self._done_before = done
        self._done = done
        self._began = time.monotonic()
        self._last_logged = self._began

    def advance(self, note: str = "") -> None:
        self._done += 1
        now = time.monotonic()
        if now - self._last_logged <= LOG_EVERY_SECONDS:
            return
        self._last_logged = now
        seconds_per_step = (now - self._began) / (self._done - self._done_before)
        left = timedelta(seconds=round(seconds_per_step * (self._total - self._done)))
        self._console.print(f"{self._title} {self._done}/{self._total}, {left} left {note}".rstrip())
