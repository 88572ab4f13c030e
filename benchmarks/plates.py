"""Real-world input: plates, archival formats, two sides, and the speed of ingest."""

from __future__ import annotations

import csv
import json
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import pyvips
from common import SEED, Bench, main
from PIL import Image
from timing import measure, report

from archive_restore import api
from archive_restore.readers.decode import decode
from archive_restore.settings import SimulationSettings
from archive_restore.simulation.plate_layout import BACKINGS, lay_out

LARGE_PLATES = 200


def _rewritten(bench: Bench, name: str) -> tuple[Path, dict, list[tuple[dict, np.ndarray]]]:
    """A new set to be filled from `torn-paintings-clean`: its folder, its truth, and each fragment with its pixels."""
    source, folder = bench.data / "sets/torn-paintings-clean", bench.fresh(name)
    (folder / "scans").mkdir(parents=True)
    truth = json.loads((source / "truth.json").read_text())
    fragments = sorted(truth["fragments"].values(), key=lambda fragment: fragment["file"])
    return folder, truth, [(f, decode((source / "scans" / f["file"]).read_bytes()).pixels) for f in fragments]


def _report(bench: Bench, folder: Path) -> None:
    cost, scores = (
        bench.restore(folder / "scans", bench.fresh("archive")),
        bench.scores(folder, "fragments", "found", "precision", "f1"),
    )
    with (bench.work / "out/placements.csv").open(newline="") as stream:
        rows = sum(1 for _ in csv.DictReader(stream))
    report(folder.name, **scores, false_share=1 - scores["found"] * scores["fragments"] / rows, seconds=cost.seconds)


def backings(bench: Bench) -> None:
    for backing in BACKINGS:
        folder, truth, fragments = _rewritten(bench, f"on-{backing}")
        for first in range(0, len(fragments), 12):
            chosen, file = fragments[first : first + 12], f"{first}.jpg"
            plate, corners = lay_out(np.random.default_rng([SEED, first]), [rgba for _, rgba in chosen], backing)
            Image.fromarray(plate).save(folder / "scans" / file, quality=90)
            for (fragment, _), corner in zip(chosen, corners, strict=True):
                matrix, at = np.array(fragment["matrix"]), np.array([corner.real, corner.imag])
                matrix[:, 2] -= matrix[:, :2] @ at
                fragment |= {"file": file, "at": (fragment["at"] + at).tolist(), "matrix": matrix.tolist()}
        (folder / "truth.json").write_text(json.dumps(truth))
        _report(bench, folder)


def formats(bench: Bench) -> None:
    folder, truth, fragments = _rewritten(bench, "formats")
    for number, (fragment, rgba) in enumerate(fragments):
        image, stem = pyvips.Image.new_from_array(rgba, interpretation="srgb"), folder / "scans" / str(number)
        fragment["file"] = f"{number}.{['tif', 'TIFF', 'jp2', 'webp', 'png', 'bmp', 'tif', 'jpg'][number % 8]}"
        path = folder / "scans" / fragment["file"]
        match number % 8:
            case 0:
                image.colourspace("rgb16").tiffsave(path, compression="lzw")
            case 1:
                image.icc_transform("p3", input_profile="srgb").tiffsave(path, tile=True, bigtiff=True)
            case 2 | 3:
                Image.fromarray(rgba).save(path, **({"quality": 95} if number % 2 else {}))
            case 4:
                Image.fromarray(rgba).save(path, dpi=(72, 72))
            case 6:
                turned = image.rot270().copy()
                turned.set_type(pyvips.GValue.gint_type, "orientation", 6)
                turned.tiffsave(path)
            case _:
                Image.fromarray(rgba[..., :3]).save(path, quality=95, subsampling=0)
                Image.fromarray(rgba[..., 3]).save(f"{stem}_mask.png")
    (folder / "truth.json").write_text(json.dumps(truth))
    _report(bench, folder)


def two_sides(bench: Bench) -> None:
    """Worn pieces from both sides, and the same scans under names that do not pair them."""
    folder = bench.simulated("two-sided", bench.unseen_paintings, SimulationSettings("worn", two_sided=True, seed=SEED))
    _report(bench, folder)
    report(
        "pieces after pairing",
        fragments=api.export(bench.work / "archive", bench.work / "out", pictures=False).fragments,
    )
    (apart := bench.fresh("sides-apart")).joinpath("scans").mkdir(parents=True)
    for path in (folder / "scans").iterdir():
        (apart / "scans" / path.name.replace("_recto", "_1").replace("_verso", "_2")).hardlink_to(path)
    (apart / "truth.json").write_text(
        (folder / "truth.json").read_text().replace("_recto", "_1").replace("_verso", "_2")
    )
    _report(bench, apart)


def _decode(path: Path) -> None:
    decode(path.read_bytes())


def large_plates(bench: Bench, suffix: str, count: int) -> Path:
    """24 megapixels each, with 12 pieces. They are twenty layouts over and over, under grain of their own."""
    if not (scans := bench.work / f"large-{suffix}-{count}/scans").exists():
        settings = SimulationSettings(plates="mixed", seed=SEED)
        plates = sorted(
            (bench.simulated("small-plates", bench.pictures("paintings/*")[:12], settings) / "scans").iterdir()
        )
        grain = np.random.default_rng(SEED).integers(0, 7, (4899 + count, 4899, 3), np.uint8)
        scans.mkdir(parents=True)
        for number in range(count):
            plate = cv2.resize(cv2.imread(str(plates[number % 20])), (4899, 4899), interpolation=cv2.INTER_CUBIC)
            options = [cv2.IMWRITE_JPEG_QUALITY, 92] * (suffix == "jpg")
            cv2.imwrite(str(scans / f"{number}.{suffix}"), cv2.add(plate, grain[number:][:4899]), options)
    return scans.parent


def ingest_speed(bench: Bench) -> None:
    """The whole `ingest` command on large plates, against decoding them on as many cores."""
    os.environ["VIPS_CONCURRENCY"] = "1"  # as in the command's workers
    for suffix, count in (("jpg", LARGE_PLATES), ("tif", LARGE_PLATES // 4)):
        scans = large_plates(bench, suffix, count) / "scans"
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:  # libvips does not survive a fork
            list(pool.map(_decode, sorted(scans.iterdir())[:4]))  # so that starting the processes is not counted
            began = time.monotonic()
            list(pool.map(_decode, scans.iterdir()))
            decoding = time.monotonic() - began
        cost = measure("ingest", scans, "--archive", bench.fresh("archive"))
        pieces = api.status(bench.work / "archive").fragments
        report(f"{count} {suffix}", pieces=pieces, decoding=decoding, **cost.figures, ratio=cost.seconds / decoding)


if __name__ == "__main__":
    main(__doc__, backings, formats, two_sides, ingest_speed)
