"""Times a command as a user runs it, with the peak memory of all its processes, stage by stage."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import psutil

COMMAND = Path(sys.executable).with_name("archive-restore")
SAMPLE_SECONDS = 1
_STAGE = re.compile(r"(?:Round \d+: )?(?P<title>.*?) +done in (?P<seconds>[\d.]+) s")


def report(case: str, **figures: float) -> None:
    print(json.dumps({"case": case} | {name: round(float(value), 4) for name, value in figures.items()}), flush=True)


@dataclass
class Cost:
    seconds: float = 0
    all_gb: float = 0  # the peak of the proportional set size, over the command and its workers
    driver_gb: float = 0
    stages: dict[str, Sequence[float]] = field(default_factory=dict)  # seconds and peak, by its line in the log
    finished: bool = False

    @property
    def figures(self) -> dict[str, float]:
        return {"seconds": self.seconds, "all_gb": self.all_gb, "driver_gb": self.driver_gb}

    def add_stage(self, name: str, seconds: float, peak_gb: float) -> None:
        seconds_before, peak_before_gb = self.stages.get(name, (0, 0))
        self.stages[name] = seconds_before + seconds, max(peak_before_gb, peak_gb)

    @staticmethod
    def total(costs: Sequence[Cost]) -> Cost:
        whole = Cost(sum(c.seconds for c in costs), max(c.all_gb for c in costs), max(c.driver_gb for c in costs))
        for name, stage in (item for cost in costs for item in cost.stages.items()):
            whole.add_stage(name, *stage)
        return whole

    def show(self, case: str, **more: float) -> None:
        report(case, **self.figures, **more)
        for name, (seconds, peak_gb) in self.stages.items():
            report(f"{case}: {name}", seconds=seconds, all_gb=peak_gb)


class _Sample(NamedTuple):
    at: float
    memory_gb: float


def _memory_gb() -> float:
    """Of all that this process has started, a cluster included, but not an S3 server."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.name() != "minio":
                total += process.memory_full_info().pss
    return total / 1e9


def peak_resident_gb(pid: int) -> float | None:
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(peak[1]) * 1024 / 1e9 if peak else None


def _follow_log(run: subprocess.Popen, samples: list[_Sample], cost: Cost) -> None:
    for line in run.stdout:
        print(line, end="", file=sys.stderr)
        stage = _STAGE.match(line)
        if stage:
            seconds = float(stage["seconds"])
            since = time.monotonic() - seconds - SAMPLE_SECONDS
            peak_gb = max((sample.memory_gb for sample in samples if sample.at > since), default=0.0)
            cost.add_stage(stage["title"].lower(), seconds, peak_gb)


def _sample_until(deadline: float, run: subprocess.Popen, samples: list[_Sample], cost: Cost) -> None:
    """Or until the command ends."""
    while (left := deadline - time.monotonic()) > 0:
        with suppress(subprocess.TimeoutExpired):
            if run.wait(min(SAMPLE_SECONDS, left)):
                raise subprocess.CalledProcessError(run.returncode, run.args)
            cost.finished = True
            return
        samples.append(_Sample(time.monotonic(), _memory_gb()))
        cost.driver_gb = peak_resident_gb(run.pid) or cost.driver_gb


def measure(
    *arguments: object, program: Sequence[object] = (COMMAND,), kill_after: float = 1e9, interruptible: bool = False
) -> Cost:
    """If `interruptible`, Ctrl-C ends the command and gives its cost so far."""
    words = [str(word) for word in (*program, *arguments)]
    cost = Cost()
    samples: list[_Sample] = []
    began = time.monotonic()
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        reader = threading.Thread(target=_follow_log, args=(run, samples, cost), daemon=True)
        reader.start()
        try:
            _sample_until(began + kill_after, run, samples, cost)
        except KeyboardInterrupt:
            if not interruptible:
                raise
        cost.seconds = time.monotonic() - began
        cost.all_gb = max((sample.memory_gb for sample in samples), default=0.0)
        run.kill()
        reader.join(10)
    return cost


def report_paper() -> None:
    rate = subprocess.check_output([sys.executable, Path(__file__).with_name("paper_cost.py")])
    report("paper_cost.py", fragments_per_second=float(rate))
