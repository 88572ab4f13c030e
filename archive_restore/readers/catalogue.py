"""A catalogue as people keep it: a CSV or a workbook with a row for each scan."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from archive_restore.errors import CatalogueError
from archive_restore.readers.file_names import SIDE_WORDS, Side
from archive_restore.readers.spreadsheets import FileNames, Table

DPI_RANGE = (10, 20_000)
_HEADINGS = {
    "file": ("(scan|image)?file(name|path)?s?", "path", "scan(name)?", "image(name)?"),
    "inventory": ("inv(entory)?(number|num|no|nr|id)?", "accession(number|no)?", "shelfmark"),
    "side": ("side", "rectoverso|rv", "face"),
    "dpi": ("(scan)?(resolution)?[dp]pi", "(scan)?resolution"),
}


@dataclass(frozen=True)
class Details:
    inventory: str = ""
    side: Side = ""
    dpi: float = 0
    columns: dict[str, str] = field(default_factory=dict)


def _side(cell: str) -> Side:
    if (word := cell.lower().strip(". ")) not in ("", "-", "?", "n/a", "na", "unknown", "none", *SIDE_WORDS):
        raise CatalogueError(f"side {cell!r} is neither recto nor verso; leave it empty if it is not known")
    return SIDE_WORDS.get(word, "")


def _dpi(cell: str) -> float:
    number = re.sub(r"\s|[dp]pi$", "", cell.lower()).removeprefix("'")
    if number in ("", "-", "?", "n/a", "na", "unknown"):
        return 0
    number = re.sub(r"^(\d)[.,'](\d{3})(?![\de])", r"\1\2", number)  # 1,200 and 1.200 can only be thousands
    if (
        not re.fullmatch(r"\d+([.,]\d*)?(e\+?\d+)?", number)
        or not DPI_RANGE[0] <= (dpi := float(number.replace(",", "."))) <= DPI_RANGE[1]
    ):
        raise CatalogueError(f"dpi {cell!r} is not a number from {DPI_RANGE[0]} to {DPI_RANGE[1]}")
    return dpi


def _joined(first: str, second: str) -> str:
    return "; ".join(dict.fromkeys(part for value in (first, second) for part in value.split("; ") if part))


def _merged(first: Details, second: Details) -> Details:
    """A plate may have a row for each thing on it."""
    for name in ("side", "dpi"):
        if (old := getattr(first, name)) and (new := getattr(second, name)) and old != new:
            raise CatalogueError(f"{name} {new} contradicts an earlier row for the same file, which says {old}")
    columns = {name: _joined(first.columns[name], value) for name, value in second.columns.items()}
    return Details(
        _joined(first.inventory, second.inventory), first.side or second.side, first.dpi or second.dpi, columns
    )


def read_catalogue(name: str, data: bytes, files: Sequence[str]) -> tuple[dict[str, Details], list[str]]:
    """The details of each of `files` that it lists, and the files that it lists but which are not there."""
    found: dict[str, Details] = {}
    names, missing = FileNames(files), []
    with Table(name, data, _HEADINGS, ["file"]) as table:
        free = {
            i: cell if cell not in table.header[:i] else f"{cell} {i + 1}"
            for i, cell in enumerate(table.header)
            if cell and i not in table.roles.values()
        }
        for value, cells in table:
            if not (scans := names.find(value["file"])):
                missing += [value["file"]] if value["file"] else []
                continue
            columns = {heading: cells[i] for i, heading in free.items()}
            details = Details(value["inventory"], _side(value["side"]), _dpi(value["dpi"]), columns)
            found |= {scan: _merged(found[scan], details) if scan in found else details for scan in scans}
    return found, missing
