"""Frescoes: the outside sets, wide gaps, a sparse find of slabs, the real pair, and the cost of the properties."""

import json
import shutil
import time
from pathlib import Path

import cv2
import numpy as np
from common import SEED, Bench, main
from timing import report

from archive_restore import api
from archive_restore.settings import SimulationSettings

RANKING = ("precision_at_half_recall", "ribbon_precision_at_half_recall", "recall_at_precision_95", "calibration_error")
WALL_PX = 1400


def _report(bench: Bench, folder: Path) -> None:
    cost = bench.restore(folder / "scans", bench.fresh("archive"), "--material", "fresco")
    api.evaluate(folder, bench.work / "out", plot=bench.work / f"{folder.name}.png")
    pairs = len(json.loads((folder / "truth.json").read_text())["pairs"])
    scores = bench.scores(folder) | bench.scores(folder, *RANKING)
    report(folder.name, **scores, pairs=pairs, seconds=cost.seconds)


def sets(bench: Bench) -> None:
    for folder in sorted((bench.data / "sets").glob("fresco-*")):
        _report(bench, folder)


def gaps(bench: Bench) -> None:
    """One wall in 300 pieces about 75 px across, with gaps of 6 px, and a tenth that are foreign.

    One wall is nine unseen paintings side by side; the other is the first of them, a faint one, enlarged.
    """
    tiles = [cv2.imread(str(path)) for path in bench.unseen_paintings[:9]]
    walls = {"painted": np.vstack([np.hstack(tiles[row : row + 3]) for row in (0, 3, 6)]), "faint": tiles[0]}
    settings = SimulationSettings("severe", (300, 300), seed=SEED, material="fresco", foreign_share=0.1)
    for name, wall in walls.items():
        path = bench.work / f"{name}.png"
        cv2.imwrite(str(path), cv2.resize(wall, (WALL_PX, WALL_PX), interpolation=cv2.INTER_CUBIC))
        _report(bench, bench.simulated(f"gaps-{name}", [path], settings))


def slabs(bench: Bench) -> None:
    """Seven in a hundred pieces of twenty walls, four in five of them plain."""
    settings = SimulationSettings("worn", (1000, 1000), 20, seed=SEED, material="fresco", slabs=True)
    _report(bench, bench.simulated("slabs", bench.unseen_paintings, settings))


def _transform(row: dict[str, str]) -> np.ndarray:
    """(4, 4), from a row of solids.csv."""
    matrix = np.eye(4)
    matrix[:3] = [[float(row[f"t{i}{j}"]) for j in range(4)] for i in range(3)]
    return matrix


def _degrees_between(transform: np.ndarray, other: np.ndarray) -> float:
    cosine = (np.trace(transform[:3, :3] @ other[:3, :3].T) - 1) / 2
    return np.degrees(np.arccos(min(cosine, 1)))


def _report_pair(bench: Bench, name: str, scans: Path) -> None:
    """Adds the two RePAIR scans to a folder, and restores it."""
    import trimesh

    pair = bench.data / "meshes/fresco-pair"
    scans.mkdir(exist_ok=True)
    first_file, second_file = (Path(shutil.copy(path, scans)) for path in sorted(pair.glob("*.ply")))
    bench.restore(scans, bench.fresh("archive"))

    solids = {row["file"]: row for row in bench.table("solids.csv")}
    first = solids[first_file.name]
    second = solids[second_file.name]
    found_pose = np.linalg.inv(_transform(first)) @ _transform(second)
    true_pose = np.array(json.loads((pair / "solution.json").read_text())["GT"])
    centre = [*trimesh.load(second_file).vertices.mean(0), 1]
    fragments = {first["fragment"], second["fragment"]}
    joins = [join for join in bench.table("joins.csv") if {join["a"], join["b"]} == fragments]
    report(
        name,
        joined=first["assembly"] == second["assembly"],
        in_assembly=sum(row["assembly"] == first["assembly"] for row in solids.values()),
        probability=max((float(join["probability"]) for join in joins), default=0),
        degrees=_degrees_between(found_pose, true_pose),
        mm=np.linalg.norm((found_pose - true_pose) @ centre),
    )


def lone_pair(bench: Bench) -> None:
    _report_pair(bench, "fresco-pair alone", bench.fresh("scans"))


def real_pair(bench: Bench) -> None:
    """Among 200 simulated slabs."""
    settings = SimulationSettings("normal", (20, 20), 10, seed=SEED, material="fresco", slabs=True)
    crowd = bench.simulated("crowd", bench.unseen_paintings, settings)
    _report_pair(bench, "fresco-pair", Path(shutil.copytree(crowd / "scans", bench.fresh("scans"))))


def properties(bench: Bench) -> None:
    """On one core, for the joins and candidates of the archive that `real_pair` leaves."""
    from archive_restore.archive.archive import Archive
    from archive_restore.materials.fresco.funkhouser_features import match_properties
    from archive_restore.pipeline.loaded_archive import load_as_last_run
    from archive_restore.pipeline.suggestions import loose_partition
    from archive_restore.results.inventory import Inventory

    loaded = load_as_last_run(Inventory(Archive(bench.work / "archive")))
    everyone = np.arange(len(loaded.inventory.ids))
    loose = loose_partition(loaded, everyone, queries=everyone)
    matcher = loose.partition.new_assembler().matcher
    seams = matcher.verify(matcher.propose(loose.candidates))
    began = time.perf_counter()
    count = len(match_properties(matcher.profiles, seams.hypotheses))
    report("properties", candidates=count, milliseconds_each=1000 * (time.perf_counter() - began) / count)


if __name__ == "__main__":
    main(__doc__, sets, gaps, slabs, lone_pair, real_pair, properties)
