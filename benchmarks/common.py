"""What the benchmarks share: their sets, their servers and their command line."""

from __future__ import annotations

import argparse
import csv
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from timing import Cost, measure

from archive_restore import api
from archive_restore.settings import SimulationSettings

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import servers

SEED = 2027  # not one that anything was tuned on


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path

    def pictures(self, pattern: str) -> list[Path]:
        return sorted((self.data / "pictures").glob(pattern))

    @property
    def unseen_paintings(self) -> list[Path]:
        """The shipped weights were trained on none of these."""
        return self.pictures("paintings/*0.jpg")[-15:]

    def simulated(self, name: str, pictures: Sequence[Path], settings: SimulationSettings) -> Path:
        """Made once, and kept in the work folder."""
        if not (self.work / name / "truth.json").exists():
            api.simulate(pictures, self.fresh(name), settings)
        return self.work / name

    def heap(self, pictures: int) -> Path:
        settings = SimulationSettings(count=pictures, seed=SEED)
        return self.simulated(f"heap-{pictures}", [*self.pictures("paintings/*"), *self.pictures("photos/*")], settings)

    def strip_heap(self, pages: int) -> Path:
        """Pages newly set in type, of 1,750 px, so that each is distinct and none was trained on."""
        settings = SimulationSettings(count=pages, seed=SEED, material="strips")
        return self.simulated(f"strips-{pages}", self.unseen_paintings[:1], settings)

    @contextmanager
    def bucket(self) -> Iterator[str]:
        """On a MinIO that shares this machine's cores."""
        import s3fs

        os.environ |= servers.s3_environment(servers.free_port())
        with servers.minio_server("minio", self.fresh("minio")):
            s3fs.S3FileSystem(skip_instance_cache=True).mkdir("bench")
            yield "s3://bench"
        self.fresh("minio")

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.work / name, ignore_errors=True)
        return self.work / name

    def restore(self, scans: Path | str, archive: Path | str, *options: object, kill_after: float = 1e9) -> Cost:
        return measure(
            "restore",
            scans,
            "--archive",
            archive,
            "--out",
            self.work / "out",
            "--no-pictures",
            *options,
            kill_after=kill_after,
        )

    def table(self, name: str) -> list[dict[str, str]]:
        with (self.work / "out" / name).open(newline="", encoding="utf-8") as stream:
            return list(csv.DictReader(stream))

    def scores(self, truth: Path, *names: str, archive: Path | None = None) -> dict[str, float]:
        figures = api.evaluate(truth, self.work / "out", archive=archive)
        return {
            name: figures[name]
            for name in names or ("fragments", "precision", "recall", "f1", "ari", "cluster_ari")
            if name in figures
        }


def main(description: str, *cases: Callable[[Bench], None]) -> None:
    by_name = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder with pictures/ and sets/")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(by_name)}; all by default")
    parser.add_argument("--work", type=Path, default=Path("runs"), help="for simulated sets, archives and outputs")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.cases or by_name:
        by_name[name](Bench(options.data, options.work.resolve()))
