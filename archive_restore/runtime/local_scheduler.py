"""Gives each local task to a free worker once its inputs and its memory are there, and again if the worker dies."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from archive_restore.errors import WorkerError
from archive_restore.meters import observe, observe_all
from archive_restore.runtime.gpus import THREADS_ON_GPU
from archive_restore.runtime.value_files import read_value
from archive_restore.runtime.worker_process import WorkerDiedError, WorkerProcess
from archive_restore.runtime.worker_side import Outcome, Surroundings, run_calls


class FileFuture:
    """A value in a scratch file, which is deleted with the last reference to this object."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.done = False
        self.error: BaseException | None = None
        weakref.finalize(self, _delete, path)


def _delete(path: Path) -> None:
    with suppress(OSError):  # never written, or on Windows still mapped; it then goes with its folder
        path.unlink()


@dataclass(eq=False)
class Task:
    name: str
    call: FileFuture
    outcome: FileFuture
    inputs: list[FileFuture]
    outputs: list[FileFuture]
    retries_left: int
    memory_bytes: int  # no more than the scheduler has
    needs_gpu: bool

    @property
    def is_ready(self) -> bool:
        return all(future.done for future in self.inputs)

    @property
    def input_error(self) -> BaseException | None:
        return next((future.error for future in self.inputs if future.error), None)

    def finish(self, error: BaseException | None) -> None:
        self.inputs = []
        for future in self.outputs:
            future.error = error
            future.done = True


class Scheduler:
    """Tasks start in the order that they came. A thread attends each worker while it is busy."""

    def __init__(self, surroundings: Surroundings, memory_bytes: int) -> None:
        self.memory_bytes = memory_bytes
        self._bytes_in_use = 0
        self._surroundings = surroundings
        self._changed = threading.Condition()
        self._waiting: list[Task] = []
        self._idle: list[WorkerProcess] = []  # the last worked most recently, and so has imported the most
        self._busy: set[WorkerProcess] = set()

    def add_worker(self, worker: WorkerProcess) -> None:
        """It is called on only when those before it are busy."""
        with self._changed:
            self._idle.insert(0, worker)
            self._dispatch()

    def add_task(self, task: Task) -> None:
        with self._changed:
            self._waiting.append(task)
            self._dispatch()

    def first_done(self, futures: Sequence[FileFuture], seconds: float) -> FileFuture | None:
        with self._changed:
            return self._changed.wait_for(lambda: next((future for future in futures if future.done), None), seconds)

    def release(self, workers: Sequence[WorkerProcess]) -> list[WorkerProcess]:
        """Takes these workers away. The busy ones are killed; the idle ones are returned, the last used last."""
        with self._changed:
            idle = [worker for worker in self._idle if worker in workers]
            busy = self._busy.intersection(workers)
            self._idle = [worker for worker in self._idle if worker not in workers]
            self._busy -= busy
            self._cancel_stranded_tasks()
        for worker in busy:
            worker.stop()
        return idle

    def _cancel_stranded_tasks(self) -> None:
        workers = [*self._idle, *self._busy]
        stranded = [task for task in self._waiting if not any(_suits(worker, task) for worker in workers)]
        for task in stranded:
            self._waiting.remove(task)
            task.finish(WorkerError(f"{task.name} was cancelled"))
        self._changed.notify_all()

    def _dispatch(self) -> None:
        for worker in self._idle[::-1]:
            ready = (task for task in self._waiting if _suits(worker, task) and task.is_ready)
            tasks = list(islice(ready, THREADS_ON_GPU if worker.gpu else 1))
            needed_bytes = sum(task.memory_bytes for task in tasks)
            if not tasks or self._bytes_in_use + needed_bytes > self.memory_bytes:
                continue  # no smaller task goes first, or a large one might wait for ever
            self._bytes_in_use += needed_bytes
            for task in tasks:
                self._waiting.remove(task)
            self._idle.remove(worker)
            self._busy.add(worker)
            threading.Thread(target=self._attend, args=(worker, tasks), daemon=True).start()

    def _attend(self, worker: WorkerProcess, tasks: list[Task]) -> None:
        errors = self._run(worker, tasks)
        with self._changed:
            for task in tasks:
                self._bytes_in_use -= task.memory_bytes
                self._conclude(task, errors[task])
            if worker in self._busy:
                self._busy.remove(worker)
                self._idle.append(worker)
            else:
                self._cancel_stranded_tasks()
            self._dispatch()
            self._changed.notify_all()

    def _run(self, worker: WorkerProcess, tasks: list[Task]) -> dict[Task, BaseException | None]:
        """Each task's error, if any. A task with a failed input fails in the same way, without running."""
        errors = {task: task.input_error for task in tasks}
        runnable = [task for task in tasks if errors[task] is None]
        if not runnable:
            return errors
        try:
            worker.run(self._surroundings, run_calls, [(task.call.path, task.outcome.path) for task in runnable])
            for task in runnable:
                outcome: Outcome = read_value(task.outcome.path)
                observe_all(outcome.observations)
                errors[task] = outcome.error
        except BaseException as error:  # the driver waits for these tasks, so it must hear of anything
            errors |= dict.fromkeys(runnable, error)
        return errors

    def _conclude(self, task: Task, error: BaseException | None) -> None:
        if not isinstance(error, WorkerDiedError):
            task.finish(error)
        elif task.retries_left:
            observe("retries", 1, label="worker")
            task.retries_left -= 1
            self._waiting.insert(0, task)
        else:
            task.finish(WorkerError(f"a worker kept dying, perhaps for lack of memory, in {task.name}"))


def _suits(worker: WorkerProcess, task: Task) -> bool:
    return task.needs_gpu == (worker.gpu is not None)
