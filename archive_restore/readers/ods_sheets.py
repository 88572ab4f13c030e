"""The sheets of an ods workbook, which stores each cell as it is shown, beside its value."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, iterparse

from archive_restore.readers.number_formats import unformatted
from archive_restore.readers.sheet_cells import Merge, SheetCells
from archive_restore.readers.table_rows import check_filled_cells

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_MOST_SPACES = 100  # in one run in an ods cell, which stores only their count


class _OdsRun(NamedTuple):
    """A filled cell, which an ods file writes once for all the columns that repeat it."""

    columns: range
    shown: str
    unformatted: str
    merged_rows: int


def read_ods(package: zipfile.ZipFile) -> Iterator[SheetCells]:
    """Calamine would spell out every run of empty rows and columns, so the XML is read as it stands."""
    sheet = SheetCells("")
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
            sheet.name = element.get(f"{_TABLE}name", "")
            yield sheet
            sheet = SheetCells("")
            next_row = 1


def _spell_out(run: _OdsRun, rows: range, sheet: SheetCells) -> None:
    for row in rows:
        for column in run.columns:
            sheet.put(row, column, run.shown, run.unformatted)
    if run.merged_rows > 1:
        sheet.merges.append(Merge(rows.start, rows.start + run.merged_rows - 1, run.columns.start))


def _ods_count(element: Element, attribute: str) -> int:
    return max(int(element.get(_TABLE + attribute, 1)), 1)


def _ods_runs(row: Element) -> Iterator[_OdsRun]:
    next_column = 0
    for cell in row:
        columns = range(next_column, next_column + _ods_count(cell, "number-columns-repeated"))
        next_column = columns.stop
        paragraphs = "\n".join(_ods_text(paragraph) for paragraph in cell.findall(f"{_TEXT}p")).strip()
        value = _ods_value(cell) or paragraphs
        if value:
            shown = paragraphs if _shows_its_value(cell, paragraphs) else value
            yield _OdsRun(columns, shown, value, _ods_count(cell, "number-rows-spanned"))


def _shows_its_value(cell: Element, paragraphs: str) -> bool:
    """A truth value is shown in the author's language, and a date that is out of range as `###`."""
    return bool(paragraphs.strip("#")) and f"{_OFFICE}boolean-value" not in cell.attrib


def _ods_value(cell: Element) -> str:
    if f"{_OFFICE}value" in cell.attrib:
        return unformatted(float(cell.attrib[f"{_OFFICE}value"]))
    if f"{_OFFICE}boolean-value" in cell.attrib:
        return cell.attrib[f"{_OFFICE}boolean-value"].capitalize()
    if f"{_OFFICE}date-value" in cell.attrib:
        return cell.attrib[f"{_OFFICE}date-value"].replace("T", " ")
    return cell.get(f"{_OFFICE}string-value", "").strip()


def _ods_text(element: Element) -> str:
    if element.tag == f"{_TEXT}s":
        return " " * min(int(element.get(f"{_TEXT}c", 1)), _MOST_SPACES)
    if element.tag == f"{_TEXT}tab":
        return "\t"
    if element.tag == f"{_TEXT}line-break":
        return "\n"
    return (element.text or "") + "".join(_ods_text(child) + (child.tail or "") for child in element)
