"""Tables as people save them: CSV or workbooks, with titles above the header, and headings in their own words."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, NoReturn

from archive_restore.errors import CatalogueError
from archive_restore.readers.delimited_text import find_swallowing_row, split_every_way
from archive_restore.readers.table_rows import MAX_COLUMNS, Row, Sheet, check_bytes
from archive_restore.readers.typed_names import plain
from archive_restore.readers.workbooks import is_workbook, read_sheets

HEADER_WITHIN_ROWS = 50  # filled ones
_TOO_MANY_CELLS = "it has more cells than the header; put text that holds the separator in quotes"
_SWALLOWED_ROWS = (
    'a cell opens with a quote (") that is closed only lines later, and takes in what looks like further rows; '
    "close it or take it out, or save the table as xlsx if the cell is meant so"
)

Headings = Mapping[str, Sequence[str]]  # for each role, patterns; the first that a heading fits wins
Tell = Callable[[str], None]  # is given each notice for the user
warn: Tell = logging.getLogger(__name__).warning


class Record(NamedTuple):
    values: dict[str, str]  # by role, as shown; empty for a role that has no column
    unformatted: dict[str, str]  # the same, but a number is given whole, however its cell rounds or dresses it
    others: dict[str, str]  # of the columns that have no role, by heading
    sheet: str  # its name, if the table lies on several


class _Reading(NamedTuple):
    """One sheet, or a text file as split by one separator, with the row that could best be its header."""

    sheet: str
    header: Row
    roles: dict[str, int]  # each role's column
    top: list[Row]
    rest: Iterator[Row]


class Table:
    """The rows of every sheet that has the `required` columns. Each sheet has a header of its own.

    Use it in a `with`: an error raised inside is given the file's name, and the row that was being read.
    """

    def __init__(self, name: str, data: bytes, headings: Headings, required: Sequence[str], tell: Tell = warn) -> None:
        self.name = name
        self.where = name
        self._headings = headings
        self._required = required
        self._spellings: dict[str, str] = {}  # of the headings that have no role, as the first sheet has them
        with self:
            check_bytes(len(data))
            self._readings = self._read_workbook(data, tell) if is_workbook(data) else self._read_text(data)

    def __enter__(self) -> Table:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, CatalogueError):
            raise CatalogueError(f"{self.where}: {error}") from error

    def __iter__(self) -> Iterator[Record]:
        """The rows below the headers, without any that repeat them."""
        for reading in self._readings:
            header = reading.header
            body = self._checked_body(reading)
            other_headings = self._other_headings(reading)
            for row in body:
                self._go_to(row, reading.sheet)
                if row.width > header.width and max(row.cells) >= header.width:
                    raise CatalogueError(_TOO_MANY_CELLS)
                if not _repeats(row, header):
                    yield _as_record(row, reading, other_headings)

    def _read_text(self, data: bytes) -> list[_Reading]:
        """The separator is the one that gives the header with the most known columns."""
        readings = self._find_headers(Sheet("", rows) for rows in split_every_way(data))
        return [max(readings, key=lambda reading: len(reading.roles))]

    def _read_workbook(self, data: bytes, tell: Tell) -> list[_Reading]:
        sheets = [sheet for sheet in read_sheets(data) if sheet.rows]
        readings = self._find_headers(sheets)
        headed = {reading.sheet for reading in readings}
        for sheet in sheets:
            if sheet.name not in headed:
                tell(f"{self.name}: the sheet {sheet.name!r} was left out, since {self._no_header()}.")
        return readings if len(readings) > 1 else [readings[0]._replace(sheet="")]

    def _find_headers(self, sheets: Iterable[Sheet]) -> list[_Reading]:
        """A header is the row near the top that names the most known columns, the required ones among them."""
        readings = []
        flawed = []
        for sheet in sheets:
            rows = iter(sheet.rows)
            top = list(islice(rows, HEADER_WITHIN_ROWS))
            flawed += [row for row in top if row.flaw]
            trials = [_Reading(sheet.name, row, _find_roles(row.cells, self._headings), top, rows) for row in top]
            possible = [trial for trial in trials if trial.roles.keys() >= set(self._required)]
            if possible:
                readings.append(max(possible, key=lambda reading: len(reading.roles)))
        if readings:
            return readings
        if flawed:  # the header may be inside it
            self._refuse(flawed[0], "", flawed[0].flaw)
        raise CatalogueError(self._no_header())

    def _no_header(self) -> str:
        wanted = " and one ".join(f"`{role}`" for role in self._required)
        return f"no row near the top has a column headed {wanted}"

    def _checked_body(self, reading: _Reading) -> list[Row]:
        header = reading.header
        if len(header.cells) > MAX_COLUMNS:
            self._refuse(header, reading.sheet, f"{len(header.cells):,} headings are over the limit of {MAX_COLUMNS:,}")
        rows = [*reading.top, *reading.rest]
        for row in rows:
            if row.flaw:
                self._refuse(row, reading.sheet, row.flaw)
        body = [row for row in rows if row.number > header.number]
        swallowing = find_swallowing_row(header, body, [reading.roles[role] for role in self._required])
        if swallowing:
            self._refuse(swallowing, reading.sheet, _SWALLOWED_ROWS)
        return body

    def _other_headings(self, reading: _Reading) -> dict[int, str]:
        """The heading of each column that has no role. A repeated heading takes its column's number."""
        headings = {}
        seen = set()
        for column, heading in sorted(reading.header.cells.items()):
            if column not in reading.roles.values():
                distinct = f"{heading} {column + 1}" if heading in seen else heading
                headings[column] = self._spellings.get(plain(distinct), distinct)
            seen.add(heading)
        self._spellings |= {plain(heading): heading for heading in headings.values()}
        return headings

    def _go_to(self, row: Row, sheet: str) -> None:
        self.where = f"{self.name}, sheet {sheet!r}, row {row.number}" if sheet else f"{self.name}, row {row.number}"

    def _refuse(self, row: Row, sheet: str, cause: str) -> NoReturn:
        self._go_to(row, sheet)
        raise CatalogueError(cause)


def _repeats(row: Row, header: Row) -> bool:
    return all(row.cells.get(column, "").lower() == heading.lower() for column, heading in header.cells.items())


def _as_record(row: Row, reading: _Reading, other_headings: Mapping[int, str]) -> Record:
    values = {role: row.cells.get(column, "") for role, column in reading.roles.items()}
    unformatted = {role: row.unformatted.get(column, values[role]) for role, column in reading.roles.items()}
    others = {heading: row.cells.get(column, "") for column, heading in other_headings.items()}
    return Record(defaultdict(str, values), defaultdict(str, unformatted), others, reading.sheet)


def _find_roles(cells: Mapping[int, str], headings: Headings) -> dict[str, int]:
    """The column of each role that one of these cells names."""
    bare = {column: re.sub(r"[\W_]", "", text.lower()) for column, text in sorted(cells.items())}
    roles = {}
    for role, patterns in headings.items():
        columns = [column for pattern in patterns for column, text in bare.items() if re.fullmatch(pattern, text)]
        if columns:
            roles[role] = columns[0]
    return roles
