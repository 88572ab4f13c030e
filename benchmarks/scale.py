"""Speed and memory of the whole command: against the paper, resumed, incremental, and on S3."""

from __future__ import annotations

import json
import os
import time
from collections import Counter
from pathlib import Path

import faiss
import numpy as np
from common import SEED, Bench, main
from timing import Cost, measure, report, report_paper

from archive_restore.archive.archive import Archive
from archive_restore.archive.locations import open_folder
from archive_restore.results.choices import last_choices
from archive_restore.results.inventory import Inventory
from archive_restore.results.run_plan import plan_run
from archive_restore.retrieval.inverted_index import nearest_lists, search_shard
from archive_restore.retrieval.stretches import pick_queries
from archive_restore.settings import SearchSettings, SimulationSettings


def _whole(bench: Bench, pictures: int) -> Cost:
    folder = bench.heap(pictures)
    cost, scores = bench.restore(folder / "scans", bench.fresh("archive")), bench.scores(folder)
    report(folder.name, **scores, **cost.figures, fragments_per_second=scores["fragments"] / cost.seconds)
    return cost


def _search_recall(bench: Bench) -> None:
    """Of the archive's saved index against exact search, for the queries of 100 fragments."""
    archive, settings = Archive(bench.work / "archive"), SearchSettings()
    inventory, store = Inventory(archive), archive.segments
    level = max(plan_run(inventory, *last_choices(archive)).levels, key=lambda level: level.scale.number)
    router = max(archive.under("router").items(), key=lambda item: item[1].metadata["stretches"])[0]
    stretches = np.concatenate(
        store.read([archive.segment(key) for key in archive.under(f"index/{router}")], "stretches")
    )
    askers = np.arange(100)
    queries = pick_queries(
        inventory.reader(level.keys).read("nodes", askers), askers, np.full(100, 2**64 - 1, np.uint64), settings
    ).codes
    probes = nearest_lists(store.read([archive.segment(router)], "centroids")[0], queries, settings.probes)
    found = search_shard(
        stretches["code"], stretches["list"], np.arange(len(stretches)), queries, probes, settings.hits
    ).fragments
    _, exact = faiss.knn(
        queries.astype(np.float32), stretches["code"].astype(np.float32), settings.hits, faiss.METRIC_INNER_PRODUCT
    )
    hit = (exact[:, :, None] == found[:, None]).any(2)
    shards = archive.entries[router].metadata["shards"]
    report(
        "search", stretches=len(stretches), shards=shards, best_hit_recall=hit[:, 0].mean(), all_hits_recall=hit.mean()
    )


def _linked(bench: Bench, files: list[Path]) -> Path:
    (scans := bench.work / "scans").mkdir(exist_ok=True)
    for file in files:
        os.link(file, scans / file.name)
    return scans


def throughput(bench: Bench) -> None:
    report_paper()
    plain, scans = _whole(bench, 300), bench.heap(300) / "scans"
    _search_recall(bench)
    cost = measure("restore", scans, "--archive", bench.fresh("archive"), "--out", bench.fresh("pictures"))
    cost.show("with pictures", over_plain=cost.seconds / plain.seconds)
    scans = bench.simulated("fifty", bench.pictures("photos/*")[-2:], SimulationSettings(pieces=(25, 25), seed=SEED))
    cost = measure("restore", scans / "scans", "--archive", bench.fresh("archive"), "--out", bench.fresh("pictures"))
    report("fifty, with pictures", seconds=cost.seconds, help_seconds=measure("--help").seconds)


def resume(bench: Bench) -> None:
    scans, whole = bench.heap(300) / "scans", _whole(bench, 300).seconds
    expected = (bench.work / "out/placements.csv").read_bytes()
    report("nothing new", seconds=bench.restore(scans, bench.work / "archive").seconds)
    box = bench.simulated("box", bench.pictures("pages/*")[:15], SimulationSettings(longest_side_px=600, seed=SEED))
    report(
        "a box of new sources",
        share=bench.restore(box / "scans", bench.work / "archive").seconds / whole,
        **bench.scores(box, "fragments", "f1"),
    )
    bench.restore(scans, bench.fresh("archive"), kill_after=0.7 * whole)
    time.sleep(5)
    rerun = bench.restore(scans, bench.work / "archive").seconds
    report("killed at 70%", share=rerun / whole, same=(bench.work / "out/placements.csv").read_bytes() == expected)
    files = sorted(scans.iterdir())  # their names are random, so every twentieth is spread over all the sources
    bench.fresh("scans")
    bench.restore(_linked(bench, [file for number, file in enumerate(files) if number % 20]), bench.fresh("archive"))
    report(
        "5% more",
        share=bench.restore(_linked(bench, files[::20]), bench.work / "archive").seconds / whole,
        **bench.scores(scans.parent),
    )


def extremes(bench: Bench) -> None:
    """One source of 5,000 fragments, and an archive in which few fragments have a neighbour."""
    import cv2

    tiles = [cv2.imread(str(path)) for path in bench.pictures("paintings/*")[:169]]
    cv2.imwrite(
        str(bench.work / "mosaic.png"), np.vstack([np.hstack(tiles[row : row + 13]) for row in range(0, 169, 13)])
    )
    folder = bench.simulated(
        "mosaic", [bench.work / "mosaic.png"], SimulationSettings(pieces=(5000, 5000), longest_side_px=7000, seed=SEED)
    )
    cost = bench.restore(folder / "scans", bench.fresh("archive"))
    report("one source", **bench.scores(folder), **cost.figures)

    heap, taken = bench.heap(3340), Counter[str]()
    truth = json.loads((heap / "truth.json").read_text())
    kept = {}
    for name, fragment in sorted(truth["fragments"].items()):
        taken[fragment["source"]] += 1
        kept |= {name: fragment} if taken[fragment["source"]] <= 2 else {}
    truth |= {"fragments": kept, "pairs": [pair for pair in truth["pairs"] if all(name in kept for name in pair)]}
    (bench.work / "truth.json").write_text(json.dumps(truth))
    bench.fresh("scans")
    cost = bench.restore(_linked(bench, [heap / "scans" / f["file"] for f in kept.values()]), bench.fresh("archive"))
    report("mostly unmatched", **bench.scores(bench.work), **cost.figures)


def minio(bench: Bench) -> None:
    """Needs `minio` on the PATH. The server shares the machine's cores."""
    scans, disk = bench.heap(300) / "scans", _whole(bench, 300).seconds
    with bench.bucket() as bucket:
        open_folder(f"{bucket}/scans").write({path.name: path.read_bytes() for path in scans.iterdir()})
        for case, source in (("archive on MinIO", scans), ("scans and archive on MinIO", f"{bucket}/scans")):
            seconds = bench.restore(source, f"{bucket}/{case}").seconds
            report(case, seconds=seconds, over_disk=seconds / disk, **bench.scores(scans.parent, "f1"))


if __name__ == "__main__":
    main(__doc__, throughput, resume, minio, extremes)
