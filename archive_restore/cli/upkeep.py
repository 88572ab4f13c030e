"""The commands that show what an archive holds, and look after it."""

from __future__ import annotations

import csv
import json
import sys
from dataclasses import asdict, fields
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from archive_restore import api
from archive_restore.cli.options import ArchiveUrl, AsJson, WorkerCount
from archive_restore.cli.summaries import count, say_status, say_verified
from archive_restore.errors import SettingsError
from archive_restore.export.table_columns import guarded_text
from archive_restore.settings import CutAction

app = Typer()


@app.command()
def status(archive: ArchiveUrl, as_json: AsJson = False) -> None:
    """Show what an archive holds, what is pending, and its size."""
    found = api.status(archive)
    if as_json:
        print(json.dumps(asdict(found)))
    else:
        say_status(found)


@app.command()
def scans(
    archive: ArchiveUrl,
    as_json: AsJson = False,
    save: Annotated[str | None, Option(help="Also write every scan's own file into this folder.")] = None,
) -> None:
    """List every scan as CSV, with its id, its state and its paths."""
    held = [asdict(scan) for scan in api.scans(archive, save=save)]
    if as_json:
        print(json.dumps(held))
        return
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(field.name for field in fields(api.HeldScan))
    for scan in held:
        table.writerow(guarded_text("; ".join(cell) if isinstance(cell, list) else str(cell)) for cell in scan.values())


@app.command()
def remove(
    scans: Annotated[list[str], Argument(help="Scans by their file or id in placements.csv, or paths, or folders.")],
    archive: ArchiveUrl,
    undo: Annotated[bool, Option("--undo", help="Take withdrawn scans back.")] = False,
    erase: Annotated[bool, Option("--erase", help="Also delete their bytes from the archive, for good.")] = False,
) -> None:
    """Withdraw scans from an archive. The files themselves are not touched."""
    changed = count(api.remove(scans, archive, undo=undo, erase=erase), "scan")
    if erase:
        print(f"Erased {changed}; `run` updates the assemblies, and `export` then replaces their pictures.")
    else:
        print(f"{'Took back' if undo else 'Withdrew'} {changed}; `run` updates the assemblies.")


def _point(text: str) -> api.Point:
    try:
        x, y = map(float, text.split(","))
    except ValueError as error:
        raise SettingsError(f"{text!r} is no point: write x and y in the scan's pixels, as in 120,340") from error
    return x, y


@app.command()
def correct(
    scan: Annotated[str, Argument(help="The scan, by its file or id in placements.csv, or its path.")],
    action: Annotated[CutAction, Argument(help="What to do with the piece.")],
    archive: ArchiveUrl,
    points: Annotated[list[str] | None, Argument(help="Each as X,Y in the scan's pixels.")] = None,
    page: Annotated[int, Option(min=1, help="The page, in a file of several.")] = 1,
) -> None:
    """Overrule how a piece was cut: keep or drop what lies at a point, join two parts, or split along a line."""
    done = api.correct(scan, action, [_point(text) for text in points or ()], archive, page=page)
    removed = ", ".join(done.removed) or "nothing"
    added = ", ".join(done.added) or "nothing"
    print(f"Removed {removed}, and added {added}; `run` updates the assemblies.")


@app.command()
def verify(archive: ArchiveUrl, workers: WorkerCount = None) -> None:
    """Check every checksum, and make good what is damaged."""
    done = api.verify(archive, workers=workers, progress=True)
    say_verified(done)
    raise Exit(1 if done.lost or done.unchecked else 0)


@app.command()
def gc(
    archive: ArchiveUrl,
    idle_minutes: Annotated[float, Option(min=0, help="A job silent for this long is taken for dead.")] = 60,
) -> None:
    """Delete what nothing needs. Safe beside a running job."""
    segments, size = api.gc(archive, idle_minutes=idle_minutes)
    print(f"Deleted {count(segments, 'segment')}, {size / 1e6:,.1f} MB.")
