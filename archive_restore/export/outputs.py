"""Writes an export."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from archive_restore.archive.folders import Folder
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.errors import SettingsError
from archive_restore.export.csv_tables import write_tables
from archive_restore.export.drawing import update_pictures, update_plates
from archive_restore.export.gallery import write_gallery
from archive_restore.export.solids import write_gltf
from archive_restore.results.inventory import Inventory
from archive_restore.results.result import Result
from archive_restore.runtime.preflight import check_lasting
from archive_restore.runtime.workers import Workers
from archive_restore.settings import Format, Recommender
from archive_restore.stages.scan_listing import OUTPUT_MARK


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
    blank: int  # strips
    unmet: int  # verdicts that the result goes against


@dataclass(frozen=True)
class Wanted:
    pictures: bool = True
    recommender: Recommender = "default"
    formats: Sequence[Format] = ()
    only: Sequence[str] = ()  # the assemblies to write in those formats; all that are joined, if none is named
    base_url: str = ""  # where the output folder will be served

    def __post_init__(self) -> None:
        for given, known in ((self.formats, get_args(Format)), ([self.recommender], get_args(Recommender))):
            if unknown := [name for name in given if name not in known]:
                raise SettingsError(f"{unknown[0]!r} is none of {', '.join(known)}")
        if "iiif" in self.formats and not self.base_url.startswith(("http://", "https://")):
            raise SettingsError("IIIF needs --base-url: the http(s) address at which the output folder will be served")


def claim(out: Folder) -> None:
    """Marks the folder as an export, and fails early if it cannot be written."""
    check_lasting(out)
    out.write({OUTPUT_MARK: b"An export of archive-restore. `ingest` passes over this folder.\n"}, durable=False)


def write_outputs(inventory: Inventory, workers: Workers, out: Folder, wanted: Wanted) -> Exported:
    result = Result(inventory, log := VerdictLog(inventory.archive.folder))
    if unknown := set(wanted.only) - {assembly.name for assembly in result.assemblies}:
        raise SettingsError(f"{min(unknown)} is not an assembly of this archive")
    claim(out)
    files = write_tables(result, log, out, wanted.recommender) + write_gltf(result, out, wanted.pictures)
    drawn, booklets = update_pictures(result, workers, out, wanted.pictures)
    write_gallery(result, out, drawn, update_plates(result, out, wanted.pictures), files + booklets)
    if wanted.formats:
        from archive_restore.export.masters import write_masters

        chosen = [a for a in result.assemblies if (a.name in wanted.only if wanted.only else len(a.members) > 1)]
        write_masters(result, chosen, wanted.formats, out, wanted.base_url, workers.progress)
    notes = [note["set_aside"] for notes in result.notes.values() for note in notes]
    joined = [assembly for assembly in result.assemblies if len(assembly.members) > 1]
    return Exported(
        fragments=len(set(result.names)),
        assemblies=len(joined),
        lone=result.lone,
        joins=result.metadata["used"],
        new=sum(assembly.run == result.metadata["run"] for assembly in joined),
        rejected=len(result.rejected),
        set_aside=sum(notes),
        flagged=len(notes) - sum(notes),
        unmatchable=result.metadata["unmatchable"],
        waiting=result.waiting,
        gallery=f"{out.url}/index.html",
        blank=result.metadata["blank"],
        unmet=len(list(result.unmet())),
    )
