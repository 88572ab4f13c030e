"""What every `Executor` must do. Each check takes the `Workers` and an empty folder.

Run as a script, it is a driver of its own, which reads the name of a check from each line and answers with a line.
With `--ray-init` it joins the cluster itself, as a user's program may.
"""

import json
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np
import pytest

from archive_restore.errors import ScanError, WorkerError
from archive_restore.runtime.executor import scatter
from archive_restore.runtime.workers import Workers

CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def count_start(folder):
    """How often a task has begun, this time included."""
    with (folder / "starts").open("ab") as file:
        file.write(b".")
        return file.tell()


def wait_for(path):
    while not path.exists():
        time.sleep(0.01)


@check
def tasks_run_in_another_process_with_one_thread(workers, folder):
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MALLOC_MMAP_THRESHOLD_")
    assert workers.call(lambda: os.getpid()) != os.getpid()
    assert workers.call(lambda: [os.environ[name] for name in names]) == ["1", "1", "33554432"]


@check
def futures_and_shared_values_are_arguments_and_a_task_may_return_several(workers, folder):
    executor = workers.executor
    numbers = executor.share(np.arange(300_000))
    head, tail = executor.submit(lambda values, cut: (values[:cut], values[cut:]), numbers, 10, returns=2)
    total = executor.submit(lambda *parts: [int(part.sum()) for part in parts], head, tail)
    assert executor.result(total) == [45, 299_999 * 150_000 - 45]
    assert executor.result(head).tolist() == list(range(10))


@check
def an_argument_is_taken_as_it_was_and_cannot_be_changed(workers, folder):
    executor = workers.executor
    labels = np.zeros(5)
    gate = executor.submit(wait_for, folder / "open")
    future = executor.submit(lambda _, values: (values.sum(), values.flags.writeable), gate, labels)
    labels += 1
    (folder / "open").touch()
    assert executor.result(future) == (0, False)


@check
def first_done_gives_the_finished_future_or_none(workers, folder):
    executor = workers.executor
    slow = executor.submit(wait_for, folder / "open")
    quick = executor.submit(lambda: 1)
    assert executor.first_done([slow, quick], 60) == quick
    assert executor.first_done([slow], 0.01) is None
    (folder / "open").touch()
    assert executor.result(slow) is None


@check
def an_error_arrives_as_itself_through_the_tasks_that_follow_and_is_not_retried(workers, folder):
    def refuse():
        count_start(folder)
        raise ScanError("not a scan")

    with pytest.raises(ScanError) as raised:
        workers.call(lambda value: value, workers.executor.submit(refuse))
    assert str(raised.value) == "not a scan"
    assert (folder / "starts").read_bytes() == b"."


@check
def a_bug_keeps_its_type_and_the_workers_traceback(workers, folder):
    def divide_by_nothing():
        return 1 / 0

    with pytest.raises(ZeroDivisionError) as raised:
        workers.call(divide_by_nothing)
    assert "in divide_by_nothing" in "".join(traceback.format_exception(raised.value))


@check
def a_task_whose_worker_dies_is_run_again(workers, folder):
    assert workers.call(lambda: os._exit(1) if count_start(folder) == 1 else "survived") == "survived"


@check
def a_task_that_keeps_killing_its_worker_fails_alone(workers, folder):
    def crash():
        count_start(folder)
        os._exit(1)

    executor = workers.executor
    innocent = executor.submit(wait_for, folder / "open", retries=0)
    guilty = executor.submit(crash, retries=1)
    follower = executor.submit(lambda value: value, guilty)
    for future in (guilty, follower):
        with pytest.raises(WorkerError):
            executor.result(future)
    (folder / "open").touch()
    assert executor.result(innocent) is None
    assert (folder / "starts").read_bytes() == b".."


@check
def a_task_that_declares_more_memory_than_there_is_still_runs(workers, folder):
    futures = [workers.executor.submit(lambda: "ran", memory_bytes=2**50) for _ in range(3)]
    assert [workers.executor.result(future) for future in futures] == ["ran"] * 3


@check
def a_scattered_task_gives_a_future_for_each_value_even_for_one(workers, folder):
    for count in (1, 3):
        futures = scatter(workers.executor, count, lambda stop: list(range(stop)), count)
        assert [workers.executor.result(future) for future in futures] == list(range(count))


@check
def ordered_work_comes_back_in_order(workers, folder):
    def start(item):
        return workers.executor.submit(lambda: wait_for(folder / "open") if item == 0 else (folder / "open").touch())

    assert [item for item, _ in workers.finished("ingest", range(4), start, ordered=True)] == [0, 1, 2, 3]


@check
def results_that_are_ready_come_together_and_none_waits_for_a_slow_one(workers, folder):
    executor = workers.executor
    futures = [executor.submit(int, number) for number in range(2)]
    assert [executor.result(future) for future in futures] == [0, 1]
    futures.append(executor.submit(wait_for, folder / "open"))
    together = workers.together(workers.results("assemble", range(3), futures.__getitem__))
    assert sorted(next(together)) == [(0, 0), (1, 1)]
    (folder / "open").touch()
    assert list(together) == [[(2, None)]]


@check
def a_result_is_handed_on_before_the_error_that_was_ready_with_it(workers, folder):
    futures = [workers.executor.submit(int, text) for text in ("7", "seven")]
    assert all(workers.executor.first_done([future], 60) is not None for future in futures)
    in_order = workers.finished("ingest", range(2), futures.__getitem__, ordered=True)
    together = workers.together(workers.executor.result(future) for _, future in in_order)
    assert next(together) == [7]
    with pytest.raises(ValueError, match="seven"):
        next(together)


@check
def a_pool_answers_every_call_though_its_process_dies(workers, folder):
    def build(has_gpu, factor):
        return lambda number: os._exit(1) if count_start(folder) == 2 else factor * number

    calls = {number: (lambda negative: -negative, -number) for number in range(4)}
    assert dict(workers.pooled("embed", calls, build, 10)) == {0: 0, 1: 10, 2: 20, 3: 30}


def _answer_checks():
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Ray prints there
    if "--ray-init" in sys.argv:
        import ray

        ray.init(os.environ.pop("RAY_ADDRESS"))
    with Workers() as workers:
        for line in sys.stdin:
            try:
                with tempfile.TemporaryDirectory() as folder:
                    CHECKS[line.strip()](workers, Path(folder))
                answer = f"passed on {type(workers.executor).__name__}"
            except BaseException:
                answer = traceback.format_exc()
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _answer_checks()
