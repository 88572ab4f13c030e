"""Reads xlsx, xls and ods workbooks in time and memory that follow their filled cells, however far apart those lie."""

from __future__ import annotations

import datetime
import io
import re
import zipfile
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, iterparse

from archive_restore.errors import CatalogueError
from archive_restore.readers.table_rows import Row, check_bytes, check_filled_cells

_ZIP_MAGIC = b"PK"
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_PACKED_WIDTH = 64  # columns; any width will do that keeps the most cells allowed within a sheet's rows
_XLSX_TAG = re.compile(rb"""<((?:\w+:)?(?:row|c))(?=[\s>/])(?:([^>]*?)\sr=["']([A-Za-z]*)(\d+)["'])?([^>]*)>""")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_MOST_SPACES = 100  # in one run in an ods cell, which stores only their count


class _Merge(NamedTuple):
    """The first column of a merged range. Rows count from 1, and both ends are included."""

    top: int
    bottom: int
    column: int


@dataclass
class _Sheet:
    cells: defaultdict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))  # by row, then column
    merges: list[_Merge] = field(default_factory=list)

    def put(self, row: int, column: int, value: object) -> None:
        text = _as_text(value)
        if text:
            self.cells[row][column] = text

    def rows(self) -> list[Row]:
        """A cell merged down several rows, as one inventory number over a recto and a verso, holds for each."""
        numbers = sorted(self.cells)
        spans = [
            (merge, range(bisect_right(numbers, merge.top), bisect_right(numbers, merge.bottom)))
            for merge in self.merges
            if merge.column in self.cells.get(merge.top, ())
        ]
        check_filled_cells(sum(len(below) for _, below in spans))
        for merge, below in spans:
            for place in below:
                self.cells[numbers[place]][merge.column] = self.cells[merge.top][merge.column]
        return [Row(number, self.cells[number]) for number in numbers]


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP_MAGIC, _XLS_MAGIC))


def read_sheets(data: bytes) -> list[list[Row]]:
    """The filled rows of each sheet."""
    try:
        sheets = _xls_sheets(data) if data.startswith(_XLS_MAGIC) else _zipped_sheets(data)
        return [sheet.rows() for sheet in sheets]
    except CatalogueError:
        raise
    except Exception as error:  # the parsers raise whatever they run into
        raise CatalogueError(f"not a readable workbook ({error})") from error


def _as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def _zipped_sheets(data: bytes) -> Iterator[_Sheet]:
    package = zipfile.ZipFile(io.BytesIO(data))
    parts = [part for part in package.infolist() if part.filename.lower().endswith((".xml", ".rels"))]
    check_bytes(sum(part.file_size for part in parts), "once unpacked")
    if "xl/workbook.bin" in package.namelist():
        raise CatalogueError("xlsb workbooks are not supported: save it as xlsx")
    if "content.xml" in package.namelist():
        return _ods_sheets(package)
    return _xlsx_sheets(package, parts)


class _CellPacker:
    """Readdresses the cells of xlsx sheets so that they lie side by side, and remembers where each one was.

    Calamine holds a sheet as a full grid from its first cell to its last, so one stray cell can cost gigabytes.
    """

    def __init__(self) -> None:
        self.rows = array("q")  # by the cell's place in the packed grid
        self.columns = array("q")
        self._row = 0
        self._column = -1

    def pack(self, part: bytes) -> bytes:
        if b"sheetData" not in part:
            return part
        self._row = 0
        return _XLSX_TAG.sub(self._readdress, part)

    def _readdress(self, tag: re.Match[bytes]) -> bytes:
        """A row or a cell that states no address follows the one before it."""
        name, before, letters, digits, after = tag.groups(b"")
        if name.endswith(b"row"):
            self._row = int(digits) if digits else self._row + 1
            self._column = -1
            return tag[0]
        self._column = _column_number(letters) if letters else self._column + 1
        if after.endswith(b"/"):  # it has a style and no value
            return b""
        packed_row, packed_column = divmod(len(self.rows), _PACKED_WIDTH)
        self.rows.append(int(digits) if digits else self._row)
        self.columns.append(self._column)
        return b'<%s r="%s%d"%s%s>' % (name, _column_letters(packed_column), packed_row + 1, before, after)


