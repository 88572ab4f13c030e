"""1,000 to 1,000,000 torn fragments through `ingest`, `run` and `export`. Run it again, and it goes on where it was.

The scans are simulated a box at a time, ingested and deleted, so only the archive needs room.
"""

import json
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from common import SEED, Bench, main
from timing import Cost, measure, report

from archive_restore import api
from archive_restore.evaluation import scoring
from archive_restore.evaluation.exported_tables import read_placements
from archive_restore.evaluation.truth import Truth, read_truth
from archive_restore.settings import SimulationSettings
from archive_restore.simulation.originals import read_originals
from archive_restore.simulation.variations import draw_picture

SOURCES_PER_PART, FRAGMENTS_PER_PART = 34, 1000  # a source makes 30 pieces on average
PARTS_PER_BOX = 100
BYTES_PER_FRAGMENT = 40_000


@cache
def _originals(bench: Bench) -> list[np.ndarray]:
    return [
        picture for _, picture in read_originals([*bench.pictures("paintings/*"), *bench.pictures("photos/*")], 2000)
    ]


def source(bench: Bench, number: int) -> np.ndarray:
    """Two pictures, each cropped, scaled, turned and recoloured at random, the one laid faintly over the other."""
    rng = np.random.default_rng([SEED, 9, number])
    under, over = (draw_picture(rng, _originals(bench), 512**2) for _ in range(2))
    over = cv2.resize(over, under.shape[1::-1])
    return cv2.addWeighted(under, 1, over, 0.4, -0.4 * np.mean(cv2.mean(over)[:3]))


def simulate_part(bench: Bench, name: str, part: int) -> None:
    """Its scans go into its box. Its truth is kept, and is written last."""
    home = bench.work / name
    if (truth := home / f"truths/{part}/truth.json").exists():
        return
    cv2.setNumThreads(1)
    for folder in (truth.parent, box := home / f"box-{part // PARTS_PER_BOX}"):
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        for number in range(part * SOURCES_PER_PART, (part + 1) * SOURCES_PER_PART):
            cv2.imwrite(f"{scratch}/{number}.bmp", source(bench, number))
        api.simulate([scratch], made := Path(scratch, "set"), SimulationSettings(seed=SEED + part))
        for scan in (made / "scans").iterdir():
            scan.replace(box / scan.name)
        (made / "truth.json").replace(truth)


def _scores(home: Path) -> dict[str, float]:
    whole = Truth({}, set(), set(), 5, False, {})
    for part in map(read_truth, (home / "truths").iterdir()):
        whole.fragments.update(part.fragments)
        whole.pairs.update(part.pairs)
    figures = scoring.score(whole, scoring.identify(whole, read_placements(home / "out/placements.csv")))
    return {name: figures[name] for name in ("fragments", "precision", "recall", "f1", "ari")}


def _restore(bench: Bench, fragments: int) -> None:
    (home := bench.work / f"distinct-{fragments}").mkdir(exist_ok=True)
    parts, ledger = range(fragments // FRAGMENTS_PER_PART), home / "costs.json"
    done = json.loads(ledger.read_text()) if ledger.exists() else {}
    boxes = [parts[first : first + PARTS_PER_BOX] for first in parts[::PARTS_PER_BOX]]
    held = sum(file.stat().st_size for file in home.rglob("*"))
    if (needed := fragments * BYTES_PER_FRAGMENT - held) > shutil.disk_usage(home).free:
        sys.exit(f"{fragments:,} fragments need {needed / 1e9:.0f} GB more in {home}, which is not free")

    def step(name: str, *arguments: object) -> None:
        """An interrupted sitting counts too."""
        while not any(sitting["finished"] for sitting in done.setdefault(name, [])):
            done[name].append(asdict(cost := measure(*arguments, "--archive", home / "archive", interruptible=True)))
            ledger.write_text(json.dumps(done))
            if not cost.finished:
                sys.exit("Interrupted; the same command goes on.")

    for number, box in enumerate(boxes):
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(simulate_part, bench, home.name), box))
        step(f"ingest {number}", "ingest", home / f"box-{number}")
        shutil.rmtree(home / f"box-{number}", ignore_errors=True)
    step("run", "run")
    step("export", "export", "--out", home / "out", "--no-pictures")
    costs = {name: [Cost(**sitting) for sitting in sittings] for name, sittings in done.items()}
    for verb in ("ingest", "run", "export"):
        Cost.total([c for name, own in costs.items() if name.startswith(verb) for c in own]).show(f"{home.name} {verb}")
    whole, scores = Cost.total([cost for own in costs.values() for cost in own]), _scores(home)
    each_ms, size_gb = 1000 * whole.seconds / scores["fragments"], api.status(home / "archive").bytes / 1e9
    report(home.name, **scores, **whole.figures, milliseconds_each=each_ms, archive_gb=size_gb)


def thousands(bench: Bench) -> None:
    for fragments in (1000, 10_000):
        _restore(bench, fragments)


def hundred_thousand(bench: Bench) -> None:
    _restore(bench, 100_000)


def million(bench: Bench) -> None:
    _restore(bench, 1_000_000)


if __name__ == "__main__":
    main(__doc__, thousands, hundred_thousand, million)
