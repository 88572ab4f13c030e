"""The local executor: the contract, which `test_service.py` runs on Ray, and what only one machine has."""

import os
import subprocess
import sys
import threading
import time
import types
from pathlib import Path

import numpy as np
import psutil
import pytest
from executor_contract import CHECKS, wait_for
from servers import eventually, fetch, free_port

from archive_restore.errors import RestoreError, SettingsError
from archive_restore.materials.describing import describe
from archive_restore.materials.registry import material_named
from archive_restore.meters import observe
from archive_restore.runtime import gpu_queue, gpus, spare_workers
from archive_restore.runtime.value_files import read_value, write_value
from archive_restore.runtime.workers import Workers
from archive_restore.settings import NetworkSettings


@pytest.mark.parametrize("name", CHECKS)
def test_the_contract_holds_on_local_processes(name, workers, tmp_path):
    CHECKS[name](workers, tmp_path)


def test_a_script_needs_no_main_guard_and_imports_no_ray(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\n"
        "from archive_restore.runtime.workers import Workers\n"
        "with Workers(1) as workers:\n"
        "    print(workers.call(lambda: 6 * 7), 'ray' in sys.modules)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("42 False\n", "")


def test_arrays_of_any_layout_come_back_from_a_file_equal_and_aligned(tmp_path):
    arrays = [np.ones(3, np.uint8), np.empty(0), np.arange(12.0).reshape(3, 4).T, np.arange(2**18)[::2], np.ones(2**18)]
    write_value(tmp_path / "value", arrays)
    for array, copy in zip(arrays, read_value(tmp_path / "value"), strict=True):
        assert np.array_equal(array, copy) and copy.flags.aligned


def test_a_value_stays_out_of_the_driver_and_goes_with_its_last_future():
    with Workers(1) as workers:
        executor = workers.executor
        large = executor.submit(lambda: np.ones(2**20))
        total = executor.submit(lambda values: values.sum(), large)
        path = large.path
        assert executor.result(total) == 2**20
        assert path.stat().st_size >= 8 * 2**20
        del large
        assert eventually(lambda: not path.exists())
    assert not path.parent.exists()


def test_the_next_run_reuses_a_worker_in_its_own_folder_and_environment(tmp_path, monkeypatch):
    def where():
        return os.getpid(), Path.cwd(), os.environ.get("FIRST"), os.environ.get("SECOND")

    monkeypatch.setenv("FIRST", "1")
    with Workers(1) as workers:
        pid, *_ = workers.call(where)
    monkeypatch.delenv("FIRST")
    monkeypatch.setenv("SECOND", "2")
    with monkeypatch.context() as moved, Workers(1) as workers:
        moved.chdir(tmp_path)
        assert workers.call(where) == (pid, tmp_path, None, "2")


def test_a_worker_that_died_idle_costs_no_task_an_attempt_and_a_spare_one_leaves(monkeypatch):
    monkeypatch.setenv("NUMBA_UNREAD", "so that no spare worker fits")
    monkeypatch.setattr(spare_workers, "KEPT_SECONDS", 0)
    with Workers(1) as workers:
        psutil.Process(workers.call(os.getpid)).kill()
        pid = workers.executor.result(workers.executor.submit(os.getpid, retries=0))
    assert eventually(lambda: not psutil.pid_exists(pid))


def test_a_task_waits_beside_an_idle_worker_until_its_memory_is_free(workers, tmp_path):
    executor = workers.executor
    over_half = executor.scheduler.memory_bytes // 2 + 1
    first = executor.submit(wait_for, tmp_path / "open", memory_bytes=over_half)
    small = executor.submit(lambda: "beside it", memory_bytes=1)
    assert executor.result(small) == "beside it"
    second = executor.submit((tmp_path / "open").exists, memory_bytes=over_half)
    assert executor.first_done([first, second], 0.2) is None
    (tmp_path / "open").touch()
    assert executor.result(second)


def test_closing_kills_a_busy_worker(tmp_path):
    def work_for_ever():
        (tmp_path / "pid").write_text(str(os.getpid()))
        threading.Event().wait()

    with Workers(1) as workers:
        workers.executor.submit(work_for_ever)
        pid = int(eventually((tmp_path / "pid").read_text))
    assert not psutil.pid_exists(pid)


def test_the_metrics_port_serves_the_workers_measurements_to_the_token_alone(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "the-token")
    port = free_port()
    url = f"http://127.0.0.1:{port}/metrics"
    with Workers(1, metrics_port=port) as workers:
        workers.call(lambda: observe("rejections", 3, label="units"))
        assert 'ray_archive_restore_rejections_total{cause="units"} 3.0' in fetch(url, "the-token")
        for token in (None, "another"):
            with pytest.raises(OSError, match="401"):
                fetch(url, token)
        with pytest.raises(RestoreError, match="cannot listen"), Workers(1, metrics_port=port) as second:
            second.call(os.getpid)


@pytest.fixture
def two_gpus(tmp_path, monkeypatch):
    """They are listed, and do not exist."""
    lister = tmp_path / "nvidia-smi"
    lister.write_text("#!/bin/sh\necho GPU-a\necho GPU-b\n")
    lister.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(("visible", "found"), [("1", ["1"]), ("GPU-b, 0", ["GPU-b", "0"]), ("", []), ("-1,0", [])])
def test_only_the_visible_gpus_are_used(two_gpus, monkeypatch, visible, found):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpus.local_gpus() == found


@pytest.mark.parametrize("share", ["0", "1.5", "half", "nan"])
def test_an_impossible_share_of_a_gpu_is_refused(monkeypatch, share):
    monkeypatch.setenv(gpus.SHARE_VARIABLE, share)
    with pytest.raises(SettingsError, match=gpus.SHARE_VARIABLE):
        gpus.gpu_share()


def test_one_process_holds_the_model_on_each_gpu_until_the_work_is_done(two_gpus, tmp_path):
    def build(has_gpu):
        gpu = os.environ["CUDA_VISIBLE_DEVICES"]

        def call(_):
            (tmp_path / gpu).touch()
            while len(list(tmp_path.glob("GPU-*"))) < 2:
                time.sleep(0.01)
            return gpu, has_gpu, os.getpid()

        return call

    with Workers(1) as workers:
        places = {place for _, place in workers.pooled("embed", dict.fromkeys(range(12), (os.getpid,)), build)}
        assert sorted((gpu, has_gpu) for gpu, has_gpu, _ in places) == [("GPU-a", True), ("GPU-b", True)]
        assert not any(psutil.pid_exists(pid) for *_, pid in places)


def test_the_cores_prepare_every_call_and_answer_those_that_the_gpu_has_no_room_for(two_gpus, tmp_path, monkeypatch):
    def build(has_gpu):
        def call(preparer):
            if not has_gpu:
                (tmp_path / "a core has answered").touch()
            wait_for(tmp_path / "a core has answered")
            return has_gpu, preparer == os.getpid()

        return call

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(gpu_queue, "MOST_PROMISED", 2)
    with Workers(1) as workers:
        answers = dict(workers.pooled("embed", dict.fromkeys(range(3), (os.getpid,)), build))
    assert answers == {0: (True, False), 1: (True, False), 2: (False, True)}


def test_a_gpu_is_full_once_enough_prepared_calls_wait_for_it():
    done = set()
    queue = gpu_queue.GpuQueue(lambda futures: list(done.intersection(futures)))
    for number in range(gpu_queue.MOST_WAITING):
        queue.add(("prepared", number), ("answer", number))
    assert queue.has_room()
    done.update(("prepared", number) for number in range(gpu_queue.MOST_WAITING))
    assert not queue.has_room()
    done.add(("answer", 0))
    assert queue.has_room()


@pytest.mark.parametrize("material", ["torn", "strips", "fresco"])
def test_outlines_that_travel_to_a_gpus_process_are_described_alike(material, tmp_path):
    describer = material_named(material).describer
    encoder = describer.new_encoder(NetworkSettings()).eval()
    rgba = np.zeros((420, 60, 4), np.uint8)
    rgba[10:-10, 10:-10] = np.random.default_rng(0).integers(256, size=(400, 40, 4)) | [0, 0, 0, 255]
    traced = [describer.trace(rgba, 1.0)]
    write_value(tmp_path / "traced", traced)
    (nodes,), _ = describe(describer, encoder, traced)
    (travelled,), _ = describe(describer, encoder, read_value(tmp_path / "traced"))
    assert len(nodes) and np.array_equal(nodes, travelled)


def test_a_gpu_that_torch_cannot_use_is_named_and_the_cores_do_the_work(two_gpus, caplog):
    def build(has_gpu):
        if has_gpu:
            sys.modules["torch"] = types.SimpleNamespace(
                __version__="2.0+cpu",
                cuda=types.SimpleNamespace(is_available=lambda: False),
                version=types.SimpleNamespace(cuda=None),
            )
        return lambda _: has_gpu

    with Workers(1) as workers:
        assert dict(workers.pooled("embed", {"call": (os.getpid,)}, build)) == {"call": False}
    assert "the encoder runs on the CPU: torch 2.0+cpu was built without CUDA" in caplog.text
