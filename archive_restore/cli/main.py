"""The commands that work on an archive, and the entry point."""

from __future__ import annotations

import gc as collector
import io
import json
import logging
import os
import signal
import sys
import threading
import time
from dataclasses import asdict
from typing import Annotated, Any, cast

import typer
from typer import Argument, Option

import archive_restore
from archive_restore import api
from archive_restore.cli import learning
from archive_restore.cli.options import (
    ArchiveUrl,
    Asking,
    BaseUrl,
    Catalogue,
    Dpi,
    Formats,
    Host,
    Kind,
    MetricsPort,
    Out,
    Pictures,
    Port,
    Scans,
    SettingsFile,
    UnitsName,
    WeightsFolders,
    Who,
    WorkerCount,
)
from archive_restore.cli.summaries import count as counted
from archive_restore.cli.summaries import say_exported, say_ingested, say_judged
from archive_restore.errors import DamageError, RestoreError, StorageError, WorkerError
from archive_restore.runtime.workers import GC_THRESHOLD
from archive_restore.settings import Format, Settings, read_settings

app = typer.Typer(
    help=archive_restore.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


@app.command()
def restore(
    scans: Scans,
    archive: ArchiveUrl,
    out: Out,
    material: Kind = "auto",
    catalogue: Catalogue = None,
    dpi: Dpi = None,
    units: UnitsName = None,
    settings: SettingsFile = None,
    weights: WeightsFolders = None,
    pictures: Pictures = True,
    recommender: Asking = "default",
    formats: Formats = None,
    base_url: BaseUrl = "",
    workers: WorkerCount = None,
    metrics_port: MetricsPort = None,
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
        units=units,
        settings=chosen,
        weights=weights,
        pictures=pictures,
        recommender=recommender,
        formats=cast(list[Format], formats or []),
        base_url=base_url,
        workers=workers,
        metrics_port=metrics_port,
        progress=True,
    )
    say_ingested(done.ingested)
    say_exported(done.exported, done.changed)
    print(f"Done in {time.monotonic() - began:.1f} s.")
    if not done.exported.fragments and done.exported.rejected:
        raise RestoreError(f"none of the files in {scans} could be used")


@app.command()
def ingest(
    scans: Scans,
    archive: ArchiveUrl,
    material: Kind = "auto",
    catalogue: Catalogue = None,
    dpi: Dpi = None,
    units: UnitsName = None,
    weights: WeightsFolders = None,
    watch: Annotated[bool, Option("--watch", help="Keep taking in scans as they arrive.")] = False,
    quiet_seconds: Annotated[float, Option(min=0.1, help="With --watch: how long a file must stay unchanged.")] = 15,
    workers: WorkerCount = None,
    metrics_port: MetricsPort = None,
) -> None:
    """Add new and changed scans to an archive."""
    options: dict[str, Any] = {
        "material": material,
        "catalogue": catalogue,
        "dpi": dpi,
        "units": units,
        "weights": weights,
    }
    options |= {"workers": workers, "metrics_port": metrics_port, "progress": True}
    if not watch:
        say_ingested(api.ingest(scans, archive, **options))
        return
    print(f"Watching {scans}. Ctrl-C stops it.")
    for done in api.watch(scans, archive, quiet_seconds=quiet_seconds, **options):
        say_ingested(done)


@app.command()
def run(
    archive: ArchiveUrl,
    settings: SettingsFile = None,
    weights: WeightsFolders = None,
    workers: WorkerCount = None,
    metrics_port: MetricsPort = None,
) -> None:
    """Match and assemble whatever is pending."""
    changed = api.run(
        archive,
        settings=read_settings(settings, Settings()),
        weights=weights,
        workers=workers,
        metrics_port=metrics_port,
        progress=True,
    )
    print("Finished; `export` writes the result." if changed else "Nothing new.")


@app.command("export")
def export_(
    archive: ArchiveUrl,
    out: Out,
    pictures: Pictures = True,
    recommender: Asking = "default",
    formats: Formats = None,
    only: Annotated[list[str] | None, Option(help="With --format: an assembly to write; all by default.")] = None,
    base_url: BaseUrl = "",
    workers: WorkerCount = None,
) -> None:
    """Write the tables, the restored pictures and the gallery."""
    say_exported(
        api.export(
            archive,
            out,
            pictures=pictures,
            recommender=recommender,
            formats=cast(list[Format], formats or []),
            only=only or (),
            base_url=base_url,
            workers=workers,
            progress=True,
        )
    )


@app.command()
def remove(
    scans: Annotated[list[str], Argument(help="Scans as placements.csv names them, or their paths, or folders.")],
    archive: ArchiveUrl,
    undo: Annotated[bool, Option("--undo", help="Take withdrawn scans back.")] = False,
) -> None:
    """Withdraw scans from an archive. The files themselves are not touched."""
    count = counted(api.remove(scans, archive, undo=undo), "scan")
    print(f"{'Took back' if undo else 'Withdrew'} {count}; `run` updates the assemblies.")


@app.command()
def status(archive: ArchiveUrl, as_json: Annotated[bool, Option("--json", help="For programs.")] = False) -> None:
    """Show what an archive holds, what is pending, and its size."""
    metadata = asdict(api.status(archive))
    if as_json:
        return print(json.dumps(metadata))
    for name, value in metadata.items():
        if isinstance(value, dict):
            listed = (f"{n:,} {'to ' * (name == 'pending')}{what.replace('_', ' ')}" for what, n in value.items() if n)
            metadata[name] = ", ".join(listed) or "nothing"
        elif name.startswith("last_"):
            metadata[name] = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(value)) if value else "not recorded"
    metadata["size"] = f"{metadata.pop('bytes') / 1e6:,.1f} MB"
    return print("\n".join(f"{name.replace('_', ' '):<19}{value}" for name, value in metadata.items()))


