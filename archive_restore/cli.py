"""The `archive-restore` command: options in, a summary out."""

from __future__ import annotations

import io
import json
import logging
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import archive_restore
from archive_restore import api
from archive_restore.errors import DamageError, RestoreError, StorageError, WorkerError
from archive_restore.settings import (
    BackingName,
    DamageName,
    Material,
    Settings,
    SimulationSettings,
    TrainingSettings,
    read_settings,
)

app = typer.Typer(
    help=archive_restore.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)

Scans = Annotated[str, Argument(help="A folder of scans: a path or an s3:// URL.")]
ArchiveUrl = Annotated[str, Option("--archive", help="The archive: a path or an s3:// URL.")]
Out = Annotated[str, Option(help="The folder for tables, pictures and the gallery: a path or an s3:// URL.")]
MaterialName = Annotated[Material, Option(help="What the fragments are.")]
Catalogue = Annotated[str | None, Option(help="A CSV or xlsx table: file, inventory, side, dpi and any other columns.")]
Dpi = Annotated[float | None, Option(help="The resolution of these scans, whatever their tags say.")]
SettingsFile = Annotated[Path | None, Option("--settings", help="A TOML file of settings.")]
WeightsFolder = Annotated[Path | None, Option(help="A folder written by `train`, in place of the shipped weights.")]
Pictures = Annotated[bool, Option(help="Draw the assemblies.")]
WorkerCount = Annotated[int | None, Option(min=1, help="Cores to use on this machine; all by default.")]
Originals = Annotated[list[Path], Argument(help="Whole pictures or pages: files or folders.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same output.")]


def _count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def _say_ingested(done: api.Ingested) -> None:
    print(f"Read {_count(done.read, 'scan')}; {done.unchanged:,} unchanged; {done.rejected:,} set aside as unreadable.")
    if done.not_found:
        print(f"{_count(len(done.not_found), 'file')} in the catalogue not found, such as {done.not_found[0]!r}.")
    if done.withdrawn:
        print(f"Left out {_count(done.withdrawn, 'withdrawn scan')}; `remove --undo` takes one back.")


def _say_exported(done: api.Exported, changed: bool = True) -> None:
    news = f"{done.new:,} new" if changed else "nothing new"
    print(
        f"{_count(done.fragments, 'fragment')}: {_count(done.assemblies, 'assembly', 'assemblies')} ({news}) "
        f"with {_count(done.joins, 'join')}, and {done.lone:,} with no match."
    )
    if done.rejected:
        print(f"{_count(done.rejected, 'file')} rejected: rejected.csv gives the causes.")
    if done.set_aside or done.flagged:
        print(f"On the plates: {done.set_aside:,} set aside (set_aside.csv), {done.flagged:,} to check (flagged.csv).")
    if done.unmatchable:
        print(f"{_count(done.unmatchable, 'fragment')} too small, or too long in outline, to be matched.")
    if done.waiting:
        print(
            f"{_count(done.waiting, 'fragment')} added or withdrawn since the last run: `run` takes them into account."
        )
    print(f"Gallery: {done.gallery}")


@app.command()
def restore(
    scans: Scans,
    archive: ArchiveUrl,
    out: Out,
    material: MaterialName = "auto",
    catalogue: Catalogue = None,
    dpi: Dpi = None,
    settings: SettingsFile = None,
    weights: WeightsFolder = None,
    pictures: Pictures = True,
    workers: WorkerCount = None,
) -> None:
    """Scans in, restored pictures out: ingest, run and export."""
    began, chosen = time.monotonic(), read_settings(settings, Settings())
    done = api.restore(
        scans,
        archive,
        out,
        material=material,
        catalogue=catalogue,
        dpi=dpi,
        settings=chosen,
        weights=weights,
        pictures=pictures,
        workers=workers,
        progress=True,
    )
    _say_ingested(done.ingested)
    _say_exported(done.exported, done.changed)
    print(f"Done in {time.monotonic() - began:.1f} s.")
    if not done.exported.fragments and done.exported.rejected:
        raise RestoreError(f"none of the files in {scans} could be used")


@app.command()
def ingest(
    scans: Scans,
    archive: ArchiveUrl,
    material: MaterialName = "auto",
    catalogue: Catalogue = None,
    dpi: Dpi = None,
    weights: WeightsFolder = None,
    workers: WorkerCount = None,
) -> None:
    """Add new and changed scans to an archive."""
    _say_ingested(
        api.ingest(
            scans,
            archive,
            material=material,
            catalogue=catalogue,
            dpi=dpi,
            weights=weights,
            workers=workers,
            progress=True,
        )
    )


@app.command()
def run(
    archive: ArchiveUrl, settings: SettingsFile = None, weights: WeightsFolder = None, workers: WorkerCount = None
) -> None:
    """Match and assemble whatever is pending."""
    changed = api.run(
        archive, settings=read_settings(settings, Settings()), weights=weights, workers=workers, progress=True
    )
    print("Finished; `export` writes the result." if changed else "Nothing new.")


