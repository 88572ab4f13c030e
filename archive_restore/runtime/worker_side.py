"""What runs inside a local worker's process."""

from __future__ import annotations

import atexit
import gc
import os
import pickle
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle

from archive_restore.errors import RestoreError
from archive_restore.meters import Observations, drain
from archive_restore.runtime.process_settings import GC_THRESHOLD
from archive_restore.runtime.value_files import read_value, write_value


@dataclass(frozen=True)
class Surroundings:
    """What a process takes from the driver when it joins a run, since it may have served an earlier one."""

    scratch_folder: Path
    working_folder: Path
    environment: dict[str, str]
    import_path: list[str]


@dataclass(frozen=True)
class StoredArgument:
    """Stands in a call for the value of a future."""

    path: Path


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    arguments: list[Any]
    outputs: list[Path]


@dataclass(frozen=True)
class Outcome:
    error: BaseException | None
    observations: Observations


_scratch_folder: Path | None = None


def begin(lifeline: Connection) -> None:
    """Runs first in a new process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to act on
    gc.set_threshold(GC_THRESHOLD)
    _silence_output()
    atexit.register(os._exit, 0)  # there is nothing to save, and the driver would wait while torch is taken apart
    threading.Thread(target=_end_with_the_driver, args=(lifeline,), daemon=True).start()


def _silence_output() -> None:
    """Decoders print their complaints, which would break into the progress bars. Errors travel in an `Outcome`."""
    with Path(os.devnull).open("wb") as nowhere:
        for stream in (sys.stdout, sys.stderr):
            if stream is not None:
                os.dup2(nowhere.fileno(), stream.fileno())


def _end_with_the_driver(lifeline: Connection) -> None:
    """The driver never writes to the lifeline, so reading returns only when it has gone, however it went."""
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    if _scratch_folder:
        shutil.rmtree(_scratch_folder, ignore_errors=True)
    os._exit(1)


def join_run(surroundings: Surroundings) -> None:
    global _scratch_folder
    _scratch_folder = surroundings.scratch_folder
    os.chdir(surroundings.working_folder)
    for name in os.environ.keys() - surroundings.environment.keys():
        del os.environ[name]
    os.environ.update(surroundings.environment)
    sys.path[:] = surroundings.import_path


def run_calls(files: Sequence[tuple[Path, Path]]) -> None:
    """Runs the call in each pair's first file, all at once, and writes its `Outcome` to the second.

    Nothing long goes back through the pipe, where the driver would wait for ever for the rest of a message whose
    sender was killed.
    """
    if len(files) == 1:
        _run_call(*files[0])
        return
    with ThreadPoolExecutor(len(files)) as threads:
        for running in [threads.submit(_run_call, *pair) for pair in files]:
            running.result()


def _run_call(call_path: Path, outcome_path: Path) -> None:
    failure = None
    try:
        _compute(read_value(call_path))
    except BaseException as error:
        failure = _fit_to_send(error)
    write_value(outcome_path, Outcome(failure, drain()))


def _compute(call: Call) -> None:
    arguments = [read_value(given.path) if isinstance(given, StoredArgument) else given for given in call.arguments]
    returned = call.function(*arguments)
    values = [returned] if len(call.outputs) == 1 else returned
    for path, value in zip(call.outputs, values, strict=True):
        write_value(path, value)


def _fit_to_send(error: BaseException) -> BaseException:
    """Pickling loses the traceback, and some libraries' errors do not survive it at all."""
    trace = "In a worker:\n" + "".join(traceback.format_exception(error))
    try:
        copy: BaseException = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return RuntimeError(trace)
    if not isinstance(copy, RestoreError):
        copy.add_note(trace)
    return copy
