"""The command's verbs, for Python. Locations are paths or `s3://` URLs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from archive_restore.archive.archive import Archive
from archive_restore.archive.folders import open_folder
from archive_restore.archive.manifests import manifest_name
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.errors import RestoreError, StorageError
from archive_restore.export.outputs import Exported, Wanted, claim, write_outputs
from archive_restore.materials.registry import material_named
from archive_restore.materials.weights_folders import Models, read_weights
from archive_restore.monitoring.status import Status, keep_census, status_of
from archive_restore.pipeline import run as running
from archive_restore.pipeline import verify as upkeep
from archive_restore.pipeline.apply_verdicts import last_amender
from archive_restore.pipeline.verify import Verified
from archive_restore.pipeline.watching import settled_deliveries
from archive_restore.readers.verdict_table import read_verdicts
from archive_restore.results.inventory import Inventory
from archive_restore.results.result import Result, name
from archive_restore.results.run_plan import plan_run
from archive_restore.results.stored_result import last_metadata
from archive_restore.runtime.preflight import check_lasting, check_paths
from archive_restore.runtime.progress import Progress
from archive_restore.runtime.workers import Workers
from archive_restore.settings import (
    Format,
    Material,
    MaterialName,
    Recommender,
    Settings,
    SimulationSettings,
    TrainingSettings,
    Units,
)
from archive_restore.stages import ingest as ingesting
from archive_restore.stages.ingest import Ingested
from archive_restore.stages.scan_listing import Delivery, read_file, take_delivery
from archive_restore.verdicts import resolve as judging
from archive_restore.verdicts.overturning import constraints_of

if TYPE_CHECKING:
    from archive_restore.training.refit import Refitted

Location = str | os.PathLike[str]
WeightsFolders = Location | Sequence[Location] | None  # each replaces the shipped weights of its own material


@dataclass(frozen=True)
class Restored:
    ingested: Ingested
    changed: bool  # False if the archive was up to date already
    exported: Exported


@dataclass(frozen=True)
class Judged:
    stored: int
    repeated: int  # rows that said what was in force already
    applied: bool  # False if they wait for the next `run`
    unmet: list[tuple[str, str]]  # pairs whose verdict the result goes against


@contextmanager
def _job(archive: Archive, pool: Workers, delivery: Delivery | None = None) -> Iterator[Workers]:
    _check_at_start(archive, pool, delivery)
    with archive.job(), pool:
        yield pool


def _check_at_start(archive: Archive, pool: Workers, delivery: Delivery | None = None) -> None:
    scans = [scan for scan in delivery.scans.values() if scan.size][:1] if delivery else []
    samples = {archive.folder: manifest_name(0)} | ({delivery.folder: scans[0].file} if delivery and scans else {})
    pool.on_start = partial(check_paths, samples)


def _models(folders: WeightsFolders) -> Models:
    return Models(map(Path, [folders] if isinstance(folders, str | os.PathLike) else folders or ()))


def _delivery(
    scans: Location, archive: Location, material: Material, catalogue: Location | None, dpi: float | None,
    units: Units | None, may_be_empty: bool = False,
) -> Delivery:  # fmt: skip
    check_lasting(open_folder(archive))
    delivery = take_delivery(scans, catalogue, dpi, "" if material == "auto" else material, units, may_be_empty)
    if delivery.folder.url == open_folder(archive).url:
        raise RestoreError(f"{delivery.folder.url} holds the scans: the archive needs a folder of its own")
    return delivery


def _run(inventory: Inventory, pool: Workers, settings: Settings | None, models: Models) -> bool:
    changed = running.run(inventory, pool, plan_run(inventory, settings or Settings(), models))
    keep_census(inventory)
    return changed


def restore(
    scans: Location,
    archive: Location,
    out: Location,
    *,
    material: Material = "auto",
    catalogue: Location | None = None,
    dpi: float | None = None,
    units: Units | None = None,
    settings: Settings | None = None,
    weights: WeightsFolders = None,
    pictures: bool = True,
    recommender: Recommender = "default",
    formats: Sequence[Format] = (),
    base_url: str = "",
    workers: int | None = None,
    metrics_port: int | None = None,
    progress: bool = False,
) -> Restored:
    """`ingest`, `run` and `export`, on one start of Ray."""
    delivery, target = _delivery(scans, archive, material, catalogue, dpi, units), open_folder(out)
    models, wanted = _models(weights), Wanted(pictures, recommender, formats, (), base_url)
    if delivery.folder.url == target.url:
        raise RestoreError(f"{target.url} holds the scans: the output needs a folder of its own")
    opened = Archive(archive, create=True)
    claim(target)
    with _job(opened, Workers(workers, Progress(progress), metrics_port), delivery) as pool:
        ingested, inventory = ingesting.ingest(Inventory(opened), pool, delivery, models["torn"])
        changed = _run(inventory, pool, settings, models)
        return Restored(ingested, changed, write_outputs(inventory.current(), pool, target, wanted))


def ingest(
    scans: Location,
    archive: Location,
    *,
    material: Material = "auto",
    catalogue: Location | None = None,
    dpi: float | None = None,
    units: Units | None = None,
    weights: WeightsFolders = None,
    workers: int | None = None,
    metrics_port: int | None = None,
    progress: bool = False,
) -> Ingested:
    """Adds the scans that are new or changed, and makes the archive if there is none."""
    delivery, models = _delivery(scans, archive, material, catalogue, dpi, units), _models(weights)
    opened = Archive(archive, create=True)
    with _job(opened, Workers(workers, Progress(progress), metrics_port), delivery) as pool:
        return ingesting.ingest(Inventory(opened), pool, delivery, models["torn"])[0]


def watch(
    scans: Location,
    archive: Location,
    *,
    quiet_seconds: float = 15,
    stop: Event | None = None,
    material: Material = "auto",
    catalogue: Location | None = None,
    dpi: float | None = None,
    units: Units | None = None,
    weights: WeightsFolders = None,
    workers: int | None = None,
    metrics_port: int | None = None,
    progress: bool = False,
) -> Iterator[Ingested]:
    """`ingest --watch`: ingests scans as they arrive and settle, and yields each time, until `stop` is set."""
    take, models = partial(_delivery, scans, archive, material, catalogue, dpi, units, True), _models(weights)
    take()
    inventory = Inventory(opened := Archive(archive, create=True))
    with Workers(workers, Progress(progress), metrics_port) as pool:
        for delivery in settled_deliveries(take, quiet_seconds, stop or Event()):
            _check_at_start(opened, pool, delivery)
            with opened.job():  # between deliveries it is no job, so not a stalled one
                done, inventory = ingesting.ingest(inventory.current(), pool, delivery, models["torn"])
            yield done


def run(
    archive: Location,
    *,
    settings: Settings | None = None,
    weights: WeightsFolders = None,
    workers: int | None = None,
    metrics_port: int | None = None,
    progress: bool = False,
) -> bool:
    """Matches and assembles whatever is pending, and says whether anything was."""
    with _job(opened := Archive(archive), Workers(workers, Progress(progress), metrics_port)) as pool:
        return _run(Inventory(opened), pool, settings, _models(weights))


def export(
    archive: Location,
    out: Location,
    *,
    pictures: bool = True,
    recommender: Recommender = "default",
    formats: Sequence[Format] = (),
    only: Sequence[str] = (),
    base_url: str = "",
    workers: int | None = None,
    progress: bool = False,
) -> Exported:
    """Writes the last finished run."""
    opened, wanted = Archive(archive), Wanted(pictures, recommender, formats, only, base_url)
    with ExitStack() as stack:
        with suppress(StorageError):  # a read-only archive can be exported too
            stack.enter_context(opened.job())
        pool = stack.enter_context(Workers(workers, Progress(progress)))
        _check_at_start(opened, pool)
        return write_outputs(Inventory(opened), pool, open_folder(out), wanted)


def verdicts(table: Location, archive: Location, *, who: str = "") -> Judged:
    """Stores a table of verdicts, all or none, and solves the assemblies concerned again."""
    rows, inventory = read_verdicts(os.fspath(table), read_file(table)), Inventory(opened := Archive(archive))
    log, names = VerdictLog(opened.folder), judging.names_in(inventory)
    stored = judging.record(log, names, names.opinions(rows), who)
    with opened.job():
        last_amender(inventory).amend(log)
        applied = last_metadata(opened).get("verdicts", -1) >= len(log.batches)
        unmet = [(name("f", v.a), name("f", v.b)) for v in Result(inventory, log).unmet()] if applied else []
    return Judged(len(stored), len(rows) - len(stored), applied, unmet)


def review(
    archive: Location, *, host: str = "127.0.0.1", port: int = 8470, token: str = "", who: str = ""
) -> AbstractContextManager[str]:
    """Serves the review page while the context lasts, and gives its URL."""
    from archive_restore.review.server import serve_review

    return serve_review(Archive(archive), host, port, token, who)


def metrics(
    archive: Location, *, host: str = "127.0.0.1", port: int = 9470, every_seconds: float = 10
) -> AbstractContextManager[str]:
    """Serves the archive's state to Prometheus while the context lasts, and gives the URL."""
    from archive_restore.monitoring.prometheus import serve_metrics

    return serve_metrics(Archive(archive), host, port, every_seconds)


