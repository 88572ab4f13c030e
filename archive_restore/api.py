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
from archive_restore.archive.history import manifest_name
from archive_restore.archive.locations import Location, open_folder
from archive_restore.errors import RestoreError, SettingsError, StorageError
from archive_restore.export.outputs import Exported, Wanted, claim, write_outputs
from archive_restore.export.scan_list import HeldScan, list_held_scans, save_held_scans
from archive_restore.materials.registry import DEFAULT_MATERIAL, material_named
from archive_restore.materials.weights_folders import Models, read_weights
from archive_restore.monitoring.status import Status, keep_census, status_of
from archive_restore.pipeline.collect_garbage import check_erased, collect_garbage
from archive_restore.pipeline.correct_cuts import Point, Recut, correct_cut
from archive_restore.pipeline.loaded_archive import load_as_last_run
from archive_restore.pipeline.pending import run_pending
from archive_restore.pipeline.verdict_tables import Judged, known_joins, store_table
from archive_restore.pipeline.verify import Verified, verify_archive
from archive_restore.pipeline.watching import settled_listings
from archive_restore.pipeline.withdraw import Action, withdraw
from archive_restore.results.choices import choose, last_choices
from archive_restore.results.inventory import Inventory
from archive_restore.runtime.preflight import check_lasting, check_paths
from archive_restore.runtime.progress import Progress
from archive_restore.runtime.workers import Workers
from archive_restore.settings import (
    CutAction,
    Format,
    PlateNetwork,
    Recommender,
    Settings,
    SimulationSettings,
    TrainingSettings,
    Units,
)
from archive_restore.stages.ingest import Ingested, ingest_listing
from archive_restore.stages.scan_listing import IngestOptions, ScanListing, take_listing

if TYPE_CHECKING:
    from archive_restore.export.restoration import Restoration
    from archive_restore.training.refit import Refitted

WeightsFolders = Location | Sequence[Location] | None  # each replaces the weights of its own material

IDLE_MINUTES = 60  # after which a silent job is taken for dead


@dataclass(frozen=True)
class Restored:
    ingested: Ingested
    changed: bool  # False if the archive was up to date already
    exported: Exported


def _check_paths_at_start(archive: Archive, workers: Workers, listing: ScanListing | None = None) -> None:
    samples = {archive.folder: manifest_name(archive.number)}
    if listing and (scan := next((scan for scan in listing.scans.values() if scan.size), None)):
        samples[listing.folder] = scan.file
    workers.on_start = partial(check_paths, samples)


@contextmanager
def _job(archive: Archive, workers: Workers, listing: ScanListing | None = None) -> Iterator[Workers]:
    _check_paths_at_start(archive, workers, listing)
    with archive.job(), workers:
        yield workers


def _models(folders: WeightsFolders) -> Models:
    if isinstance(folders, str | os.PathLike):
        folders = [folders]
    return Models(map(Path, folders or ()))


def _options(material: str, catalogue: Location | None, dpi: float | None, units: Units | None) -> IngestOptions:
    return IngestOptions("" if material == "auto" else material, catalogue, dpi, units)


def _listing(scans: Location, archive: Location, options: IngestOptions, may_be_empty: bool = False) -> ScanListing:
    check_lasting(open_folder(archive))
    if open_folder(scans).url == open_folder(archive).url:
        raise RestoreError(f"{open_folder(scans).url} holds the scans: the archive needs a folder of its own")
    return take_listing(scans, options, may_be_empty)


def _ingest(inventory: Inventory, workers: Workers, listing: ScanListing, given: Models) -> tuple[Ingested, Inventory]:
    """The segmenter is that of the weights given, or else of those that the archive remembers."""
    models = given if DEFAULT_MATERIAL.name in given else last_choices(inventory.archive).models
    return ingest_listing(inventory, workers, listing, models[DEFAULT_MATERIAL.name])


