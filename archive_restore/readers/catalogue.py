"""A catalogue as people keep it: a CSV or a workbook with a row for each scan."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from archive_restore.errors import CatalogueError
from archive_restore.readers.file_lists import names_in
from archive_restore.readers.file_names import SIDE_WORDS, Side
from archive_restore.readers.spreadsheets import Table, Tell, warn
from archive_restore.readers.typed_names import FileNames, plain

DPI_RANGE = (10, 20_000)
_HEADINGS = {
    "file": ("(scan|image)?file(name|path)?s?", "path", "scan(name)?", "image(name)?"),
    "inventory": ("inv(entory)?(number|num|no|nr|id)?", "accession(number|no)?", "shelfmark"),
    "side": ("side", "rectoverso|rv", "face"),
    "dpi": ("(scan)?(resolution)?[dp]pi", "(scan)?resolution"),
}
_NOT_KNOWN = ("", "-", "?", "n/a", "na", "unknown", "none")
_BETWEEN_SIDES = re.compile(r"[\s|;,/&+]+(?:and\s)?")
_VALUE_SEPARATOR = "; "  # between the values that several rows give for one scan


@dataclass(frozen=True)
class Details:
    """What a catalogue says of one scan. What it does not say is empty, or 0."""

    inventory: str = ""
    side: Side = ""
    dpi: float = 0
    columns: dict[str, str] = field(default_factory=dict)  # those that have no role, by heading


@dataclass(frozen=True)
class CatalogueRow:
    file: str  # as typed
    details: Details
    where: str  # for messages: "list.csv, row 7"
    sides: Sequence[Side] = ()  # if it gives a side for each of several files


def read_catalogue_rows(name: str, data: bytes, tell: Tell = warn) -> list[CatalogueRow]:
    """Every row that names a file, checked whether that file is there or not."""
    rows = []
    numbered: dict[str, dict[str, set[str]]] = {}
    with Table(name, data, _HEADINGS, ["file"], tell) as table:
        for values, unformatted, others, sheet in table:
            if not values["file"]:
                continue
            if sheet and values["inventory"]:
                _refuse_namesake(numbered, values["file"], sheet, values["inventory"])
            sides = _parse_sides(values["side"])
            details = Details(values["inventory"], sides[0], _parse_dpi(unformatted["dpi"]), others)
            rows.append(CatalogueRow(values["file"], details, table.where, sides if len(sides) > 1 else ()))
    return rows


def _refuse_namesake(numbered: dict[str, dict[str, set[str]]], file: str, sheet: str, inventory: str) -> None:
    """With a sheet for each box, `0001.tif` may be another file on each. `numbered` is by file, then by sheet."""
    by_sheet = numbered.setdefault(plain(file), {})
    for other_sheet, numbers in by_sheet.items():
        if other_sheet != sheet and inventory not in numbers:
            raise CatalogueError(
                f"{file!r} has another inventory number on the sheet {other_sheet!r}: "
                "give each file's folder too, or put both rows on one sheet if they mean one scan"
            )
    by_sheet.setdefault(sheet, set()).add(inventory)


def a_row_for_each_file(row: CatalogueRow, files: FileNames) -> list[CatalogueRow]:
    """A cell may name several files."""
    names = names_in(row.file, files)
    if not row.sides:
        return [row] if names == [row.file] else [replace(row, file=name) for name in names]
    if len(names) != len(row.sides):
        raise CatalogueError(f"{row.where}: it gives {len(row.sides)} sides for {row.file!r}: give one for each file")
    return [
        CatalogueRow(name, replace(row.details, side=side), row.where)
        for name, side in zip(names, row.sides, strict=True)
    ]


def match_rows(rows: Iterable[CatalogueRow], files: Sequence[str]) -> tuple[dict[str, Details], list[CatalogueRow]]:
    """The details of each of `files` that the rows name, and the rows that name none of them."""
    names = FileNames(files)
    details: dict[str, Details] = {}
    unmatched = []
    for row in rows:
        try:
            named_files = names.find(row.file)
            for file in named_files:
                details[file] = _merge(details[file], row.details) if file in details else row.details
        except CatalogueError as error:
            raise CatalogueError(f"{row.where}: {error}") from error
        if not named_files:
            unmatched.append(row)
    return details, unmatched


@lru_cache  # a column holds few distinct values
def _parse_sides(cell: str) -> tuple[Side, ...]:
    """One, or one for each file, as in `recto; verso`."""
    words = [word.strip(".") for word in _BETWEEN_SIDES.split(plain(cell))]
    if all(word in SIDE_WORDS for word in words):
        return tuple(SIDE_WORDS[word] for word in words)
    return (_parse_side(cell),)


def _parse_side(cell: str) -> Side:
    word = plain(cell).strip(". ")
    if word in _NOT_KNOWN:
        return ""
    if word not in SIDE_WORDS:
        raise CatalogueError(f"side {cell!r} is neither recto nor verso; leave it empty if it is not known")
    return SIDE_WORDS[word]


@lru_cache
def _parse_dpi(cell: str) -> float:
    number = re.sub(r"\s|[dp]pi$", "", plain(cell)).removeprefix("'")
    if number in _NOT_KNOWN:
        return 0
    number = re.sub(r"^(\d)[.,'](\d{3})(?![\de])", r"\1\2", number)  # 1,200 and 1.200 can only be thousands
    lowest, highest = DPI_RANGE
    if re.fullmatch(r"\d+([.,]\d*)?(e\+?\d+)?", number):
        dpi = float(number.replace(",", "."))
        if lowest <= dpi <= highest:
            return dpi
    raise CatalogueError(f"dpi {cell!r} is not a number from {lowest} to {highest}")


def _merge(earlier: Details, later: Details) -> Details:
    """A plate may have a row for each thing on it."""
    _refuse_contradiction("side", earlier.side, later.side)
    _refuse_contradiction("dpi", earlier.dpi, later.dpi)
    columns = {
        heading: _join_values(earlier.columns.get(heading, ""), later.columns.get(heading, ""))
        for heading in earlier.columns | later.columns
    }
    return Details(
        inventory=_join_values(earlier.inventory, later.inventory),
        side=earlier.side or later.side,
        dpi=earlier.dpi or later.dpi,
        columns=columns,
    )


def _refuse_contradiction(role: str, earlier: object, later: object) -> None:
    if earlier and later and earlier != later:
        raise CatalogueError(f"{role} {later} contradicts an earlier row for the same file, which says {earlier}")


def _join_values(earlier: str, later: str) -> str:
    values = earlier.split(_VALUE_SEPARATOR) + later.split(_VALUE_SEPARATOR)
    return _VALUE_SEPARATOR.join(dict.fromkeys(value for value in values if value))
