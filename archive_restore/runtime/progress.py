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
        columns = (
            rich.progress.TextColumn("{task.description:<24}"),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeRemainingColumn(),
            rich.progress.TextColumn("left {task.fields[note]}"),
        )
        began = logged = time.monotonic()
        live = self.console.is_terminal
        with rich.progress.Progress(*columns, console=self.console, transient=True, disable=not live) as bars:
            task = bars.add_task(label, total=total, completed=done, note="")

            def advance(note: str = "") -> None:
                nonlocal logged
                bars.update(task, advance=1, note=note)
                if not live and time.monotonic() - logged > LOG_EVERY_SECONDS:
                    logged, steps = time.monotonic(), int(bars.tasks[0].completed)
                    left = timedelta(seconds=round((logged - began) / (steps - done) * (total - steps)))
                    self.console.print(f"{label:<24} {steps}/{total}, {left} left {note}".rstrip())

            yield advance
        self.console.print(f"{label:<24} done in {time.monotonic() - began:.1f} s")