@app.command("export")
def export_(archive: ArchiveUrl, out: Out, pictures: Pictures = True, workers: WorkerCount = None) -> None:
    """Write the tables, the restored pictures and the gallery."""
    _say_exported(api.export(archive, out, pictures=pictures, workers=workers, progress=True))


@app.command()
def remove(
    scans: Annotated[list[str], Argument(help="Scans as placements.csv names them, or their paths, or folders.")],
    archive: ArchiveUrl,
    undo: Annotated[bool, Option("--undo", help="Take withdrawn scans back.")] = False,
) -> None:
    """Withdraw scans from an archive. The files themselves are not touched."""
    count = _count(api.remove(scans, archive, undo=undo), "scan")
    print(f"{'Took back' if undo else 'Withdrew'} {count}; `run` updates the assemblies.")


@app.command()
def status(archive: ArchiveUrl, as_json: Annotated[bool, Option("--json", help="For programs.")] = False) -> None:
    """Show what an archive holds, what is pending, and its size."""
    facts = asdict(api.status(archive))
    if as_json:
        return print(json.dumps(facts))
    pending = ", ".join(f"{count:,} to {stage}" for stage, count in facts["pending"].items() if count) or "nothing"
    facts |= {"pending": pending.replace("_", " "), "size": f"{facts.pop('bytes') / 1e6:,.1f} MB"}
    return print("\n".join(f"{name.replace('_', ' '):<12}{value}" for name, value in facts.items()))


@app.command()
def verify(archive: ArchiveUrl, workers: WorkerCount = None) -> None:
    """Check every checksum, and recompute what is damaged."""
    done = api.verify(archive, workers=workers, progress=True)
    for verdict, messages in (("Repaired", done.repaired), ("Damaged", done.lost)):
        for message in messages:
            print(f"{verdict}: {message}")
    print(f"Checked {_count(done.segments, 'segment')}: {len(done.repaired)} repaired, {len(done.lost)} still damaged.")
    raise typer.Exit(1 if done.lost else 0)


@app.command()
def gc(
    archive: ArchiveUrl,
    idle_minutes: Annotated[float, Option(min=0, help="A job silent for this long is taken for dead.")] = 60,
) -> None:
    """Delete what nothing needs. Safe beside a running job."""
    segments, size = api.gc(archive, idle_minutes=idle_minutes)
    print(f"Deleted {_count(segments, 'segment')}, {size / 1e6:,.1f} MB.")


@app.command()
def simulate(
    pictures: Originals,
    out: Annotated[Path, Option(help="A new folder for scans/ and truth.json.")],
    damage: Annotated[DamageName, Option(help="The state of repair.")] = "normal",
    pieces: Annotated[tuple[int, int], Option(min=1, help="The least and most pieces a picture.")] = (20, 40),
    count: Annotated[int | None, Option(min=1, help="Pictures to tear; past those given, variations are made.")] = None,
    longest_side: Annotated[
        int, Option(min=64, help="Larger pictures are shrunk to this, in pixels.")
    ] = SimulationSettings.longest_side_px,
    plates: Annotated[BackingName | None, Option(help="Lay the pieces out on JPEG plates with this backing.")] = None,
    two_sided: Annotated[bool, Option("--two-sided", help="Scan the back of each piece too.")] = False,
    seed: Seed = 0,
) -> None:
    """Tear whole pictures into a mixed set of fragments, with its truth."""
    written = api.simulate(
        pictures, out, SimulationSettings(damage, pieces, count, longest_side, plates, two_sided, seed)
    )
    print(f"Wrote {_count(written, 'fragment')} to {out / 'scans'}.")


@app.command()
def train(
    pictures: Originals,
    out: Annotated[Path, Option(help="The folder for the weights and their checkpoints.")],
    settings: SettingsFile = None,
    start_from: Annotated[str | None, Option(help="Weights to go on from: a folder, or 'shipped'.")] = None,
    device: Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where to train.")] = "auto",
    seed: Seed = 0,
) -> None:
    """Train weights on whole pictures. Run it again to resume."""
    chosen = read_settings(settings, TrainingSettings())
    api.train(pictures, out, settings=chosen, start_from=start_from, device=device, seed=seed, progress=True)
    print(f"Trained. Use them with --weights {out}")


@app.command()
def evaluate(
    set_folder: Annotated[Path, Argument(metavar="SET", help="A folder with truth.json.")],
    result: Annotated[Path, Argument(help="The --out folder of its restoration.")],
    archive: Annotated[str | None, Option(help="Its archive, to score the search too.")] = None,
) -> None:
    """Score a restoration against its truth, whole and stage by stage."""
    print(
        json.dumps({name: round(value, 4) for name, value in api.evaluate(set_folder, result, archive=archive).items()})
    )


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file name need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pyvips").setLevel(logging.ERROR)
    try:
        app()
    except (RestoreError, OSError) as error:
        advice = ""
        if isinstance(error, DamageError):
            advice = "\n`archive-restore verify` repairs what can be repaired."
        elif isinstance(error, StorageError | WorkerError):
            advice = "\nNothing is lost: the same command goes on from where it stopped."
        sys.exit(f"error: {error}{advice}")
