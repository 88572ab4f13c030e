"""Strips: the three published sets, as they are and half upside down; the whole command's time; and large heaps."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
from common import SEED, Bench, main
from timing import measure, report

from archive_restore.readers.decode import decode
from archive_restore.settings import SimulationSettings

FIGURES = ("fragments", "paper_accuracy", "precision", "recall", "ari", "calibration_error")


def _report(bench: Bench, folder: Path) -> None:
    cost = bench.restore(folder / "scans", bench.fresh("archive"))
    scores = bench.scores(folder, *FIGURES)
    report(folder.name, **scores, **cost.figures, milliseconds_each=1000 * cost.seconds / scores["fragments"])


def sets(bench: Bench) -> None:
    for folder in sorted((bench.data / "sets").glob("strips-*")):
        _report(bench, folder)


def upside_down(bench: Bench) -> None:
    """Every second file, chosen at random, is turned over; for S-CDIP those are whole sheets."""
    for source in sorted((bench.data / "sets").glob("strips-*")):
        folder, truth = bench.fresh(f"{source.name}-turned"), json.loads((source / "truth.json").read_text())
        files = sorted(Path(shutil.copytree(source / "scans", folder / "scans")).iterdir())
        for path in np.random.default_rng(SEED).permutation(files)[: len(files) // 2]:
            pixels = decode(path.read_bytes()).pixels[::-1, ::-1]
            cv2.imwrite(str(turned := path.with_name(f"{path.name}.png")), pixels[..., [2, 1, 0, 3][: pixels.shape[2]]])
            path.unlink()
            for strip in (strip for strip in truth["fragments"].values() if strip["file"] == path.name):
                at = (np.array(pixels.shape[1::-1]) - 1 - strip["at"]).tolist()
                strip |= {"file": turned.name, "at": at, "turned": not strip.get("turned")}
        (folder / "truth.json").write_text(json.dumps(truth))
        _report(bench, folder)


def speed(bench: Bench) -> None:
    scans = bench.data / "sets/strips-isri/scans"
    ingest = measure("ingest", scans, "--archive", bench.fresh("archive")).seconds
    whole = measure("restore", scans, "--archive", bench.fresh("archive"), "--out", bench.fresh("pages")).seconds
    tables = bench.restore(scans, bench.fresh("archive")).seconds
    report("strips-isri", ingest=ingest, allowed=1.5 * ingest + 10, with_pictures=whole, without=tables)


def colour(bench: Bench) -> None:
    """Eight unseen paintings and photographs, enlarged to pages."""
    (pages := bench.fresh("colour-pages")).mkdir()
    for path in (*bench.unseen_paintings[:4], *bench.pictures("photos/*")[:4]):
        cv2.imwrite(
            str(pages / f"{path.stem}.png"),
            cv2.resize(cv2.imread(str(path)), (1300, 1750), interpolation=cv2.INTER_CUBIC),
        )
    folder = bench.simulated("strips-colour", [pages], SimulationSettings("hard", seed=SEED, material="strips"))
    _report(bench, folder)
    # Two pages joined head to foot have no way up, and then score nothing; so the joins are counted one by one too.
    truth, files = json.loads((folder / "truth.json").read_text()), bench.table("placements.csv")
    pairs = {frozenset(truth["fragments"][name]["file"] for name in pair) for pair in truth["pairs"]}
    files = {row["fragment"]: row["file"] for row in files}
    made = {frozenset((files[row["a"]], files[row["b"]])) for row in bench.table("joins.csv") if row["used"] == "1"}
    report("its joins", true=len(pairs), made=len(made), right=len(made & pairs))


def heaps(bench: Bench) -> None:
    for pages in (40, 395):
        _report(bench, bench.strip_heap(pages))


if __name__ == "__main__":
    main(__doc__, sets, upside_down, speed, colour, heaps)
