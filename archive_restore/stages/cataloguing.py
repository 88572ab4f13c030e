"""Gives each row of a catalogue to its scan, in the right box. Rows for files that are not there yet wait for them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import takewhile
from typing import NamedTuple

from archive_restore.archive.archive import Archive
from archive_restore.archive.tables import pack_json, unpack_json
from archive_restore.errors import CatalogueError
from archive_restore.readers.catalogue import CatalogueRow, Details, a_row_for_each_file, match_rows
from archive_restore.readers.typed_names import FileNames, plain

WAITING_ROWS = "catalogue/waiting"


class WaitingRow(NamedTuple):
    row: CatalogueRow
    known_folders: int  # how many of the folders above a box its catalogue was seen to name rightly


class _Naming(NamedTuple):
    """A row that may mean a file of this box, such as `box 2/0001.png` for `0001.png`."""

    row: CatalogueRow
    file: str
    folders: tuple[str, ...]  # those that it puts in front of the file's name in the box, the innermost first
    agreeing: int  # how many of those are the box's own

    def is_for_this_box(self, known_folders: int) -> bool:
        """A catalogue that names no folder rightly was typed on another machine, so its folders say nothing."""
        return self.agreeing >= min(known_folders, len(self.folders))


def _naming(row: CatalogueRow, names: FileNames, box_url: str) -> _Naming | None:
    try:
        files = names.find(row.file)
    except CatalogueError as error:
        raise CatalogueError(f"{row.where}: {error}") from error
    if not files:
        return None
    typed = [part for part in plain(row.file).split("/") if part not in ("", ".")]
    folders = tuple(reversed(typed[: -len(files[0].split("/"))]))
    real = reversed(plain(box_url).split("/"))
    agreeing = takewhile(lambda pair: pair[0] == pair[1], zip(folders, real, strict=False))
    return _Naming(row, files[0], folders, len(list(agreeing)))


def _refuse_rows_of_two_boxes(namings: Sequence[_Naming]) -> None:
    first_for: dict[str, _Naming] = {}
    for naming in (naming for naming in namings if len(naming.folders) > naming.agreeing):
        first = first_for.setdefault(naming.file, naming)
        if first.folders != naming.folders:
            raise CatalogueError(
                f"{naming.row.where}: {naming.row.file!r} and {first.row.file!r} could both be {naming.file}: "
                "give the folder of scans the name that the catalogue has for it, or ingest the folder above"
            )


def split_catalogue(
    rows: Sequence[CatalogueRow], box_url: str, files: Sequence[str]
) -> tuple[dict[str, Details], list[WaitingRow]]:
    """The details of these files, and the rows that are for others."""
    names = FileNames(files)
    rows = [single for row in rows for single in a_row_for_each_file(row, names)]
    namings = [naming for row in rows if (naming := _naming(row, names, box_url))]
    known_folders = max((naming.agreeing for naming in namings), default=0)
    namings = [naming for naming in namings if naming.is_for_this_box(known_folders)]
    _refuse_rows_of_two_boxes(namings)
    details, _ = match_rows([naming.row for naming in namings], files)
    used = {id(naming.row) for naming in namings}
    others = [row for row in rows if id(row) not in used]
    match_rows(others, sorted({row.file for row in others}))  # a contradiction among them is refused now, too
    return details, [WaitingRow(row, known_folders) for row in others]


def claim_waiting_rows(
    waiting: Sequence[WaitingRow], box_url: str, arrivals: Sequence[str]
) -> tuple[dict[str, Details], list[WaitingRow]]:
    """The details of the files that have arrived, and the rows that wait on. An ambiguous one waits, too."""
    names = FileNames(arrivals if waiting else [])
    waiting = [WaitingRow(single, known) for row, known in waiting for single in a_row_for_each_file(row, names)]
    by_file: dict[str, list[_Naming]] = {}
    for row, known_folders in waiting:
        with suppress(CatalogueError):
            naming = _naming(row, names, box_url)
            if naming and naming.is_for_this_box(known_folders):
                by_file.setdefault(naming.file, []).append(naming)
    details: dict[str, Details] = {}
    claimed = set()
    for namings in by_file.values():
        best = max(naming.agreeing for naming in namings)
        namings = [naming for naming in namings if naming.is_for_this_box(best)]
        with suppress(CatalogueError):
            _refuse_rows_of_two_boxes(namings)
            details |= match_rows([naming.row for naming in namings], names.find(namings[0].row.file))[0]
            claimed |= {id(naming.row) for naming in namings}
    return details, [entry for entry in waiting if id(entry.row) not in claimed]


def read_waiting_rows(archive: Archive) -> list[WaitingRow]:
    if WAITING_ROWS not in archive.entries:
        return []
    stored = unpack_json(archive.segments.read([archive.segment(WAITING_ROWS)], "rows")[0])
    return [
        WaitingRow(CatalogueRow(row["file"], Details(**row["details"]), row["where"]), known_folders)
        for row, known_folders in stored
    ]


def keep_waiting_rows(archive: Archive, rows: Sequence[WaitingRow]) -> None:
    archive.keep(WAITING_ROWS, {"rows": pack_json([(asdict(row), known_folders) for row, known_folders in rows])})


def with_newer_rows(earlier: Sequence[WaitingRow], newer: Sequence[WaitingRow]) -> list[WaitingRow]:
    """A later catalogue's rows for a file take the place of an earlier one's."""
    named = {plain(entry.row.file) for entry in newer}
    return [*(entry for entry in earlier if plain(entry.row.file) not in named), *newer]