def restore(
    scans: Location,
    archive: Location,
    out: Location,
    *,
    material: str = "auto",
    catalogue: Location | None = None,
    dpi: float | None = None,
    units: Units | None = None,
    settings: Settings | None = None,
    weights: WeightsFolders = None,
    defaults: bool = False,
    pictures: bool = True,
    recommender: Recommender = "default",
    formats: Sequence[Format] = (),
    base_url: str = "",
    workers: int | None = None,
    metrics_port: int | None = None,
    progress: bool = False,
) -> Restored:
    """`ingest`, `run` and `export`, on one start of the workers."""
    listing = _listing(scans, archive, _options(material, catalogue, dpi, units))
    given = _models(weights)
    wanted = Wanted(pictures, recommender, formats, (), base_url)
    target = open_folder(out)
    if listing.folder.url == target.url:
        raise RestoreError(f"{target.url} holds the scans: the output needs a folder of its own")
    opened = Archive(archive, create=True)
    choices = choose(opened, settings, given, defaults)
    claim(target)
    with _job(opened, Workers(workers, Progress(progress), metrics_port), listing) as pool:
        ingested, inventory = ingest_listing(Inventory(opened), pool, listing, choices.models[DEFAULT_MATERIAL.name])
        changed = run_pending(inventory, pool, choices)
        keep_census(inventory)
        return Restored(ingested, changed, write_outputs(inventory.current(), pool, target, wanted))


def ingest(
    scans: Location,
    archive: Location,
    *,
    material: str = "auto",
    catalogue: Location | None = None,
    dpi: float | None = None,
    units: Units | None = None,
    weights: WeightsFolders = None,
    workers: int | None = None,
    metrics_port: int | None = None,
    progress: bool = False,
) -> Ingested:
    """Adds the scans that are new or changed, and makes the archive if there is none."""
    listing = _listing(scans, archive, _options(material, catalogue, dpi, units))
    given = _models(weights)
    opened = Archive(archive, create=True)
    with _job(opened, Workers(workers, Progress(progress), metrics_port), listing) as pool:
        return _ingest(Inventory(opened), pool, listing, given)[0]


def watch(
    scans: Location,
    archive: Location,
    *,
    quiet_seconds: float = 15,
    stop: Event | None = None,
    material: str = "auto",
    catalogue: Location | None = None,
    dpi: float | None = None,
    units: Units | None = None,
    weights: WeightsFolders = None,
    workers: int | None = None,
    metrics_port: int | None = None,
    progress: bool = False,
) -> Iterator[Ingested]:
    """`ingest --watch`: ingests scans as they arrive and settle, and yields each time, until `stop` is set."""
    take = partial(_listing, scans, archive, _options(material, catalogue, dpi, units), may_be_empty=True)
    take()  # a bad folder or catalogue is refused before the archive is made
    given = _models(weights)
    opened = Archive(archive, create=True)
    inventory = Inventory(opened)
    with Workers(workers, Progress(progress), metrics_port) as pool:
        for listing in settled_listings(take, quiet_seconds, stop or Event()):
            _check_paths_at_start(opened, pool, listing)
            with opened.job():  # between arrivals it is no job, so not a stalled one
                done, inventory = _ingest(inventory.current(), pool, listing, given)
            yield done


def run(
    archive: Location,
    *,
    settings: Settings | None = None,
    weights: WeightsFolders = None,
    defaults: bool = False,
    workers: int | None = None,
    metrics_port: int | None = None,
    progress: bool = False,
) -> bool:
    """Matches and assembles whatever is pending, and says whether anything was.

    The archive remembers `settings` and `weights` until others are given, or `defaults` is set.
    """
    opened = Archive(archive)
    choices = choose(opened, settings, _models(weights), defaults)
    with _job(opened, Workers(workers, Progress(progress), metrics_port)) as pool:
        inventory = Inventory(opened)
        changed = run_pending(inventory, pool, choices)
        keep_census(inventory)
        return changed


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
    opened = Archive(archive)
    wanted = Wanted(pictures, recommender, formats, only, base_url)
    with ExitStack() as stack:
        with suppress(StorageError):  # a read-only archive can be exported too
            stack.enter_context(opened.job())
        pool = stack.enter_context(Workers(workers, Progress(progress)))
        _check_paths_at_start(opened, pool)
        return write_outputs(Inventory(opened), pool, open_folder(out), wanted)


def verdicts(table: Location, archive: Location, *, who: str = "") -> Judged:
    """Stores a table of verdicts, all or none, and solves the assemblies concerned again."""
    return store_table(Inventory(Archive(archive)), table, who)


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


