"""What it costs in accuracy to deliver a set box by box, in random order, and not all at once."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from common import SEED, Bench, main
from timing import report

from archive_restore import api
from archive_restore.settings import Settings, SimulationSettings

UNTUNED = Settings(tune_encoder=False)  # the order of the boxes is meant not to matter under given weights


def _in_boxes(bench: Bench, folder: Path, boxes: int, material: str) -> dict[str, float]:
    files = sorted((folder / "scans").iterdir())
    scans = bench.fresh("scans")
    scans.mkdir()
    archive = bench.fresh("archive")
    for box in np.array_split(np.random.default_rng(SEED + boxes).permutation(len(files)), boxes):
        for number in box:
            (scans / files[number].name).symlink_to(files[number].resolve())
        api.restore(scans, archive, bench.fresh("out"), material=material, settings=UNTUNED, pictures=False)
    return bench.scores(folder, "fragments", "precision", "f1", "whole_sources")


def _compare(bench: Bench, folder: Path, boxes: int, material: str = "auto") -> None:
    for count in (1, boxes):
        report(f"{folder.name} in {count}", **_in_boxes(bench, folder, count, material))


def stained(bench: Bench) -> None:
    _compare(bench, bench.simulated("severe", bench.unseen_paintings, SimulationSettings("severe", seed=SEED)), 6)


def frayed(bench: Bench) -> None:
    _compare(bench, bench.data / "sets/torn-frayed", 4)


def frescoes(bench: Bench) -> None:
    _compare(bench, bench.data / "sets/fresco-derech", 3, "fresco")


def strips(bench: Bench) -> None:
    _compare(bench, bench.data / "sets/strips-isri", 3)


def large(bench: Bench) -> None:
    """Too many for one partition, so that only what a box touches is reopened."""
    pictures = [*bench.pictures("paintings/*0.jpg"), *bench.pictures("photos/*")]
    _compare(bench, bench.simulated("varied", pictures, SimulationSettings("varied", seed=SEED)), 4)


def many_strips(bench: Bench) -> None:
    _compare(bench, bench.strip_heap(60), 4)


if __name__ == "__main__":
    main(__doc__, stained, frayed, frescoes, strips, large, many_strips)
