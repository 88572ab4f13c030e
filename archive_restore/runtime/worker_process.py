"""A local worker as the driver sees it: one process, which loky starts and watches.

A crash breaks a whole loky pool, so each process has a pool to itself and takes no other task down with it.
"""

from __future__ import annotations

import multiprocessing
import multiprocessing.resource_tracker
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from typing import Any

from loky import ProcessPoolExecutor

from archive_restore.errors import RestoreError
from archive_restore.runtime import worker_side
from archive_restore.runtime.process_settings import WORKER_ENVIRONMENT
from archive_restore.runtime.worker_side import Surroundings

START_ATTEMPTS = 3
_STARTING_ENVIRONMENT = {
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # or loky takes a loaded model for a leak, and replaces the process
    "PYTHONSAFEPATH": "1",  # a file in the working folder must not stand in for a module
}


class WorkerDiedError(Exception):
    """The process ended while it was running a call."""


class WorkerProcess:
    """The process starts with the first call, and again after it has died. One thread at a time may call it."""

    def __init__(self, gpu: str | None = None) -> None:
        self.gpu = gpu
        self._environment = WORKER_ENVIRONMENT | ({} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu})
        self._lock = threading.Lock()  # `stop` comes from another thread
        self._stopped = False
        self._pool: ProcessPoolExecutor | None = None
        self._lifeline: tuple[Any, ...] = ()
        self._joined: Surroundings | None = None

    @property
    def is_started(self) -> bool:
        return self._pool is not None

    def run(self, surroundings: Surroundings, function: Callable[..., None], *args: Any) -> None:
        self._get_ready(surroundings)
        try:
            self._call(function, *args)
        except BrokenExecutor:
            self._end_process()
            raise WorkerDiedError from None

    def stop(self) -> None:
        """Kills the process for good, whatever it is doing."""
        self._stopped = True
        self._end_process()

    def _get_ready(self, surroundings: Surroundings) -> None:
        """Hears from the process first, so that no task is blamed for one that died idle or cannot start."""
        for _ in range(START_ATTEMPTS):
            try:
                if self._joined is surroundings:
                    self._call(os.getpid)
                else:
                    environment = surroundings.environment | self._environment
                    self._call(worker_side.join_run, replace(surroundings, environment=environment))
                    self._joined = surroundings
                return
            except BrokenExecutor:
                self._end_process()
        raise RestoreError(f"a worker process ended as it started, {START_ATTEMPTS} times in a row")

    def _call(self, function: Callable[..., object], *args: Any) -> None:
        with self._lock:
            if self._stopped:
                raise WorkerDiedError
            if self._pool is None:
                self._pool = self._new_pool()
            running = self._pool.submit(function, *args)
        running.result()

    def _new_pool(self) -> ProcessPoolExecutor:
        _hide_ctrl_c_from_children()
        self._lifeline = multiprocessing.Pipe(duplex=False)
        reading_end, _ = self._lifeline
        return ProcessPoolExecutor(
            max_workers=1,
            initializer=worker_side.begin,
            initargs=(reading_end,),
            env=self._environment | _STARTING_ENVIRONMENT,
        )

    def _end_process(self) -> None:
        with self._lock:
            if self._pool is not None:
                self._pool.shutdown(kill_workers=True)
            for end in self._lifeline:
                end.close()
            self._pool = None
            self._joined = None


def _hide_ctrl_c_from_children() -> None:
    """A process inherits this thread's blocked signals, so Ctrl-C draws no traceback from one that is starting."""
    if hasattr(signal, "pthread_sigmask"):
        multiprocessing.resource_tracker.ensure_running()  # loky would start it later, which unblocks the signal
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
