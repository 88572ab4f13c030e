"""Writes an export."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from archive_restore.archive.folders import Folder
from archive_restore.errors import SettingsError
from archive_restore.export.booklet import update_booklet
from archive_restore.export.csv_tables import write_tables
from archive_restore.export.failures import Failure, Failures
from archive_restore.export.gallery import Linked, write_gallery
from archive_restore.export.gltf import update_gltf
from archive_restore.export.masters import write_masters
from archive_restore.export.output_folder import Displaced, OutputFolder
from archive_restore.export.pictures import update_pictures, update_plates
from archive_restore.results.assembly_list import Assembly
from archive_restore.results.inventory import Inventory
from archive_restore.results.placed_verdicts import UNMET
from archive_restore.results.result import Result
from archive_restore.results.scan_notes import ScanNote, notes_by_content, rejected_scans
from archive_restore.results.tunings import joins_tuned_on
from archive_restore.results.vetting import decoys_tried
from archive_restore.runtime.preflight import check_lasting
from archive_restore.runtime.workers import Workers
from archive_restore.settings import Format, Recommender
from archive_restore.verdicts.current_log import open_verdicts


@dataclass(frozen=True)
class Exported:
    fragments: int
    assemblies: int  # of two fragments or more
    lone: int
    joins: int
    expected_false_share: float | None  # of the joins that hold the assemblies together; None for an older result
    decoys: int  # that were tried for that estimate; with none, it goes by the probabilities alone
    tuned_on: int  # the archive's own joins that its encoders last learnt from; 0 if none has been tuned
    new: int  # assemblies that the last run made or changed
    rejected: int
    set_aside: int  # rulers, charts, labels and empty plates
    flagged: int  # cuts worth a look
    unmatchable: int  # fragments too small or too large for the working scale
    waiting: int  # fragments added or withdrawn since the last run
    gallery: str
    blank: int  # fragments with nothing on them
    unmet: int  # verdicts that the result goes against
    disputed: int  # verdicts that another reviewer's goes against
    displaced: list[Displaced]  # files that were written beside the user's, which hold their names
    copies: list[str]  # made of the files of an export that kept no ledger, before they were replaced
    failed: list[Failure]  # files that could not be made


@dataclass(frozen=True)
class Wanted:
    pictures: bool = True
    recommender: Recommender = "default"
    formats: Sequence[Format] = ()
    only: Sequence[str] = ()  # the assemblies to write in those formats; all that are joined, if none is named
    base_url: str = ""  # where the output folder will be served

    def __post_init__(self) -> None:
        for given in self.formats:
            _check_choice(given, get_args(Format))
        _check_choice(self.recommender, get_args(Recommender))
        if "iiif" in self.formats and not self.base_url.startswith(("http://", "https://")):
            raise SettingsError("IIIF needs --base-url: the http(s) address at which the output folder will be served")


def _check_choice(given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        raise SettingsError(f"{given!r} is none of {', '.join(choices)}")


def claim(folder: Folder) -> None:
    """Gives the folder a ledger, and so fails early if it cannot be written."""
    check_lasting(folder)
    OutputFolder(folder).save_ledger()


def write_outputs(inventory: Inventory, workers: Workers, folder: Folder, wanted: Wanted) -> Exported:
    """If the archive is damaged or storage fails, all that can be written is, and the error is raised at the end."""
    log = open_verdicts(inventory)
    result = Result(inventory, log)
    mastered = _chosen_for_masters(result, wanted.only)
    notes = notes_by_content(inventory)
    check_lasting(folder)
    out = OutputFolder(folder)
    failures = Failures()
    with out.writing():
        tables = write_tables(result, log, notes, wanted.recommender, out, failures)
        gltf = update_gltf(result, out, wanted.pictures, failures)
        pictures = update_pictures(result, workers, out, wanted.pictures, failures)
        booklet = update_booklet(result, pictures, out, failures)
        plates = update_plates(inventory, out, wanted.pictures, failures)
        first_page = write_gallery(result, notes, Linked(pictures, plates, tables + gltf + booklet), out)
        write_masters(result, mastered, wanted.formats, wanted.base_url, workers, out, failures)
    failures.raise_for_storage()
    return _summary(result, notes, out, first_page, failures)


def _chosen_for_masters(result: Result, names: Sequence[str]) -> list[Assembly]:
    if names:
        return [result.assemblies.named(name) for name in sorted(set(names))]
    return [assembly for assembly in result.assemblies if assembly.is_joined]


def _summary(
    result: Result, notes: Mapping[int, Sequence[ScanNote]], out: OutputFolder, first_page: str, failures: Failures
) -> Exported:
    all_notes = [note for own_notes in notes.values() for note in own_notes]
    joined = [assembly for assembly in result.assemblies if assembly.is_joined]
    return Exported(
        fragments=len(set(result.fragments.names)),
        assemblies=len(joined),
        lone=result.assemblies.lone_pieces,
        joins=result.metadata["used"],
        expected_false_share=result.expected_false_share,
        decoys=decoys_tried(result.metadata),
        tuned_on=sum(joins_tuned_on(result.inventory.archive).values()),
        new=sum(assembly.run == result.metadata["run"] for assembly in joined),
        rejected=len(rejected_scans(result.inventory)),
        set_aside=sum(note.set_aside for note in all_notes),
        flagged=sum(not note.set_aside for note in all_notes),
        unmatchable=result.metadata["unmatchable"],
        waiting=result.fragments.waiting,
        gallery=f"{out.url}/{first_page}",
        blank=sum(assembly.blank for assembly in result.assemblies),
        unmet=len(result.verdicts.in_state(*UNMET)),
        disputed=len(result.verdicts.in_state("disputed")),
        displaced=out.displaced,
        copies=out.copies,
        failed=failures.found,
    )