@cache
def _column_number(letters: bytes) -> int:
    """A is 0, and AA is 26."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + letter - ord("A") + 1
    return number - 1


@cache
def _column_letters(number: int) -> bytes:
    higher, last = divmod(number, 26)
    prefix = _column_letters(higher - 1) if higher else b""
    return prefix + bytes([ord("A") + last])


def _xlsx_sheets(package: zipfile.ZipFile, parts: list[zipfile.ZipInfo]) -> Iterator[_Sheet]:
    import python_calamine

    packer = _CellPacker()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as copy:
        for part in parts:
            copy.writestr(part.filename, packer.pack(package.read(part)))
    check_filled_cells(len(packer.rows))
    packed.seek(0)
    book = python_calamine.CalamineWorkbook.from_filelike(packed)
    for entry in book.sheets_metadata:
        if entry.typ == python_calamine.SheetTypeEnum.WorkSheet:
            yield _unpack_sheet(book.get_sheet_by_name(entry.name, load_merged_cells=True), packer)


def _unpack_sheet(grid: Any, packer: _CellPacker) -> _Sheet:
    sheet = _Sheet()
    first_row, first_column = grid.start or (0, 0)
    for packed_row, values in enumerate(grid.to_python(), first_row):
        for place, value in enumerate(values, packed_row * _PACKED_WIDTH + first_column):
            if value != "":
                sheet.put(packer.rows[place], packer.columns[place], value)
    sheet.merges = [_Merge(top + 1, bottom + 1, column) for (top, column), (bottom, _) in grid.merged_cell_ranges]
    return sheet


def _xls_sheets(data: bytes) -> Iterator[_Sheet]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=data, logfile=io.StringIO(), formatting_info=True, on_demand=True, ragged_rows=True
    )
    for index in range(book.nsheets):
        grid = book.sheet_by_index(index)
        sheet = _Sheet(merges=[_Merge(top + 1, end, column) for top, end, column, _ in grid.merged_cells])
        for row in range(grid.nrows):
            for column, kind in enumerate(grid.row_types(row)):
                if kind not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK, xlrd.XL_CELL_ERROR):
                    sheet.put(row + 1, column, _xls_value(grid.cell(row, column), book.datemode))
        book.unload_sheet(index)
        yield sheet


def _xls_value(cell: Any, date_mode: int) -> object:
    import xlrd

    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return bool(cell.value)
    if cell.ctype != xlrd.XL_CELL_DATE:
        return cell.value
    try:
        moment = xlrd.xldate_as_datetime(cell.value, date_mode)
    except OverflowError:  # a long number in a column of dates
        return cell.value
    if cell.value < 1:
        return moment.time()
    return moment.date() if moment.time() == datetime.time() else moment


class _OdsRun(NamedTuple):
    """A filled cell, which an ods file writes once for all the columns that repeat it."""

    columns: range
    text: str
    merged_rows: int


def _ods_sheets(package: zipfile.ZipFile) -> Iterator[_Sheet]:
    """Calamine would spell out every run of empty rows and columns, so the XML is read as it stands."""
    sheet = _Sheet()
    next_row = 1
    filled_cells = 0
    for _, element in iterparse(package.open("content.xml")):
        if element.tag == f"{_TABLE}table-row":
            rows = range(next_row, next_row + _ods_count(element, "number-rows-repeated"))
            runs = list(_ods_runs(element))
            filled_cells += len(rows) * sum(len(run.columns) for run in runs)
            check_filled_cells(filled_cells)
            for run in runs:
                _spell_out(run, rows, sheet)
            next_row = rows.stop
            element.clear()
        elif element.tag == f"{_TABLE}table":
            yield sheet
            sheet = _Sheet()
            next_row = 1


def _spell_out(run: _OdsRun, rows: range, sheet: _Sheet) -> None:
    cells = dict.fromkeys(run.columns, run.text)
    for row in rows:
        sheet.cells[row].update(cells)
    if run.merged_rows > 1:
        sheet.merges.append(_Merge(rows.start, rows.start + run.merged_rows - 1, run.columns.start))


def _ods_count(element: Element, attribute: str) -> int:
    return max(int(element.get(_TABLE + attribute, 1)), 1)


def _ods_runs(row: Element) -> Iterator[_OdsRun]:
    next_column = 0
    for cell in row:
        columns = range(next_column, next_column + _ods_count(cell, "number-columns-repeated"))
        next_column = columns.stop
        text = _as_text(_ods_value(cell))
        if text:
            yield _OdsRun(columns, text, _ods_count(cell, "number-rows-spanned"))


def _ods_value(cell: Element) -> object:
    if f"{_OFFICE}value" in cell.attrib:
        return float(cell.attrib[f"{_OFFICE}value"])
    if f"{_OFFICE}boolean-value" in cell.attrib:
        return cell.attrib[f"{_OFFICE}boolean-value"].lower() == "true"
    if f"{_OFFICE}date-value" in cell.attrib:
        return cell.attrib[f"{_OFFICE}date-value"].replace("T", " ")
    if f"{_OFFICE}string-value" in cell.attrib:
        return cell.attrib[f"{_OFFICE}string-value"]
    return "\n".join(_ods_text(paragraph) for paragraph in cell.findall(f"{_TEXT}p"))


def _ods_text(element: Element) -> str:
    if element.tag == f"{_TEXT}s":
        return " " * min(int(element.get(f"{_TEXT}c", 1)), _MOST_SPACES)
    if element.tag == f"{_TEXT}tab":
        return "\t"
    if element.tag == f"{_TEXT}line-break":
        return "\n"
    return (element.text or "") + "".join(_ods_text(child) + (child.tail or "") for child in element)