@app.command()
def verify(archive: ArchiveUrl, workers: WorkerCount = None) -> None:
    """Check every checksum, and recompute what is damaged."""
    done = api.verify(archive, workers=workers, progress=True)
    for verdict, messages in (("Repaired", done.repaired), ("Damaged", done.lost)):
        for message in messages:
            print(f"{verdict}: {message}")
    print(
        f"Checked {counted(done.segments, 'segment')}: {len(done.repaired)} repaired, {len(done.lost)} still damaged."
    )
    raise typer.Exit(1 if done.lost else 0)


@app.command()
def gc(
    archive: ArchiveUrl,
    idle_minutes: Annotated[float, Option(min=0, help="A job silent for this long is taken for dead.")] = 60,
) -> None:
    """Delete what nothing needs. Safe beside a running job."""
    segments, size = api.gc(archive, idle_minutes=idle_minutes)
    print(f"Deleted {counted(segments, 'segment')}, {size / 1e6:,.1f} MB.")


@app.command()
def verdicts(
    table: Annotated[str, Argument(metavar="FILE", help="A CSV or xlsx table: a, b, verdict (right, wrong or undo).")],
    archive: ArchiveUrl,
    who: Who = "",
) -> None:
    """Store verdicts on joins, and solve the assemblies concerned again."""
    say_judged(api.verdicts(table, archive, who=who))


@app.command()
def review(archive: ArchiveUrl, host: Host = "127.0.0.1", port: Port = 8470, who: Who = "") -> None:
    """Check joins in the browser. Any address but loopback needs a token in ARCHIVE_RESTORE_TOKEN."""
    with api.review(archive, host=host, port=port, token=os.environ.get("ARCHIVE_RESTORE_TOKEN", ""), who=who) as url:
        print(f"Open {url}  Ctrl-C stops it.")
        threading.Event().wait()


@app.command()
def metrics(
    archive: ArchiveUrl,
    host: Host = "127.0.0.1",
    port: Port = 9470,
    every: Annotated[float, Option(min=0.1, help="Seconds between looks at the archive.")] = 10,
) -> None:
    """Serve an archive's state to Prometheus."""
    with api.metrics(archive, host=host, port=port, every_seconds=every) as url:
        print(f"Serving {url}")
        threading.Event().wait()


app.add_typer(learning.app)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file name need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `ray job stop` and containers: end as on Ctrl-C
    collector.set_threshold(GC_THRESHOLD)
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
