"""Tables as people save them: CSV or workbooks, with titles above the header, and headings in their own words."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, NoReturn

from archive_restore.errors import CatalogueError
from archive_restore.readers.delimited_text import find_swallowing_row, split_every_way
from archive_restore.readers.table_rows import MAX_COLUMNS, Row, check_bytes
from archive_restore.readers.workbooks import is_workbook, read_sheets

HEADER_WITHIN_ROWS = 50  # filled ones
_SWALLOWED_ROWS = (
    'a cell opens with a quote (") that is closed only lines later, and takes in what looks like further rows; '
    "close it or take it out, or save the table as xlsx if the cell is meant so"
)

Headings = Mapping[str, Sequence[str]]  # for each role, patterns; the first that a heading fits wins


class Record(NamedTuple):
    values: dict[str, str]  # by role; empty for a role that has no column
    cells: dict[int, str]  # those that are filled, by column


class _Reading(NamedTuple):
    """One sheet, or a text file as split by one separator, with a row that could be its header."""

    header: Row
    roles: dict[str, int]
    top: list[Row]
    rest: Iterator[Row]


class Table:
    """Use it in a `with`: an error raised inside is given the file's name, and the row that was being read."""

    def __init__(self, name: str, data: bytes, headings: Headings, required: Sequence[str]) -> None:
        self.name = name
        self.where = name
        with self:
            check_bytes(len(data))
            reading = self._find_header(data, headings, required)
            rows = [*reading.top, *reading.rest]
            self._header_row = reading.header
            self._body = [row for row in rows if row.number > reading.header.number]
            self.header = dict(sorted(reading.header.cells.items()))  # each heading, by column
            self.roles = reading.roles  # each role's column
            self._check(rows, [self.roles[role] for role in required])

    def __enter__(self) -> Table:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, CatalogueError):
            raise CatalogueError(f"{self.where}: {error}") from error

    def __iter__(self) -> Iterator[Record]:
        """The rows below the header, without any that repeat it."""
        for row in self._body:
            self.where = f"{self.name}, row {row.number}"
            if row.width > self._header_row.width and max(row.cells) >= self._header_row.width:
                raise CatalogueError("it has more cells than the header; put text that holds the separator in quotes")
            if not self._repeats_header(row):
                values = {role: row.cells.get(column, "") for role, column in self.roles.items()}
                yield Record(defaultdict(str, values), row.cells)

    def _repeats_header(self, row: Row) -> bool:
        return all(row.cells.get(column, "").lower() == heading.lower() for column, heading in self.header.items())

    def _find_header(self, data: bytes, headings: Headings, required: Sequence[str]) -> _Reading:
        """The header is the row near the top that names the most known columns, the required ones among them."""
        readings = []
        flawed = []
        sheets: Iterable[Iterable[Row]] = read_sheets(data) if is_workbook(data) else split_every_way(data)
        for sheet in sheets:
            rows = iter(sheet)
            top = list(islice(rows, HEADER_WITHIN_ROWS))
            flawed += [row for row in top if row.flaw]
            for row in top:
                roles = _find_roles(row.cells, headings)
                if roles.keys() >= set(required):
                    readings.append(_Reading(row, roles, top, rows))
        if readings:
            return max(readings, key=lambda reading: len(reading.roles))
        if flawed:  # the header may be inside it
            self._refuse(flawed[0], flawed[0].flaw)
        wanted = " and one ".join(f"`{role}`" for role in required)
        raise CatalogueError(f"no row near the top has a column headed {wanted}")

    def _check(self, rows: Sequence[Row], key_columns: Sequence[int]) -> None:
        if len(self.header) > MAX_COLUMNS:
            self._refuse(self._header_row, f"{len(self.header):,} headings are over the limit of {MAX_COLUMNS:,}")
        for row in rows:
            if row.flaw:
                self._refuse(row, row.flaw)
        swallowing = find_swallowing_row(self._header_row, self._body, key_columns)
        if swallowing:
            self._refuse(swallowing, _SWALLOWED_ROWS)

    def _refuse(self, row: Row, cause: str) -> NoReturn:
        self.where = f"{self.name}, row {row.number}"
        raise CatalogueError(cause)


def _find_roles(cells: Mapping[int, str], headings: Headings) -> dict[str, int]:
    """The column of each role that one of these cells names."""
    bare = {column: re.sub(r"[\W_]", "", text.lower()) for column, text in sorted(cells.items())}
    roles = {}
    for role, patterns in headings.items():
        columns = [column for pattern in patterns for column, text in bare.items() if re.fullmatch(pattern, text)]
        if columns:
            roles[role] = columns[0]
    return roles
