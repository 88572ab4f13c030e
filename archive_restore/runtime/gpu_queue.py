"""Which calls go to a GPU: as many as keep it busy. The cores take the rest, so a GPU only ever adds to them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from archive_restore.runtime.executor import Future
from archive_restore.runtime.gpus import THREADS_ON_GPU

# Both are for each process on a GPU.
MOST_WAITING = 2 * THREADS_ON_GPU  # calls that are prepared and not answered. With more, the GPU is what they wait for
MOST_PROMISED = 32  # with those still being prepared, so that little is left for the GPU alone at the end


class _GpuCall(NamedTuple):
    prepared: Future
    answer: Future


class GpuQueue:
    """The unanswered calls of some processes on GPUs."""

    def __init__(self, done_among: Callable[[list[Future]], list[Future]], processes: int = 1) -> None:
        self._done_among = done_among
        self._processes = processes
        self._calls: list[_GpuCall] = []

    def add(self, prepared: Future, answer: Future) -> None:
        self._calls.append(_GpuCall(prepared, answer))

    def unanswered(self) -> int:
        answered = self._done_among([call.answer for call in self._calls])
        self._calls = [call for call in self._calls if call.answer not in answered]
        return len(self._calls)

    def has_room(self) -> bool:
        if self.unanswered() >= MOST_PROMISED * self._processes:
            return False
        waiting = self._done_among([call.prepared for call in self._calls])
        return len(waiting) < MOST_WAITING * self._processes
