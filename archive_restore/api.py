"""The command's verbs, for Python. Locations are paths or `s3://` URLs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from archive_restore.archive.archive import Archive
from archive_restore.archive.folders import open_folder
from archive_restore.errors import RestoreError, SettingsError, StorageError
from archive_restore.export.outputs import Exported, claim, write_outputs
from archive_restore.models.weights import Weights, read_weights
from archive_restore.pipeline import ingest as ingesting
from archive_restore.pipeline import run as running
from archive_restore.pipeline import upkeep
from archive_restore.pipeline.delivery import Delivery, take_delivery
from archive_restore.pipeline.ingest import Ingested
from archive_restore.pipeline.inventory import Inventory
from archive_restore.pipeline.recipe import choose_recipe
from archive_restore.pipeline.upkeep import Status, Verified
from archive_restore.runtime.progress import Progress
from archive_restore.runtime.workers import Workers
from archive_restore.settings import Material, Settings, SimulationSettings, TrainingSettings

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Restored:
    ingested: Ingested
    changed: bool  # False if the archive was up to date already
    exported: Exported


@contextmanager
def _job(archive: Archive, workers: int | None, progress: bool) -> Iterator[Workers]:
    with archive.job(), Workers(workers, Progress(progress)) as pool:
        yield pool


def _weights(folder: Location | None) -> Weights:
    return read_weights(Path(folder) if folder else None)


def _delivery(
    scans: Location, archive: Location, material: Material, catalogue: Location | None, dpi: float | None
) -> Delivery:
    if material not in ("auto", "torn"):
        raise SettingsError(f"material {material!r} is not supported: this release has a model for torn pieces only")
    delivery = take_delivery(scans, catalogue, dpi)
    if delivery.folder.url == open_folder(archive).url:
        raise RestoreError(f"{delivery.folder.url} holds the scans: the archive needs a folder of its own")
    return delivery


def _run(archive: Archive, pool: Workers, settings: Settings | None, weights: Weights) -> bool:
    inventory = Inventory(archive)
    return running.run(inventory, pool, choose_recipe(inventory, settings or Settings(), weights))


def restore(
    scans: Location,
    archive: Location,
    out: Location,
    *,
    material: Material = "auto",
    catalogue: Location | None = None,
    dpi: float | None = None,
    settings: Settings | None = None,
    weights: Location | None = None,
    pictures: bool = True,
    workers: int | None = None,
    progress: bool = False,
) -> Restored:
    """`ingest`, `run` and `export`, on one start of Ray."""
    delivery, target, model = _delivery(scans, archive, material, catalogue, dpi), open_folder(out), _weights(weights)
    if delivery.folder.url == target.url:
        raise RestoreError(f"{target.url} holds the scans: the output needs a folder of its own")
    opened = Archive(archive, create=True)
    claim(target)
    with _job(opened, workers, progress) as pool:
        ingested = ingesting.ingest(opened, pool, delivery, model)
        return Restored(ingested, _run(opened, pool, settings, model), write_outputs(opened, pool, target, pictures))


def ingest(
    scans: Location,
    archive: Location,
    *,
    material: Material = "auto",
    catalogue: Location | None = None,
    dpi: float | None = None,
    weights: Location | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Ingested:
    """Adds the scans that are new or changed, and makes the archive if there is none."""
    delivery, model = _delivery(scans, archive, material, catalogue, dpi), _weights(weights)
    with _job(opened := Archive(archive, create=True), workers, progress) as pool:
        return ingesting.ingest(opened, pool, delivery, model)


def run(
    archive: Location,
    *,
    settings: Settings | None = None,
    weights: Location | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> bool:
    """Matches and assembles whatever is pending, and says whether anything was."""
    with _job(opened := Archive(archive), workers, progress) as pool:
        return _run(opened, pool, settings, _weights(weights))


def export(
    archive: Location, out: Location, *, pictures: bool = True, workers: int | None = None, progress: bool = False
) -> Exported:
    """Writes the last finished run."""
    opened = Archive(archive)
    with ExitStack() as stack:
        with suppress(StorageError):  # a read-only archive can be exported too
            stack.enter_context(opened.job())
        return write_outputs(
            opened, stack.enter_context(Workers(workers, Progress(progress))), open_folder(out), pictures
        )


def remove(scans: Sequence[Location], archive: Location, *, undo: bool = False) -> int:
    """Withdraws scans, named as in `placements.csv` or by path, or whole folders. Returns how many."""
    with Archive(archive).job() as opened:
        return ingesting.withdraw(opened, {os.fspath(scan): open_folder(scan).url for scan in scans}, undo)


def status(archive: Location) -> Status:
    return upkeep.status_of(Archive(archive))


def verify(archive: Location, *, workers: int | None = None, progress: bool = False) -> Verified:
    """Checks every checksum, and recomputes what is damaged where that is possible."""
    opened = Archive(archive, salvage=True)
    manifests = [str(error) for error in opened.damage]
    with _job(opened, workers, progress) as pool:
        return upkeep.verify(opened, pool, manifests)


def gc(archive: Location, *, idle_minutes: float = 60) -> tuple[int, int]:
    """Deletes what nothing needs, and returns the segments and bytes freed."""
    return upkeep.collect_garbage(Archive(archive), 60 * idle_minutes)


def simulate(pictures: Sequence[Location], out: Location, settings: SimulationSettings | None = None) -> int:
    """Tears pictures into a set with its truth, and returns the number of fragments."""
    from archive_restore.training.simulation.sets import simulate_set

    return simulate_set([Path(p) for p in pictures], Path(out), settings or SimulationSettings())


def train(
    pictures: Sequence[Location],
    out: Location,
    *,
    settings: TrainingSettings | None = None,
    start_from: Location | None = None,
    device: str = "auto",
    seed: int = 0,
    progress: bool = False,
) -> None:
    """Writes a weights folder to `out`. Called again after an interruption, it goes on from its checkpoints there."""
    from archive_restore.training.train import train_weights

    start = _weights(None if start_from == "shipped" else start_from) if start_from else None
    train_weights(
        [Path(p) for p in pictures], Path(out), settings or TrainingSettings(), start, device, seed, Progress(progress)
    )


def evaluate(set_folder: Location, result: Location, *, archive: Location | None = None) -> dict[str, float]:
    """Scores an export against a set's truth. With its archive, the search is scored too."""
    from archive_restore.training.evaluation import evaluate_export

    return evaluate_export(Path(set_folder), Path(result), Archive(archive) if archive else None)
