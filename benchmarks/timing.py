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

import psutil

COMMAND = Path(sys.executable).with_name("archive-restore")
SAMPLE_SECONDS = 1
_STAGE = re.compile(r"(?:Round \d+: )?(.*?) +done in ([\d.]+) s")


def report(case: str, **figures: float) -> None:
    print(json.dumps({"case": case} | {name: round(float(value), 4) for name, value in figures.items()}), flush=True)


@dataclass
class Cost:
    seconds: float = 0
    all_gb: float = 0  # the peak of the proportional set size, over the command and all of Ray
    driver_gb: float = 0
    stages: dict[str, Sequence[float]] = field(default_factory=dict)  # seconds and peak, by its line in the log
    finished: bool = False

    @property
    def figures(self) -> dict[str, float]:
        return {"seconds": self.seconds, "all_gb": self.all_gb, "driver_gb": self.driver_gb}

    def add_stage(self, name: str, seconds: float, peak_gb: float) -> None:
        before = self.stages.get(name, (0, 0))
        self.stages[name] = before[0] + seconds, max(before[1], peak_gb)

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


def _memory_gb() -> float:
    """Of all that this process has started, a cluster included, but not an S3 server."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss if process.name() != "minio" else 0
    return total / 1e9


def measure(
    *arguments: object, program: Sequence[object] = (COMMAND,), kill_after: float = 1e9, interruptible: bool = False
) -> Cost:
    """If `interruptible`, Ctrl-C ends the command and gives its cost so far."""
    began, cost, samples = time.monotonic(), Cost(), [(0.0, 0.0)]
    words = [str(word) for word in (*program, *arguments)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:

        def follow() -> None:
            for line in run.stdout:
                print(line, end="", file=sys.stderr)
                if stage := _STAGE.match(line):
                    since = time.monotonic() - float(stage[2]) - SAMPLE_SECONDS
                    cost.add_stage(stage[1].lower(), float(stage[2]), max(gb * (at > since) for at, gb in samples))

        (reader := threading.Thread(target=follow, daemon=True)).start()
        with suppress(*[KeyboardInterrupt] * interruptible):
            while (left := began + kill_after - time.monotonic()) > 0:
                with suppress(subprocess.TimeoutExpired):
                    if code := run.wait(min(SAMPLE_SECONDS, left)):
                        raise subprocess.CalledProcessError(code, words)
                    cost.finished = True
                    break
                samples.append((time.monotonic(), _memory_gb()))
                if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text()):
                    cost.driver_gb = int(peak[1]) * 1024 / 1e9
        cost.seconds, cost.all_gb = time.monotonic() - began, max(gb for _, gb in samples)
        run.kill()
        reader.join(10)
    return cost


def report_paper() -> None:
    rate = subprocess.check_output([sys.executable, Path(__file__).with_name("paper_cost.py")])
    report("paper_cost.py", fragments_per_second=float(rate))
