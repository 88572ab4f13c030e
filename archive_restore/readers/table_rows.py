"""The rows of a table, whatever file they came from, and the limits on a table's size."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from archive_restore.errors import CatalogueError

MAX_BYTES = 512 * 2**20  # of the file, and of a workbook once unpacked
MAX_FILLED_CELLS = 20_000_000  # of a workbook, where a few bytes can repeat a cell or merge it over a million rows
MAX_COLUMNS = 1000  # that have a heading: every row is given a value for each


class Row(NamedTuple):
    number: int  # from 1, as a spreadsheet program shows it
    cells: dict[int, str]  # only those that are filled, by column from 0
    width: int = 0  # in a text file: how many cells it has, filled or not
    continuation: tuple[list[str], ...] = ()  # in a text file: its lines after the first, each split like a row
    flaw: str = ""  # why it cannot be trusted
    unformatted: Mapping[int, str] = {}  # in a workbook: the numbers that their cells show in another way


class Sheet(NamedTuple):
    name: str  # a text file has none
    rows: Iterable[Row]  # those that are filled


def check_bytes(count: int, state: str = "") -> None:
    if count > MAX_BYTES:
        raise CatalogueError(f"over the limit of {MAX_BYTES // 2**20} MB {state}".strip())


def check_filled_cells(count: int) -> None:
    if count > MAX_FILLED_CELLS:
        raise CatalogueError(f"over the limit of {MAX_FILLED_CELLS:,} filled cells, counting repeated and merged ones")