def remove(scans: Sequence[Location], archive: Location, *, undo: bool = False) -> int:
    """Withdraws scans, named as in `placements.csv` or by path, or whole folders. Returns how many."""
    with Archive(archive).job() as opened:
        return ingesting.withdraw(opened, {os.fspath(scan): open_folder(scan).url for scan in scans}, undo)


def status(archive: Location) -> Status:
    return status_of(Archive(archive))


def verify(archive: Location, *, workers: int | None = None, progress: bool = False) -> Verified:
    """Checks every checksum, and recomputes what is damaged where that is possible."""
    opened = Archive(archive, salvage=True)
    manifests = [str(error) for error in opened.damage]
    with _job(opened, Workers(workers, Progress(progress))) as pool:
        return upkeep.verify(opened, pool, manifests)


def gc(archive: Location, *, idle_minutes: float = 60) -> tuple[int, int]:
    """Deletes what nothing needs, and returns the segments and bytes freed."""
    return upkeep.collect_garbage(Archive(archive), 60 * idle_minutes)


def simulate(pictures: Sequence[Location], out: Location, settings: SimulationSettings | None = None) -> int:
    """Tears, shreds or breaks pictures into a set with its truth, and returns the number of fragments."""
    from archive_restore.training.simulated_sets import simulate_set

    return simulate_set([Path(p) for p in pictures], Path(out), settings or SimulationSettings())


