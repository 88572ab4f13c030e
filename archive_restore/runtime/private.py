"""A private Ray for one command: it listens on loopback only, contacts nothing, and leaves nothing behind."""

from __future__ import annotations

import logging
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil
import ray
from ray._private import ray_constants
from ray._private.node import Node

OBJECT_STORE_BYTES = 4 * 2**30  # at most; only what is used takes memory
_NEEDLESS = ("start_api_server", "start_monitor", "start_log_monitor")
_TOKEN = secrets.token_hex(32)  # Ray reads its token once in a process's life


def offline_environment(home: Path) -> dict[str, str]:
    """What Ray's daemons need in order not to call out. `home` must be a private folder."""
    # Without this file the dashboard process probes cloud metadata addresses, even when it is switched off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",  # one report is posted even with statistics off
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps Ray on 127.0.0.1
        "RAY_AUTH_MODE": "token",  # other users of this machine can reach loopback
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN),
    }


def _processes(home: Path) -> list[psutil.Process]:
    """This Ray's: those below this process that carry the private home in their command or environment, and theirs."""
    ours = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if child.environ().get("HOME") == str(home) or str(home) in " ".join(child.cmdline()):
                ours += [child, *child.children(recursive=True)]
    return ours


def _stop(home: Path) -> None:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # a second Ctrl-C must not cut this short
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        ours = _processes(home)
        with mock.patch.object(Node, "kill_all_processes"):  # it waits a second for daemons that have nothing to save
            ray.shutdown()
        for process in ours:
            with suppress(psutil.Error):
                process.kill()
        deadline = time.monotonic() + 10
        for process in ours:
            with suppress(psutil.Error):
                while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                    time.sleep(0.005)
                process.wait(0)


@contextmanager
def private_ray(cpus: int | None, worker_environment: dict[str, str], metrics_port: int | None) -> Iterator[None]:
    # Ray's socket paths may not pass 107 bytes, which a long TMPDIR would break.
    short = None if len(tempfile.gettempdir()) < 24 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="restore-", dir=short, ignore_cleanup_errors=True) as folder:
        home, real_home, watch = Path(folder), str(Path.home()), None
        try:
            with (
                mock.patch.dict(os.environ, offline_environment(home)),
                mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # it was read when Ray was imported
                # One machine needs no dashboard, autoscaler or forwarding of logs, and they take a second to start.
                mock.patch.multiple(Node, **dict.fromkeys(_NEEDLESS, mock.DEFAULT)),
            ):
                ray.init(
                    address="local",
                    num_cpus=cpus,
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                    object_store_memory=min(OBJECT_STORE_BYTES, psutil.virtual_memory().total // 8),
                    runtime_env={"env_vars": worker_environment | {"HOME": real_home}},  # for ~/.aws
                    _temp_dir=folder,
                    _metrics_export_port=metrics_port,
                    _system_config={"enable_worker_prestart": False, "prestart_worker_first_driver": False}
                    | ({"metrics_report_interval_ms": 1000} if metrics_port else {}),
                )
            watchdog = [sys.executable, "-P", str(Path(__file__).with_name("watchdog.py")), folder]
            pids = [str(process.pid) for process in _processes(home)]
            watch = subprocess.Popen([*watchdog, *pids], stdin=subprocess.PIPE, start_new_session=True)
            yield
        finally:
            _stop(home)
            if watch:
                watch.communicate()
