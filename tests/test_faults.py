"""Scripted faults. After each, the same command must finish with the placements of an undisturbed run."""

import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from flaky_s3 import FlakyS3
from support import COMMAND, command, isolated

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.errors import ArchiveError, StorageError
from archive_restore.settings import Settings
from archive_restore.stages import ingest
from archive_restore.stages import read_scans as reading


def same_placements(out, restored):
    return (out / "placements.csv").read_bytes() == (restored / "out/placements.csv").read_bytes()


def wait_for(archive, kind, alive=lambda: True):
    while alive():
        with suppress(ArchiveError):
            if Archive(archive).under(kind):
                return
        time.sleep(0.02)


def test_stopped_at_every_commit_in_turn_it_redoes_nothing_and_ends_the_same(restored, tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "SCANS_PER_BATCH", 18)
    options = {"settings": Settings(cluster_fragments=12), "pictures": False}
    api.restore(restored / "scans", tmp_path / "undisturbed", tmp_path / "expected", **options)
    commit, committed = Archive.commit, []

    def commit_and_stop(self, add, *rest, **named):
        done = commit(self, add, *rest, **named)
        if keys := [key for key in add if not key.startswith("jobs/")]:
            committed.extend(keys)
            raise KeyboardInterrupt
        return done

    monkeypatch.setattr(Archive, "commit", commit_and_stop)
    for _ in range(60):
        with suppress(KeyboardInterrupt):
            api.restore(restored / "scans", tmp_path / "archive", tmp_path / "out", **options)
            break
        api.status(tmp_path / "archive")
    assert len(committed) == len(set(committed)) > 12
    for name in ("placements.csv", "joins.csv"):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "expected" / name).read_bytes()


def test_a_killed_driver_takes_its_workers_with_it_and_the_run_resumes(restored, tmp_path):
    archive = tmp_path / "archive"
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    arguments = [COMMAND, "restore", restored / "scans", "--archive", archive, "--out", tmp_path / "out"]
    with subprocess.Popen(arguments, env=os.environ | {"TMPDIR": str(scratch)}) as run:
        wait_for(archive, "candidates", lambda: run.poll() is None)
        children = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    for _ in range(300):
        with suppress(psutil.Error):
            if not any(child.is_running() and child.status() != "zombie" for child in children):
                break
        time.sleep(0.1)
    else:
        pytest.fail("a worker outlived its driver")
    assert list(scratch.glob("archive-restore-*")) == []
    assert (api.status(archive).jobs, api.status(archive).pending["describe"]) == (1, 0)
    assert api.restore(restored / "scans", archive, tmp_path / "out").ingested.read == 0
    assert same_placements(tmp_path / "out", restored)
    api.gc(archive, idle_minutes=0)
    assert api.status(archive).jobs == 0


def worker_that_has_loaded(library, driver):
    for child in psutil.Process(driver.pid).children():
        if any(library in mapping.path for mapping in child.memory_maps()):
            return child
    return None


def test_killed_workers_are_replaced_while_gc_runs_beside_the_job(restored, tmp_path):
    libraries = ["libtorch", "lightgbm"]  # a worker loads these as it begins to describe edges, and to assemble
    arguments = [COMMAND, "restore", restored / "scans", "--archive", tmp_path / "archive", "--out", tmp_path / "out"]
    with subprocess.Popen(arguments) as run:
        while run.poll() is None:
            with suppress(psutil.Error, ArchiveError):
                if libraries and (victim := worker_that_has_loaded(libraries[0], run)):
                    victim.kill()
                    del libraries[0]
                api.gc(tmp_path / "archive")
            time.sleep(0.05)
    assert (run.returncode, libraries) == (0, [])
    assert same_placements(tmp_path / "out", restored)


def test_a_file_that_kills_its_worker_is_set_aside(own_heap, monkeypatch):
    read_batch = reading.read_batch

    def crashing(*arguments):
        if any(scan.file == "~bomb.png" for scan in arguments[-1]):
            os._exit(1)
        return read_batch(*arguments)

    monkeypatch.setattr(ingest, "read_batch", crashing)
    for path in sorted((own_heap / "scans").iterdir())[3:]:
        path.unlink()
    (own_heap / "scans/~bomb.png").write_bytes(b"x")
    assert api.ingest(own_heap / "scans", own_heap / "archive").rejected == 1
    assert api.status(own_heap / "archive").fragments == 3


def test_a_full_disk_is_named_and_nothing_is_lost(restored, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    scans = sum(path.stat().st_size for path in (restored / "scans").iterdir())
    if (
        not shutil.which("mount")
        or subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={scans + 250_000}", "tmpfs", disk]).returncode
    ):
        pytest.skip("a small file system cannot be mounted")
    try:
        with pytest.raises(StorageError, match="No space left on device"):
            api.restore(restored / "scans", disk / "archive", tmp_path / "out")
        assert api.status(disk / "archive").fragments == 36
        subprocess.run(["mount", "-o", "remount,size=50m", disk], check=True)
        assert api.restore(restored / "scans", disk / "archive", tmp_path / "out").ingested.read == 0
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
    assert same_placements(tmp_path / "out", restored)


def test_s3_cut_off_is_named_and_the_run_resumes(restored, minio, bucket, tmp_path):
    paths = []

    def script(method, path):
        paths.append(path)
        search_has_begun = any("/candidates/" in path for path in paths)
        return "drop" if search_has_begun else None

    with FlakyS3(minio, script) as proxy:
        environment = os.environ | {"AWS_ENDPOINT_URL": proxy.url, "AWS_MAX_ATTEMPTS": "1"}
        done = command("restore", restored / "scans", "--archive", bucket, "--out", tmp_path / "out", env=environment)
    assert done.returncode == 1
    assert f"error: {bucket}: " in done.stderr
    assert "Traceback" not in done.stderr
    assert api.status(bucket).pending == {"describe": 0, "place": 36, "take_out": 0}
    api.restore(restored / "scans", bucket, tmp_path / "out")
    assert same_placements(tmp_path / "out", restored)


def test_two_writers_at_once_both_succeed_or_one_is_told(restored, tmp_path):
    def write(out):
        try:
            return api.restore(
                restored / "scans", tmp_path / "archive", tmp_path / out, pictures=False
            ).exported.fragments
        except ArchiveError as error:
            return str(error)

    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(write, "ab"))
    assert 36 in outcomes
    assert all(outcome == 36 or "run the command again" in outcome for outcome in outcomes)
    assert api.verify(tmp_path / "archive").repaired == []
    api.export(tmp_path / "archive", tmp_path / "out", pictures=False)
    assert same_placements(tmp_path / "out", restored)


def test_a_submitted_job_on_a_cluster_with_gpus_survives_the_loss_of_a_node(restored, tmp_path):
    script = [sys.executable, Path(__file__).with_name("lose_a_node.py"), restored / "scans", tmp_path]
    done = subprocess.run(isolated(script), capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search("encoder actors held [12] GPU", done.stdout)
    assert same_placements(tmp_path / "out", restored)


def test_a_task_that_rays_memory_monitor_keeps_killing_fails_however_the_driver_connected():
    script = [sys.executable, Path(__file__).with_name("run_out_of_memory.py")]
    done = subprocess.run(isolated(script), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    for connection in ("after ray.init", "by RAY_ADDRESS"):
        assert re.search(f"{connection}: a worker kept dying, .* low on memory", done.stdout), done.stdout
