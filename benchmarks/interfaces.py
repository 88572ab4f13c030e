"""Every verb for each material and size, through the command, Python and `ray job submit`, on disk and on S3.

The whole table would take many hours on two cores. Name any of a kind to keep to those: `torn 5000 command disk`.
"""

import argparse
import csv
import itertools
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cv2
from common import SEED, Bench, servers
from million import source
from plates import large_plates
from timing import COMMAND, Cost, measure, report, report_paper

from archive_restore.archive.locations import open_folder
from archive_restore.settings import SimulationSettings

KINDS = {
    "material": ("torn", "strips", "fresco", "plates"),
    "size": ("50", "5000", "100000"),
    "interface": ("command", "python", "job"),
    "store": ("disk", "s3"),
}
PIECES_PER_SOURCE = 25
FIRST_SOURCE = 100_000  # past those of million.py
MOST_ON_PLATES = 2400


def _scans(bench: Bench, material: str, size: int) -> Path:
    if material == "plates":  # of 24 megapixels
        return large_plates(bench, "jpg", min(size, MOST_ON_PLATES) // 12)
    name, count = f"{material}-{size}", size // PIECES_PER_SOURCE
    if material == "strips":
        settings = SimulationSettings(count=count, seed=SEED + 1, material="strips")
        return bench.simulated(name, bench.unseen_paintings[-1:], settings)
    if not (bench.work / name / "truth.json").exists():
        (pictures := bench.fresh("pictures")).mkdir()
        for number in range(count):
            cv2.imwrite(str(pictures / f"{number}.bmp"), source(bench, FIRST_SOURCE + number))
    settings = SimulationSettings(pieces=(PIECES_PER_SOURCE,) * 2, seed=SEED + 1, material=material)
    return bench.simulated(name, [bench.work / "pictures"], settings)


def _as_command(verb: str, *words: object, program: tuple[object, ...] = (COMMAND,), **options: object) -> Cost:
    return measure(verb, *words, *(f"--{name}={value}" for name, value in options.items()), program=program)


def _in_python(verb: str, *words: object, **options: object) -> Cost:
    named = {name: str(value) for name, value in options.items()}
    named |= {"progress": True} if verb in ("ingest", "run", "export") else {}
    call = f"import archive_restore.api as api; api.{verb}(*{list(map(str, words))!r}, **{named!r})"
    return measure(program=(sys.executable, "-c", call))


@contextmanager
def _caller(interface: str) -> Iterator[object]:
    if interface != "job":
        yield _as_command if interface == "command" else _in_python
        return
    with servers.ray_cluster([{"num_cpus": os.cpu_count()}]) as cluster:
        secrets = {name: value for name, value in cluster.environment.items() if name.startswith("RAY_AUTH")}
        submit = servers.PROGRAMS / "ray", "job", "submit", "--address", cluster.dashboard, "--", COMMAND
        with patch.dict(os.environ, secrets):
            yield partial(_as_command, program=submit)


def _review_seconds(archive: str) -> float:
    """From starting the server until it has listed the first page of the gallery."""
    began, command = time.monotonic(), [COMMAND, "review", "--archive", archive, "--port", 0]
    with servers.running(command, stdout=subprocess.PIPE, text=True) as server:
        assert "cards" in servers.fetch(f"{server.stdout.readline().split()[1].rstrip('/')}/api/gallery")
        return time.monotonic() - began


def _time_verbs(bench: Bench, material: str, size: str, interface: str, store: str) -> None:
    folder, case = _scans(bench, material, int(size)), f"{material} {size} {interface} {store}"
    scans, archive, out = folder / "scans", bench.fresh("archive"), bench.fresh("out")
    with ExitStack() as stack:
        if store == "s3":
            bucket = stack.enter_context(bench.bucket())
            open_folder(f"{bucket}/scans").write({path.name: path.read_bytes() for path in scans.iterdir()})
            scans, archive = f"{bucket}/scans", f"{bucket}/archive"
        call = partial(stack.enter_context(_caller(interface)), archive=archive)
        call("ingest", scans, material="fresco" if material == "fresco" else "auto").show(f"{case} ingest")
        call("run").show(f"{case} run")
        call("export", out=out).show(f"{case} export")
        if (folder / "truth.json").exists():
            report(case, **bench.scores(folder, "fragments", "precision", "f1"))
        call("status").show(f"{case} status")
        with (table := bench.work / "verdicts.csv").open("w", newline="") as stream:
            rows = [(row["a"], row["b"], "wrong") for row in bench.table("joins.csv")[:1]]
            csv.writer(stream).writerows([("a", "b", "verdict"), *rows])
        call("verdicts", table).show(f"{case} verdicts")
        if interface == "command":
            report(f"{case} review", seconds=_review_seconds(archive))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with pictures/")
    parser.add_argument("only", nargs="*", help="; ".join(f"{kind}: {', '.join(n)}" for kind, n in KINDS.items()))
    parser.add_argument("--work", type=Path, default=Path("runs"))
    given = parser.parse_args()
    if unknown := set(given.only) - {name for names in KINDS.values() for name in names}:
        parser.error(f"{min(unknown)} is no material, size, interface or store")
    given.work.mkdir(parents=True, exist_ok=True)
    report_paper()
    for chosen in itertools.product(*([n for n in names if n in given.only] or names for names in KINDS.values())):
        _time_verbs(Bench(given.data, given.work.resolve()), *chosen)
