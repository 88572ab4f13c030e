"""Gathers the filled cells of a workbook's sheet into rows."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple

from archive_restore.readers.table_rows import Row, Sheet, check_filled_cells


class Merge(NamedTuple):
    """The first column of a merged range. Rows count from 1, and both ends are included."""

    top: int
    bottom: int
    column: int


class SheetCells:
    def __init__(self, name: str) -> None:
        self.name = name
        self.merges: list[Merge] = []
        self._shown: dict[int, dict[int, str]] = defaultdict(dict)  # by row, then column
        self._unformatted: dict[int, dict[int, str]] = defaultdict(dict)

    def put(self, row: int, column: int, shown: str, unformatted: str) -> None:
        if not shown:
            return
        self._shown[row][column] = shown
        if unformatted != shown:
            self._unformatted[row][column] = unformatted

    def as_sheet(self) -> Sheet:
        numbers = sorted(self._shown)
        self._fill_merged_cells(numbers)
        rows = [Row(number, self._shown[number], unformatted=self._unformatted.get(number, {})) for number in numbers]
        return Sheet(self.name, rows)

    def _fill_merged_cells(self, numbers: list[int]) -> None:
        """A cell merged down several rows, as one inventory number over a recto and a verso, holds for each."""
        spans = [
            (merge, range(bisect_right(numbers, merge.top), bisect_right(numbers, merge.bottom)))
            for merge in self.merges
            if merge.column in self._shown.get(merge.top, ())
        ]
        check_filled_cells(sum(len(below) for _, below in spans))
        for merge, below in spans:
            shown = self._shown[merge.top][merge.column]
            unformatted = self._unformatted[merge.top].get(merge.column, shown)
            for place in below:
                self.put(numbers[place], merge.column, shown, unformatted)
