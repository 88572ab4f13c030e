"""A catalogue as people keep it: a CSV or a workbook with a row for each scan."""

from __future__ import annotations

import csv
import io
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import python_calamine

from archive_restore.errors import CatalogueError
from archive_restore.scans.listing import SIDE_WORDS, Side

MAX_BYTES = 512 * 2**20
HEADER_WITHIN_ROWS = 50
DPI_RANGE = (10, 20_000)
_HEADINGS = {  # the first pattern that a heading fits wins, so `file` is preferred to `image`
    "file": ("(scan|image)?file(name|path)?s?", "path", "scan(name)?", "image(name)?"),
    "inventory": ("inv(entory)?(number|num|no|nr|id)?", "accession(number|no)?", "shelfmark"),
    "side": ("side", "rectoverso|rv", "face"),
    "dpi": ("(scan)?(resolution)?[dp]pi", "(scan)?resolution"),
}
Row = tuple[int, list[str]]  # its number in the file, and its cells


@dataclass(frozen=True)
class Details:
    inventory: str = ""
    side: Side = ""
    dpi: float = 0
    columns: dict[str, str] = field(default_factory=dict)


def _text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _sheet_rows(sheet: Any) -> Iterator[Sequence[object]]:
    """A cell merged down several rows, as one inventory number over a recto and a verso, holds for each."""
    rows = sheet.to_python(skip_empty_area=False)
    with suppress(python_calamine.MergedCellsNotSupported):
        for (top, column), (bottom, _) in sheet.merged_cell_ranges:
            for row in rows[top + 1 : bottom + 1]:
                row[column : column + 1] = rows[top][column : column + 1]
    return iter(rows)


def _tables(data: bytes) -> Iterator[Iterator[Sequence[object]]]:
    """Each sheet of a workbook, or a text file as split by each separator."""
    if data.startswith((b"PK", b"\xd0\xcf\x11\xe0")):
        try:
            book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
            for name in book.sheet_names:
                yield _sheet_rows(book.get_sheet_by_name(name, load_merged_cells=True))
        except python_calamine.CalamineError as error:
            raise CatalogueError(f"not a readable workbook ({error})") from error
        return
    import charset_normalizer

    text = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None:
        raise CatalogueError("its text is not UTF-8, UTF-16 or Windows-1252: save it as CSV UTF-8 or as xlsx")
    for separator in ",;\t|":
        yield csv.reader(io.StringIO(str(text), newline=""), delimiter=separator, skipinitialspace=True)


def _roles(header: Sequence[str]) -> dict[str, int]:
    plain, roles = [re.sub(r"[\W_]", "", cell.lower()) for cell in header], dict[str, int]()
    for role, patterns in _HEADINGS.items():
        found = next(
            (
                fits
                for pattern in patterns
                if (fits := [i for i, cell in enumerate(plain) if re.fullmatch(pattern, cell)])
            ),
            [],
        )
        roles |= {role: found[0]} if found else {}
    return roles


def _find_table(data: bytes) -> tuple[list[str], Iterator[Row]]:
    """The header is the row near the top that names the most known columns, `file` among them."""
    best: tuple[int, list[str], list[Row], Iterator[Row]] | None = None
    for table in _tables(data):
        rows = ((number, [_text(cell) for cell in row]) for number, row in enumerate(table, 1))
        rows = (row for row in rows if any(row[1]))
        top = [row for _, row in zip(range(HEADER_WITHIN_ROWS), rows, strict=False)]
        for place, (_, cells) in enumerate(top):
            if "file" in (roles := _roles(cells)) and (not best or len(roles) > best[0]):
                best = len(roles), cells, top[place + 1 :], rows
    if not best:
        raise CatalogueError("no row near the top has a column headed `file`")
    return best[1], (row for part in best[2:] for row in part)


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


class _Names:
    """Finds a scan from its name as typed: in any case, with either slash, and with or without folders and suffix."""

    def __init__(self, files: Sequence[str]) -> None:
        self.files, self.endings = set(files), defaultdict(list)
        for file in files:
            for spelling in {self._plain(file), posixpath.splitext(self._plain(file))[0]}:
                parts = spelling.split("/")
                for first in range(len(parts)):
                    self.endings["/".join(parts[first:])].append((first, file))

    @staticmethod
    def _plain(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold().replace("\\", "/")

    def find(self, typed: str) -> list[str]:
        if typed in self.files:
            return [typed]
        parts = self._plain(typed).split("/")
        for first in range(len(parts)):
            found = self.endings.get("/".join(parts[first:]), [])
            inside = first and parts[first - 1] not in ("", ".")  # a longer path must end in a scan's whole name
            if files := [file for cut, file in found if not cut] or [file for _, file in found if not inside]:
                if len({posixpath.dirname(file) for file in files}) > 1:
                    raise CatalogueError(f"{typed!r} could be {files[0]} or {files[-1]}: give its folder too")
                return files
        return []


def read_catalogue(name: str, data: bytes, files: Sequence[str]) -> tuple[dict[str, Details], list[str]]:
    """The details of each of `files` that it lists, and the files that it lists but which are not there."""
    found: dict[str, Details] = {}
    names, missing, where = _Names(files), [], name
    try:
        if len(data) > MAX_BYTES:
            raise CatalogueError(f"over the limit of {MAX_BYTES // 2**20} MB")
        header, rows = _find_table(data)
        roles = _roles(header)
        free = {
            i: cell if cell not in header[:i] else f"{cell} {i + 1}"
            for i, cell in enumerate(header)
            if cell and i not in roles.values()
        }
        for number, cells in rows:
            where = f"{name}, row {number}"
            if any(cells[len(header) :]):
                raise CatalogueError("it has more cells than the header; put text that holds the separator in quotes")
            cells += [""] * (len(header) - len(cells))
            value = defaultdict(str, {role: cells[column] for role, column in roles.items()})
            if not value["file"] or _roles(cells) == roles:
                continue
            if not (scans := names.find(value["file"])):
                missing.append(value["file"])
                continue
            details = Details(
                value["inventory"], _side(value["side"]), _dpi(value["dpi"]), {n: cells[i] for i, n in free.items()}
            )
            found |= {scan: _merged(found[scan], details) if scan in found else details for scan in scans}
    except (CatalogueError, csv.Error) as error:
        raise CatalogueError(f"{where}: {error}") from error
    if missing and not found:
        raise CatalogueError(f"{name}: none of its files is among the scans; the first is {missing[0]!r}")
    return found, missing
