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


def _report(bench: Bench, folder: Path) -> None:
    cost = bench.restore(folder / "scans", bench.fresh("archive"), "--material", "fresco")
    api.evaluate(folder, bench.work / "out", plot=bench.work / f"{folder.name}.png")
    pairs = len(json.loads((folder / "truth.json").read_text())["pairs"])
    report(folder.name, **bench.scores(folder) | bench.scores(folder, *RANKING), pairs=pairs, seconds=cost.seconds)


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
        cv2.imwrite(
            str(path := bench.work / f"{name}.png"), cv2.resize(wall, (1400, 1400), interpolation=cv2.INTER_CUBIC)
        )
        _report(bench, bench.simulated(f"gaps-{name}", [path], settings))


def slabs(bench: Bench) -> None:
    """Seven in a hundred pieces of twenty walls, four in five of them plain."""
    settings = SimulationSettings("worn", (1000, 1000), 20, seed=SEED, material="fresco", slabs=True)
    _report(bench, bench.simulated("slabs", bench.unseen_paintings, settings))


def real_pair(bench: Bench) -> None:
    """The two RePAIR scans among 200 simulated slabs."""
    settings = SimulationSettings("normal", (20, 20), 10, seed=SEED, material="fresco", slabs=True)
    crowd, pair = bench.simulated("crowd", bench.unseen_paintings, settings), bench.data / "meshes/fresco-pair"
    scans = Path(shutil.copytree(crowd / "scans", bench.fresh("scans")))
    files = [Path(shutil.copy(path, scans)) for path in sorted(pair.glob("*.ply"))]
    bench.restore(scans, bench.fresh("archive"))
    rows = {row["file"]: row for row in bench.table("solids.csv")}
    first, second = (rows[file.name] for file in files)
    one, other = (
        np.reshape([*(float(r[f"t{i // 4}{i % 4}"]) for i in range(12)), 0, 0, 0, 1], (4, 4)) for r in (first, second)
    )
    found, true = np.linalg.inv(one) @ other, np.array(json.loads((pair / "solution.json").read_text())["GT"])
    import trimesh

    centre = [*trimesh.load(files[1]).vertices.mean(0), 1]
    ends = {first["fragment"], second["fragment"]}
    report(
        "fresco-pair",
        joined=first["assembly"] == second["assembly"],
        in_assembly=sum(row["assembly"] == first["assembly"] for row in rows.values()),
        probability=max(
            (float(j["probability"]) for j in bench.table("joins.csv") if {j["a"], j["b"]} == ends), default=0
        ),
        degrees=np.degrees(np.arccos(min((np.trace(found[:3, :3] @ true[:3, :3].T) - 1) / 2, 1))),
        mm=np.linalg.norm((found - true) @ centre),
    )


def properties(bench: Bench) -> None:
    """On one core, for the joins and candidates of the archive that `real_pair` leaves."""
    from archive_restore.archive.archive import Archive
    from archive_restore.materials.fresco.funkhouser_features import match_properties
    from archive_restore.materials.registry import material_named
    from archive_restore.pipeline.apply_verdicts import last_amender
    from archive_restore.pipeline.suggestions import loose_unit
    from archive_restore.results.inventory import Inventory

    amender = last_amender(Inventory(Archive(bench.work / "archive")))
    unit, candidates = loose_unit(amender, everyone := np.arange(len(amender.inventory.ids)), everyone)
    assembler = material_named(unit.batch.material).matcher.new_assembler(
        unit.batch, unit.layout, unit.scorer, unit.context.settings
    )
    assembler.consider(candidates)
    began = time.perf_counter()
    count = len(match_properties(assembler.profiles, assembler.seams.seeds))
    report("properties", candidates=count, milliseconds_each=1000 * (time.perf_counter() - began) / count)


if __name__ == "__main__":
    main(__doc__, sets, gaps, slabs, real_pair, properties)
