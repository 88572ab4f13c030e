"""Tables as people save them: CSV or workbooks, with titles above the header, and names as they type them."""

from __future__ import annotations

import csv
import io
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import python_calamine

from archive_restore.errors import CatalogueError

MAX_BYTES = 512 * 2**20
HEADER_WITHIN_ROWS = 50

Headings = Mapping[str, Sequence[str]]  # for each role, patterns; the first that a heading fits wins
Row = tuple[int, list[str]]  # its number in the file, and its cells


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


class Table:
    """Use it in a `with`: an error raised inside is given the file's name, and the row that was being read."""

    def __init__(self, name: str, data: bytes, headings: Headings, required: Sequence[str]) -> None:
        self.name = self.where = name
        self.headings = headings
        with self:
            if len(data) > MAX_BYTES:
                raise CatalogueError(f"over the limit of {MAX_BYTES // 2**20} MB")
            self.header, self._rows = self._find(data, required)
            self.roles = self._roles(self.header)

    def __enter__(self) -> Table:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, CatalogueError | csv.Error):
            raise CatalogueError(f"{self.where}: {error}") from error

    def __iter__(self) -> Iterator[tuple[dict[str, str], list[str]]]:
        """Each row's values by role, empty for a role that has no column, and all its cells."""
        for number, cells in self._rows:
            self.where = f"{self.name}, row {number}"
            if any(cells[len(self.header) :]):
                raise CatalogueError("it has more cells than the header; put text that holds the separator in quotes")
            cells += [""] * (len(self.header) - len(cells))
            if [cell.lower() for cell in cells] != [cell.lower() for cell in self.header]:
                yield defaultdict(str, {role: cells[column] for role, column in self.roles.items()}), cells

    def _roles(self, header: Sequence[str]) -> dict[str, int]:
        bare = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
        fits = {
            role: [i for pattern in patterns for i, cell in enumerate(bare) if re.fullmatch(pattern, cell)]
            for role, patterns in self.headings.items()
        }
        return {role: columns[0] for role, columns in fits.items() if columns}

    def _find(self, data: bytes, required: Sequence[str]) -> tuple[list[str], Iterator[Row]]:
        """The header is the row near the top that names the most known columns, the required ones among them."""
        best: tuple[int, list[str], list[Row], Iterator[Row]] | None = None
        for table in _tables(data):
            rows = ((number, [_text(cell) for cell in row]) for number, row in enumerate(table, 1))
            rows = (row for row in rows if any(row[1]))
            top = [row for _, row in zip(range(HEADER_WITHIN_ROWS), rows, strict=False)]
            for place, (_, cells) in enumerate(top):
                if (roles := self._roles(cells)).keys() >= set(required) and (not best or len(roles) > best[0]):
                    best = len(roles), cells, top[place + 1 :], rows
        if not best:
            raise CatalogueError(
                f"no row near the top has a column headed {' and one '.join(f'`{r}`' for r in required)}"
            )
        return best[1], (row for part in best[2:] for row in part)


def plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("\\", "/").split())


class FileNames:
    """Finds a scan from its name as typed: in any case, with either slash, and with or without folders and suffix."""

    def __init__(self, files: Sequence[str]) -> None:
        self.files, self.endings = set(files), defaultdict(list)
        for file in files:
            for spelling in {plain(file), posixpath.splitext(plain(file))[0]}:
                parts = spelling.split("/")
                for first in range(len(parts)):
                    self.endings["/".join(parts[first:])].append((first, file))

    def find(self, typed: str) -> list[str]:
        if typed in self.files:
            return [typed]
        parts = plain(typed).split("/")
        for first in range(len(parts)):
            found = self.endings.get("/".join(parts[first:]), [])
            inside = first and parts[first - 1] not in ("", ".")  # a longer path must end in a scan's whole name
            if files := [file for cut, file in found if not cut] or [file for _, file in found if not inside]:
                if len({posixpath.dirname(file) for file in files}) > 1:
                    raise CatalogueError(f"{typed!r} could be {files[0]} or {files[-1]}: give its folder too")
                return files
        return []
