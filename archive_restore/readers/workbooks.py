"""Reads xlsx, xls and ods workbooks in time and memory that follow their filled cells, however far apart those lie."""

from __future__ import annotations

import io
import re
import zipfile
from array import array
from collections.abc import Iterator
from functools import cache
from typing import Any
from xml.etree.ElementTree import Element, fromstring

from archive_restore.errors import CatalogueError
from archive_restore.readers.number_formats import GENERAL, as_shown, format_code, unformatted
from archive_restore.readers.ods_sheets import read_ods
from archive_restore.readers.sheet_cells import Merge, SheetCells
from archive_restore.readers.table_rows import Sheet, check_bytes, check_filled_cells

_ZIP_MAGIC = b"PK"
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_PACKED_WIDTH = 64  # columns; any width will do that keeps the most cells allowed within a sheet's rows
_XLSX_TAG = re.compile(rb"""<((?:\w+:)?(?:row|c))(?=[\s>/])(?:([^>]*?)\sr=["']([A-Za-z]*)(\d+)["'])?([^>]*)>""")
_XLSX_STYLE = re.compile(rb"""\ss=["'](\d+)""")


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP_MAGIC, _XLS_MAGIC))


def read_sheets(data: bytes) -> list[Sheet]:
    """Each cell is given as the spreadsheet program shows it."""
    try:
        sheets = _xls_sheets(data) if data.startswith(_XLS_MAGIC) else _zipped_sheets(data)
        return [sheet.as_sheet() for sheet in sheets]
    except CatalogueError:
        raise
    except Exception as error:  # the parsers raise whatever they run into
        raise CatalogueError(f"not a readable workbook ({error})") from error


def _zipped_sheets(data: bytes) -> Iterator[SheetCells]:
    package = zipfile.ZipFile(io.BytesIO(data))
    parts = [part for part in package.infolist() if part.filename.lower().endswith((".xml", ".rels"))]
    check_bytes(sum(part.file_size for part in parts), "once unpacked")
    if "xl/workbook.bin" in package.namelist():
        raise CatalogueError("xlsb workbooks are not supported: save it as xlsx")
    if "content.xml" in package.namelist():
        return read_ods(package)
    return _xlsx_sheets(package, parts)


class _CellPacker:
    """Readdresses the cells of xlsx sheets so that they lie side by side, and remembers where each one was.

    Calamine holds a sheet as a full grid from its first cell to its last, so one stray cell can cost gigabytes.
    """

    def __init__(self) -> None:
        self.rows = array("q")  # by the cell's place in the packed grid
        self.columns = array("q")
        self.styles = array("q")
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
        style = _XLSX_STYLE.search(before + after)
        self.styles.append(int(style[1]) if style else 0)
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


class _XlsxFormats:
    """Calamine does not hand over the cells' number formats."""

    def __init__(self, package: zipfile.ZipFile) -> None:
        styles = _xlsx_part(package, "styles.xml")
        defined = {
            int(entry.attrib["numFmtId"]): entry.get("formatCode", "") for entry in styles.findall("{*}numFmts/*")
        }
        numbers = [int(style.get("numFmtId", 0)) for style in styles.findall("{*}cellXfs/*")]
        self._codes = {style: format_code(number, defined) for style, number in enumerate(numbers)}
        settings = _xlsx_part(package, "workbook.xml").findall("{*}workbookPr")
        self._counts_from_1904 = any(entry.get("date1904") in ("1", "true") for entry in settings)

    def show(self, value: object, style: int) -> str:
        return as_shown(value, self._codes.get(style, GENERAL), self._counts_from_1904)


def _is_part(path: str, name: str) -> bool:
    return path.lower().replace("\\", "/").endswith(f"/{name}")


def _xlsx_part(package: zipfile.ZipFile, name: str) -> Element:
    """Empty if the workbook has no such part."""
    paths = [path for path in package.namelist() if _is_part(path, name)]
    return fromstring(package.read(min(paths, key=len))) if paths else Element(name)


def _xlsx_sheets(package: zipfile.ZipFile, parts: list[zipfile.ZipInfo]) -> Iterator[SheetCells]:
    import python_calamine

    packer = _CellPacker()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as copy:
        for part in parts:
            if not _is_part(part.filename, "styles.xml"):  # without it, Calamine leaves dates the numbers that they are
                copy.writestr(part.filename, packer.pack(package.read(part)))
    check_filled_cells(len(packer.rows))
    packed.seek(0)
    book = python_calamine.CalamineWorkbook.from_filelike(packed)
    formats = _XlsxFormats(package)
    for entry in book.sheets_metadata:
        if entry.typ == python_calamine.SheetTypeEnum.WorkSheet:
            yield _unpack_sheet(book.get_sheet_by_name(entry.name, load_merged_cells=True), packer, formats)


def _unpack_sheet(grid: Any, packer: _CellPacker, formats: _XlsxFormats) -> SheetCells:
    sheet = SheetCells(grid.name)
    first_row, first_column = grid.start or (0, 0)
    for packed_row, values in enumerate(grid.to_python(), first_row):
        for place, value in enumerate(values, packed_row * _PACKED_WIDTH + first_column):
            if value != "":
                shown = formats.show(value, packer.styles[place])
                sheet.put(packer.rows[place], packer.columns[place], shown, unformatted(value))
    sheet.merges = [Merge(top + 1, bottom + 1, column) for (top, column), (bottom, _) in grid.merged_cell_ranges]
    return sheet


def _xls_sheets(data: bytes) -> Iterator[SheetCells]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=data, logfile=io.StringIO(), formatting_info=True, on_demand=True, ragged_rows=True
    )
    defined = {number: entry.format_str for number, entry in book.format_map.items()}
    codes = [format_code(style.format_key, defined) for style in book.xf_list]
    for index in range(book.nsheets):
        grid = book.sheet_by_index(index)
        sheet = SheetCells(grid.name)
        sheet.merges = [Merge(top + 1, end, column) for top, end, column, _ in grid.merged_cells]
        for row in range(grid.nrows):
            for column, kind in enumerate(grid.row_types(row)):
                if kind not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK, xlrd.XL_CELL_ERROR):
                    cell = grid.cell(row, column)
                    value = bool(cell.value) if kind == xlrd.XL_CELL_BOOLEAN else cell.value
                    shown = as_shown(value, codes[cell.xf_index], bool(book.datemode))
                    sheet.put(row + 1, column, shown, unformatted(value))
        book.unload_sheet(index)
        yield sheet
