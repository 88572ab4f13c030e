"""Writes an export."""

from __future__ import annotations

from dataclasses import dataclass

from archive_restore.archive.archive import Archive
from archive_restore.archive.folders import Folder
from archive_restore.export.drawing import update_pictures, update_plates
from archive_restore.export.gallery import write_gallery
from archive_restore.export.result import Result
from archive_restore.export.tables import write_tables
from archive_restore.pipeline.delivery import OUTPUT_MARK
from archive_restore.pipeline.recipe import JOINS
from archive_restore.runtime.workers import Workers


@dataclass(frozen=True)
class Exported:
    fragments: int
    assemblies: int  # of two fragments or more
    lone: int
    joins: int
    new: int  # assemblies that the last run made or changed
    rejected: int
    set_aside: int  # rulers, charts, labels and empty plates
    flagged: int  # cuts worth a look
    unmatchable: int  # fragments too small or too large for the working scale
    waiting: int  # fragments added or withdrawn since the last run
    gallery: str


def claim(out: Folder) -> None:
    """Marks the folder as an export, and fails early if it cannot be written."""
    out.write({OUTPUT_MARK: b"An export of archive-restore. `ingest` passes over this folder.\n"}, durable=False)


def write_outputs(archive: Archive, workers: Workers, out: Folder, pictures: bool) -> Exported:
    result = Result(archive)
    claim(out)
    tables = write_tables(result, out)
    write_gallery(
        result, out, update_pictures(result, workers, out, pictures), update_plates(result, out, pictures), tables
    )
    notes = [note["set_aside"] for notes in result.notes.values() for note in notes]
    joined = [assembly for assembly in result.assemblies if len(assembly.members) > 1]
    return Exported(
        fragments=len(set(result.names)),
        assemblies=len(joined),
        lone=result.lone,
        joins=archive.entries[JOINS].facts["used"],
        new=sum(assembly.run == result.facts["run"] for assembly in joined),
        rejected=len(result.rejected),
        set_aside=sum(notes),
        flagged=len(notes) - sum(notes),
        unmatchable=result.facts["unmatchable"],
        waiting=result.waiting,
        gallery=f"{out.url}/index.html",
    )