def remove(scans: Sequence[Location], archive: Location, *, undo: bool = False, erase: bool = False) -> int:
    """Withdraws scans, by their file or id in `placements.csv`, by path or by folder. Returns how many.

    With `erase`, their bytes are deleted from the archive too.
    """
    if undo and erase:
        raise SettingsError("give either --undo or --erase")
    action: Action = "undo" if undo else "withdraw"
    with Archive(archive).job() as opened:
        changed = withdraw(Inventory(opened), [os.fspath(scan) for scan in scans], "erase" if erase else action)
    if erase:
        collect_garbage(opened, 60 * IDLE_MINUTES)
        check_erased(opened)
    return changed


def correct(scan: Location, action: CutAction, points: Sequence[Point], archive: Location, *, page: int = 1) -> Recut:
    """Overrules how one piece of a scan was cut. Points are x and y in the scan's pixels, as in `placements.csv`.

    `keep` and `drop` take a point on the thing, `join` one on each part, and `split` a line across the piece. `whole`
    makes the scan one piece, and `plate` finds the pieces on one that was taken whole. `undo` lifts the scan's last
    correction, or with a point that piece's last. The next run updates the assemblies.
    """
    opened = Archive(archive)
    weights = last_choices(opened).models[DEFAULT_MATERIAL.name]
    with _job(opened, Workers(1)) as pool:
        return correct_cut(Inventory(opened), pool, weights, os.fspath(scan), page, action, points)


def scans(archive: Location, *, save: Location | None = None) -> list[HeldScan]:
    """Every scan that the archive holds or has held. With `save`, their own files are written into that folder."""
    inventory = Inventory(Archive(archive))
    if save:
        save_held_scans(inventory, open_folder(save))
    return list_held_scans(inventory)


def results(archive: Location) -> Restoration:
    """The last finished run: its tables, its pictures, and any fragment's best partners."""
    from archive_restore.export.restoration import Restoration

    return Restoration(Archive(archive))


def status(archive: Location) -> Status:
    return status_of(Archive(archive))


def verify(archive: Location, *, workers: int | None = None, progress: bool = False) -> Verified:
    """Checks every checksum, and makes good what is damaged where that is possible."""
    opened = Archive(archive, salvage=True)
    with Workers(workers, Progress(progress)) as pool:
        _check_paths_at_start(opened, pool)
        return verify_archive(opened, pool)


def gc(archive: Location, *, idle_minutes: float = IDLE_MINUTES) -> tuple[int, int]:
    """Deletes what nothing needs, and returns the segments and bytes freed."""
    return collect_garbage(Archive(archive), 60 * idle_minutes)


def simulate(pictures: Sequence[Location], out: Location, settings: SimulationSettings | None = None) -> int:
    """Tears, shreds or breaks pictures into a set with its truth, and returns the number of fragments."""
    from archive_restore.training.simulated_sets import simulate_set

    return simulate_set([Path(p) for p in pictures], Path(out), settings or SimulationSettings())


def train(
    pictures: Sequence[Location],
    out: Location,
    *,
    material: str = DEFAULT_MATERIAL.name,
    settings: TrainingSettings | None = None,
    start_from: Location | None = None,
    only: PlateNetwork | None = None,
    device: str = "auto",
    seed: int = 0,
    progress: bool = False,
) -> None:
    """Writes a weights folder to `out`. Called again after an interruption, it goes on from its checkpoints there."""
    from archive_restore.training.train import train_weights

    if start_from == "shipped":
        start_from = material_named(material).shipped_weights
    start = read_weights(Path(start_from)) if start_from else None
    paths = [Path(p) for p in pictures]
    chosen = settings or TrainingSettings()
    train_weights(paths, Path(out), material, chosen, start, device, seed, Progress(progress), only)


def refit(
    archive: Location,
    out: Location,
    *,
    joins: Location | None = None,
    material: str | None = None,
    progress: bool = False,
) -> Refitted:
    """`train --archive`: refits the join classifier from the archive's verdicts and any table of known `joins`."""
    from archive_restore.training.refit import refit as refit_trees

    with Archive(archive).job() as opened:
        loaded = load_as_last_run(Inventory(opened))
        return refit_trees(loaded, known_joins(loaded, joins), material, Path(out), Progress(progress))


def evaluate(
    set_folder: Location, result: Location, *, archive: Location | None = None, plot: Location | None = None
) -> dict[str, float]:
    """Scores an export against a set's truth. With its archive, the search is scored too. `plot` is a picture file."""
    from archive_restore.evaluation.evaluate import evaluate_export

    return evaluate_export(
        Path(set_folder), Path(result), Archive(archive) if archive else None, Path(plot) if plot else None
    )
