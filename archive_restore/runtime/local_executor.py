"""The executor of one machine: worker processes that meet through pipes and scratch files, with no network."""

from __future__ import annotations

import itertools
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import loky

from archive_restore.meters import drain
from archive_restore.runtime.executor import RETRIES, Future, ModelBuilder, ModelPool
from archive_restore.runtime.gpu_queue import GpuQueue
from archive_restore.runtime.gpus import THREADS_ON_GPU, local_gpus, processes_per_gpu, report_unusable_gpu
from archive_restore.runtime.kept_models import ModelPlan, call_on_a_core, call_on_a_gpu, gpu_fault
from archive_restore.runtime.local_scheduler import FileFuture, Scheduler, Task
from archive_restore.runtime.machine_memory import memory_for_tasks
from archive_restore.runtime.spare_workers import SPARE_WORKERS
from archive_restore.runtime.value_files import read_value, write_value
from archive_restore.runtime.worker_process import WorkerProcess
from archive_restore.runtime.worker_side import Call, StoredArgument, Surroundings

LONGEST_WAIT_SECONDS = 0.5  # on Windows, Ctrl-C is noticed only between waits


class LocalExecutor:
    """An `Executor`. A process starts when a task finds the others busy, up to one for each of `cpus`."""

    def __init__(self, cpus: int | None = None, metrics_port: int | None = None) -> None:
        self.cpus = cpus or loky.cpu_count()
        self.gpus: list[str] | None = None  # looked for when a model needs them
        self._endpoint = None
        if metrics_port:
            from archive_restore.runtime.metrics_endpoint import MetricsEndpoint

            self._endpoint = MetricsEndpoint(metrics_port)
        self._file_numbers = itertools.count()
        self._surroundings = Surroundings(
            working_folder=Path.cwd(),
            scratch_folder=Path(tempfile.mkdtemp(prefix="archive-restore-")),
            environment=dict(os.environ),
            import_path=list(sys.path),
        )
        self.scheduler = Scheduler(self._surroundings, memory_for_tasks())
        self._workers = [SPARE_WORKERS.take(os.environ) or WorkerProcess() for _ in range(self.cpus)]
        for worker in self._workers:
            self.scheduler.add_worker(worker)

    @property
    def capacity(self) -> int:
        return self.cpus + THREADS_ON_GPU * len(self.gpus or ()) * processes_per_gpu()

    def submit(
        self,
        function: Callable[..., Any],
        *args: Any,
        returns: int = 1,
        retries: int = RETRIES,
        memory_bytes: int = 0,
        needs_gpu: bool = False,
    ) -> Future:
        outputs = [self._new_future() for _ in range(returns)]
        arguments = [StoredArgument(given.path) if isinstance(given, FileFuture) else given for given in args]
        task = Task(
            name=function.__name__,
            call=self.share(Call(function, arguments, [output.path for output in outputs])),
            outcome=self._new_future(),
            inputs=[given for given in args if isinstance(given, FileFuture)],
            outputs=outputs,
            retries_left=retries,
            memory_bytes=min(memory_bytes, self.scheduler.memory_bytes),
            needs_gpu=needs_gpu,
        )
        self.scheduler.add_task(task)
        return outputs[0] if returns == 1 else list(outputs)

    def share(self, value: object) -> Future:
        future = self._new_future()
        write_value(future.path, value)
        future.done = True
        return future

    def first_done(self, futures: Sequence[Future], seconds: float) -> Future | None:
        self._publish_metrics()
        return self.scheduler.first_done(futures, seconds)

    def result(self, future: Future) -> Any:
        while not future.done:
            self.scheduler.first_done([future], LONGEST_WAIT_SECONDS)
        if future.error:
            raise future.error
        return read_value(future.path)

    def on_other_nodes(self, function: Callable[..., Any], *args: Any) -> dict[str, Any]:
        return {}

    def pool(self, calls: int, build: ModelBuilder, *args: Any) -> ModelPool:
        if self.gpus is None:
            self.gpus = local_gpus()
        gpus = (self.gpus * processes_per_gpu())[:calls]
        return _LocalModelPool(self, ModelPlan(build, args), gpus)

    def close(self) -> None:
        with _deaf_to_ctrl_c():
            for worker in self.scheduler.release(self._workers):
                if worker.is_started:
                    SPARE_WORKERS.keep(worker, self._surroundings.environment)
            shutil.rmtree(self._surroundings.scratch_folder, ignore_errors=True)
            self._publish_metrics()
            if self._endpoint:
                self._endpoint.close()

    def _new_future(self) -> FileFuture:
        return FileFuture(self._surroundings.scratch_folder / str(next(self._file_numbers)))

    def _publish_metrics(self) -> None:
        if self._endpoint:
            self._endpoint.publish()
        else:
            drain()  # or they would pile up


class _LocalModelPool:
    """A `ModelPool` with a process of its own on each GPU or share of one."""

    def __init__(self, executor: LocalExecutor, plan: ModelPlan, gpus: Sequence[str]) -> None:
        self._executor = executor
        self._plan = executor.share(plan)
        self._is_checked = False
        self._gpu_workers = [WorkerProcess(gpu) for gpu in gpus]
        self._queue = GpuQueue(_done_among, processes=len(gpus))
        for worker in self._gpu_workers:
            executor.scheduler.add_worker(worker)

    def submit(self, prepare: Callable[..., Any], *args: Any) -> Future:
        if self._gpu_workers and not self._is_checked:
            self._give_up_unusable_gpus()
        if not (self._gpu_workers and self._queue.has_room()):
            return self._executor.submit(call_on_a_core, self._plan, prepare, *args)
        prepared = self._executor.submit(prepare, *args)
        answer = self._executor.submit(call_on_a_gpu, self._plan, prepared, retries=0, needs_gpu=True)
        self._queue.add(prepared, answer)
        return answer

    def close(self) -> None:
        with _deaf_to_ctrl_c():
            for worker in self._executor.scheduler.release(self._gpu_workers):
                worker.stop()
            self._gpu_workers = []

    def _give_up_unusable_gpus(self) -> None:
        fault = self._executor.result(self._executor.submit(gpu_fault, self._plan, retries=0, needs_gpu=True))
        self._is_checked = True
        if fault:
            report_unusable_gpu("this machine", fault)
            self._executor.gpus = []
            self.close()


def _done_among(futures: list[FileFuture]) -> list[FileFuture]:
    return [future for future in futures if future.done]


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A second Ctrl-C must not cut short the clearing up after the first."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
