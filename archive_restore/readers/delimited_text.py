"""Splits CSV text into rows, and notices a stray quote that has run several rows into one cell."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archive_restore.readers.table_rows import Row
from archive_restore.readers.table_text import decode_table

SEPARATORS = ",;\t|"
UNCLOSED_QUOTE = 'a cell opens with a quote (") that is not closed at its end; close it or take it out'
_FILE_SUFFIX = re.compile(r"\.[a-z]\w{1,3}$", re.IGNORECASE)


class _TextKind(NamedTuple):
    """Enough to tell the name of a scan or a fragment from the prose of a note."""

    filled: bool
    has_suffix: bool
    has_digits: bool
    has_spaces: bool

    @property
    def is_file_name(self) -> bool:
        return self.has_suffix and not self.has_spaces


def split_every_way(data: bytes) -> Iterator[Iterator[Row]]:
    """The filled rows of a text file, once for each separator that it might have."""
    lines = io.StringIO(decode_table(data), newline="").readlines()
    lines.append("\n")  # so that a quote left open in the last row runs over a line's end too
    for separator in SEPARATORS:
        yield _split_rows(lines, separator)


def _split_rows(lines: Sequence[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number = 0
    first_line = 0
    try:
        for number, fields in enumerate(reader, 1):
            row = _as_row(number, fields, lines[first_line : reader.line_num], separator)
            first_line = reader.line_num
            if row.cells or row.flaw:
                yield row
    except csv.Error:  # the only one that it raises here is for a cell that is too long
        too_long = f"a cell is over the limit of {csv.field_size_limit():,} characters"
        yield Row(number + 1, {}, flaw=UNCLOSED_QUOTE if reader.line_num > first_line + 1 else too_long)


def _as_row(number: int, fields: list[str], lines: Sequence[str], separator: str) -> Row:
    cells = {column: text for column, text in enumerate(map(str.strip, fields)) if text}
    row = Row(number, cells, len(fields))
    if len(lines) == 1:
        return row
    if not _quotes_end_cells(lines, separator):
        return row._replace(flaw=UNCLOSED_QUOTE)
    # Rows that were run into a cell bring their separators with them, if they have any.
    if len(fields) == 1 or any(separator in field and re.search("[\r\n]", field) for field in fields):
        continuation = tuple([cell.strip().strip('"') for cell in line.split(separator)] for line in lines[1:])
        return row._replace(continuation=continuation)
    return row


def _quotes_end_cells(lines: Sequence[str], separator: str) -> bool:
    """Whether each quote that opens a cell is closed, with nothing but spaces between that and the cell's end."""
    padding = re.compile(f'(?<=") +(?=[{separator}\r\n]|$)')
    trimmed = [padding.sub("", line) for line in lines]
    try:
        list(csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def find_swallowing_row(header: Row, rows: Sequence[Row], key_columns: Sequence[int]) -> Row | None:
    """The first row with a cell of several lines, one of which reads like a row of this table.

    Two stray quotes, such as ditto marks, or a slip and an inch mark, make valid CSV. So a line is judged by what
    it holds: enough cells, and in most `key_columns` the kind of text that the table's rows have there.
    """
    suspects = [row for row in (header, *rows) if row.continuation]
    if not suspects:
        return None
    usual_kinds = {column: {_kind_of_text(row.cells.get(column, "")) for row in rows} for column in key_columns}
    usual_width = min(row.width for row in (header, *rows) if row.width > 1 or row is header)

    def reads_like_a_row(line: list[str]) -> bool:
        kinds = {column: _kind_of_text(line[column]) for column in key_columns if column < len(line)}
        if len(kinds) < len(key_columns) or not any(line):
            return False
        if any(kind.is_file_name for kind in kinds.values()):
            return len(line) > 1 or header.width == 1
        usual_cells = sum(kind in usual_kinds[column] for column, kind in kinds.items())
        return len(line) >= usual_width and usual_cells > len(key_columns) / 2

    return next((row for row in suspects if any(map(reads_like_a_row, row.continuation))), None)


def _kind_of_text(text: str) -> _TextKind:
    return _TextKind(
        filled=bool(text),
        has_suffix=bool(_FILE_SUFFIX.search(text)),
        has_digits=bool(re.search(r"\d", text)),
        has_spaces=" " in text,
    )
