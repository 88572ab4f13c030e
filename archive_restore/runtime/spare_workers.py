"""Workers that wait a while after a run, so that a program's next call finds its libraries imported."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass

from archive_restore.runtime.worker_process import WorkerProcess

KEPT_SECONDS = 60  # each holds some hundreds of megabytes
# Variables that take effect only as a process starts or imports a library. Others are renewed with every run.
_READ_AT_START = ("CUDA_", "NUMBA_", "PYTHON", "VIPS_")


@dataclass(frozen=True)
class _Spare:
    worker: WorkerProcess
    started_with: dict[str, str]
    dismissal: threading.Timer


class SpareWorkers:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Also for a fork of the driver, which has none of the threads that talk to the workers."""
        self._lock = threading.Lock()
        self._spares: dict[WorkerProcess, _Spare] = {}

    def keep(self, worker: WorkerProcess, environment: Mapping[str, str]) -> None:
        dismissal = threading.Timer(KEPT_SECONDS, self._dismiss, [worker])
        dismissal.daemon = True
        with self._lock:
            self._spares[worker] = _Spare(worker, _start_variables(environment), dismissal)
        dismissal.start()

    def take(self, environment: Mapping[str, str]) -> WorkerProcess | None:
        """The worker that was kept last, of those that would start the same in this environment."""
        wanted = _start_variables(environment)
        with self._lock:
            fitting = [spare for spare in self._spares.values() if spare.started_with == wanted]
            if not fitting:
                return None
            spare = self._spares.pop(fitting[-1].worker)
        spare.dismissal.cancel()
        return spare.worker

    def _dismiss(self, worker: WorkerProcess) -> None:
        with self._lock:
            spare = self._spares.pop(worker, None)
        if spare:
            worker.stop()


def _start_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}


SPARE_WORKERS = SpareWorkers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=SPARE_WORKERS.forget)