def train(
    pictures: Sequence[Location],
    out: Location,
    *,
    material: MaterialName = "torn",
    settings: TrainingSettings | None = None,
    start_from: Location | None = None,
    device: str = "auto",
    seed: int = 0,
    progress: bool = False,
) -> None:
    """Writes a weights folder to `out`. Called again after an interruption, it goes on from its checkpoints there."""
    from archive_restore.training.train import train_weights

    start = (
        read_weights(material_named(material).shipped_weights if start_from == "shipped" else Path(start_from))
        if start_from
        else None
    )
    paths = [Path(p) for p in pictures]
    train_weights(paths, Path(out), material, settings or TrainingSettings(), start, device, seed, Progress(progress))


def refit(
    archive: Location,
    out: Location,
    *,
    joins: Location | None = None,
    material: MaterialName | None = None,
    progress: bool = False,
) -> Refitted:
    """`train --archive`: refits the join classifier from the archive's verdicts and any table of known `joins`."""
    from archive_restore.training.refit import refit as refit_trees

    with Archive(archive).job() as opened:
        amender = last_amender(inventory := Inventory(opened))
        names, known = judging.names_in(inventory), VerdictLog(opened.folder).standing()
        rows = read_verdicts(os.fspath(joins), read_file(joins), known_joins=True) if joins else []
        known |= {
            (v.a, v.b): v for v in judging.as_verdicts(names, names.opinions(rows), known, "") if v.verdict != "undo"
        }
        return refit_trees(
            amender, constraints_of(known.values(), amender.loose.placed), material, Path(out), Progress(progress)
        )


def evaluate(
    set_folder: Location, result: Location, *, archive: Location | None = None, plot: Location | None = None
) -> dict[str, float]:
    """Scores an export against a set's truth. With its archive, the search is scored too. `plot` is a picture file."""
    from archive_restore.evaluation.evaluate import evaluate_export

    return evaluate_export(
        Path(set_folder), Path(result), Archive(archive) if archive else None, Path(plot) if plot else None
    )
