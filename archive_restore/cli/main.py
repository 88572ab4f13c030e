"""The commands that work on an archive, and the entry point."""

from __future__ import annotations

import gc as collector
import io
import logging
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Argument, Option

import archive_restore
from archive_restore import api
from archive_restore.cli import learning, upkeep
from archive_restore.cli.options import (
    ArchiveUrl,
    Asking,
    BaseUrl,
    Catalogue,
    Defaults,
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
from archive_restore.runtime.process_settings import GC_THRESHOLD
from archive_restore.settings import Format, Settings, read_settings

app = typer.Typer(
    help=archive_restore.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _given_settings(path: Path | None) -> Settings | None:
    return read_settings(path, Settings()) if path else None


def _fail_if_incomplete(exported: api.Exported) -> None:
    if exported.failed:
        raise RestoreError(f"{counted(len(exported.failed), 'file')} could not be written; all the others were")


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
    defaults: Defaults = False,
    pictures: Pictures = True,
    recommender: Asking = "default",
    formats: Formats = None,
    base_url: BaseUrl = "",
    workers: WorkerCount = None,
    metrics_port: MetricsPort = None,
) -> None:
    """Scans in, restored pictures out: ingest, run and export."""
    began = time.monotonic()
    done = api.restore(
        scans,
        archive,
        out,
        material=material,
        catalogue=catalogue,
        dpi=dpi,
        units=units,
        settings=_given_settings(settings),
        weights=weights,
        defaults=defaults,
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
    _fail_if_incomplete(done.exported)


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
        "workers": workers,
        "metrics_port": metrics_port,
        "progress": True,
    }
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
    defaults: Defaults = False,
    workers: WorkerCount = None,
    metrics_port: MetricsPort = None,
) -> None:
    """Match and assemble whatever is pending."""
    changed = api.run(
        archive,
        settings=_given_settings(settings),
        weights=weights,
        defaults=defaults,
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
    done = api.export(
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
    say_exported(done)
    _fail_if_incomplete(done)


@app.command()
def verdicts(
    table: Annotated[str, Argument(metavar="FILE", help="CSV or xlsx: a, b, verdict (right, wrong, never or undo).")],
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


app.add_typer(upkeep.app)
app.add_typer(learning.app)


def _advice(error: Exception) -> str:
    if isinstance(error, DamageError):
        return "\n`archive-restore verify` repairs what can be repaired."
    if isinstance(error, StorageError | WorkerError):
        return "\nNothing is lost: the same command goes on from where it stopped."
    return ""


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
        sys.exit(f"error: {error}{_advice(error)}")
