"""The command as a user types it, on worker processes of its own."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support import COMMAND, command, isolated, need

ROOT = Path(__file__).parents[1]
IPV6_PROBE = r'bind\(.*htons\(0\).*"::1"'  # urllib3 binds and closes a socket as it is imported


def survivors(mark):
    """The processes that came from a command which was started with this mark in its environment."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process.cmdline()] if process.environ().get("TEST_MARK") == mark else []
    return found


def test_a_local_run_uses_no_network_and_one_worker_gives_the_same_placements(restored, tmp_path):
    mark, trace = uuid.uuid4().hex, tmp_path / "trace"
    tracer = [
        need("strace"),
        "-f",
        "-qq",
        "--seccomp-bpf",
        "-e",
        "trace=bind,listen,connect,sendto,sendmmsg",
        "-o",
        trace,
    ]
    arguments = ["restore", restored / "scans", "--archive", tmp_path / "a", "--out", tmp_path / "o", "--workers", "1"]
    done = subprocess.run(
        isolated([*tracer, COMMAND, *arguments]),
        capture_output=True,
        text=True,
        env=os.environ | {"TEST_MARK": mark},
    )
    assert done.returncode == 0, done.stderr
    assert "36 fragments: 3 assemblies (3 new)" in done.stdout
    assert all(re.fullmatch(r".* (done in .* s|left)", line) for line in done.stderr.splitlines()), done.stderr
    on_a_network = [call for call in trace.read_text().splitlines() if "AF_INET" in call]
    assert "listen(" not in trace.read_text()
    assert all(re.search(IPV6_PROBE, call) for call in on_a_network), on_a_network
    assert (tmp_path / "o/placements.csv").read_bytes() == (restored / "out/placements.csv").read_bytes()
    assert survivors(mark) == []


@pytest.mark.parametrize(
    "moment", ["manifests/000000000001.json", "manifests/000000000002.json"], ids=["starting", "working"]
)
def test_ctrl_c_leaves_no_process_behind(heap, tmp_path, moment):
    mark = uuid.uuid4().hex
    arguments = [COMMAND, "restore", heap / "scans", "--archive", tmp_path / "a", "--out", tmp_path / "o"]
    environment = os.environ | {"TEST_MARK": mark}
    arguments = ["env", "--default-signal=INT", *arguments]  # tests started in the background inherit it as ignored
    with subprocess.Popen(arguments, env=environment, stderr=subprocess.PIPE, text=True, start_new_session=True) as run:
        while run.poll() is None and not ((tmp_path / "a" / moment).exists() and len(survivors(mark)) > 3):
            time.sleep(0.05)
        os.killpg(run.pid, signal.SIGINT)
        assert "Traceback" not in run.communicate(timeout=60)[1]
    assert run.returncode == 130
    assert survivors(mark) == []


def test_errors_are_one_line_and_status_is_json(restored, tmp_path):
    done = command("restore", tmp_path / "nowhere", "--archive", tmp_path / "a", "--out", tmp_path / "o")
    assert (done.returncode, done.stderr) == (1, f"error: {tmp_path / 'nowhere'} does not exist\n")
    assert json.loads(command("status", "--archive", restored / "archive", "--json").stdout)["fragments"] == 36
    assert json.loads(command("evaluate", restored, restored / "out").stdout)["f1"] == 1


def test_help_loads_none_of_the_heavy_libraries():
    code = (
        "import sys, archive_restore.cli; print({'torch', 'ray', 'numba', 'faiss', 's3fs', 'cv2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_installed_from_a_git_url_by_way_of_a_wheel_it_restores_outside_the_checkout(restored, tmp_path):
    source, wheels, venv = tmp_path / "source", tmp_path / "wheels", tmp_path / "venv"
    shutil.copytree(ROOT / "archive_restore", source / "archive_restore", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    for step in (["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m", "t"]):
        subprocess.run(["git", *step], cwd=source, check=True, capture_output=True)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", wheels, f"git+{source.as_uri()}"], check=True
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    subprocess.run([*pip, "--python", venv / "bin/python", "install", "--no-deps", *wheels.iterdir()], check=True)
    (next(venv.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(source)
    arguments = [venv / "bin/archive-restore", "restore", restored / "scans", "--archive", "a", "--out", "o"]
    subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "o/placements.csv").read_bytes() == (restored / "out/placements.csv").read_bytes()
    assert (tmp_path / "o/index.html").exists()
