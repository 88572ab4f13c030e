"""Writes an export."""

from __future__ import annotations

from dataclasses import dataclass

from archive_restore.archive.archive import Archive
from archive_restore.archive.folders import Folder
from archive_restore.export.drawing import update_pictures
from archive_restore.export.gallery import write_gallery
from archive_restore.export.result import Result
from archive_restore.export.tables import write_tables
from archive_restore.pipeline.ingest import OUTPUT_MARK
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
    unmatchable: int  # fragments too small or too large for the working scale
    waiting: int  # fragments added or withdrawn since the last run
    gallery: str


def claim(out: Folder) -> None:
    """Marks the folder as an export, and fails early if it cannot be written."""
    out.write({OUTPUT_MARK: b"An export of archive-restore. `ingest` passes over this folder.\n"}, durable=False)


def write_outputs(archive: Archive, workers: Workers, out: Folder, pictures: bool) -> Exported:
    result = Result(archive)
    claim(out)
    write_tables(result, out)
    write_gallery(result, out, update_pictures(result, workers, out, pictures))
    joined = [assembly for assembly in result.assemblies if len(assembly.members) > 1]
    return Exported(
        fragments=len(result.placed),
        assemblies=len(joined),
        lone=len(result.assemblies) - len(joined),
        joins=archive.entries[JOINS].facts["used"],
        new=sum(assembly.run == result.facts["run"] for assembly in joined),
        rejected=len(result.rejected),
        unmatchable=result.facts["unmatchable"],
        waiting=result.waiting,
        gallery=f"{out.url}/index.html",
    )
