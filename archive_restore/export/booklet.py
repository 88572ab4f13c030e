"""The assemblies that are pages, bound as a PDF."""

from __future__ import annotations

import io
import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from archive_restore.archive.archive import digest
from archive_restore.export.failures import Failures
from archive_restore.export.output_folder import OutputFolder
from archive_restore.export.pictures import PictureFiles
from archive_restore.results.result import Result

PAGES_PER_FILE = 2000  # a PDF is made in memory
POINTS_PER_INCH = 72
MAX_PAGE_POINTS = 14_400  # the most that viewers show
UNSCALED_PAGE_POINTS = 842  # the long side of A4
NOTE_FONT_POINTS = 8
NOTE_BAND_POINTS = 16  # beneath a picture that is not at its true size
NOTE_WIDTH_POINTS = 200
_BOOKLET_FILES = re.compile(r"pages\.pdf|pages/pages-\d+\.pdf|sheets/bound-\w+\.json")


class Sheet(NamedTuple):
    title: str
    file: str  # a JPEG in the output folder
    dpi: float  # of its assembly; 0 if that is not known


class _PageSize(NamedTuple):
    width: float  # of the picture, in points
    height: float
    note: str = ""  # why that is not its true size


def update_booklet(
    result: Result, pictures: Mapping[str, PictureFiles], out: OutputFolder, failures: Failures
) -> list[str]:
    """Returns the names of the PDFs. A list of their sheets is written after them, and shows that they are current."""
    sheets = [
        Sheet(assembly.name, pictures[assembly.name].sheet, result.fragments.dpi(assembly.members))
        for assembly in result.assemblies
        if assembly.name in pictures and pictures[assembly.name].sheet
    ]
    parts = [sheets[first : first + PAGES_PER_FILE] for first in range(0, len(sheets), PAGES_PER_FILE)]
    volumes = {_volume_name(number): part for number, part in enumerate(parts, 1)}
    contents_name = f"sheets/bound-{digest(sheets)}.json"
    held = out.holdings(_BOOKLET_FILES)
    if all(name in held for name in (*volumes, contents_name)):
        return [held[name] for name in volumes]
    out.clear(_BOOKLET_FILES)
    written: list[str] = []
    for name, part in volumes.items():
        with failures.making(name):
            written += out.write({name: _bound(out, part)}).values()
    if volumes and len(written) == len(volumes):
        out.write({contents_name: json.dumps([sheet._asdict() for sheet in sheets]).encode()})
    return written


def _volume_name(number: int) -> str:
    return "pages.pdf" if number == 1 else f"pages/pages-{number}.pdf"


def _bound(out: OutputFolder, sheets: Sequence[Sheet]) -> bytes:
    from reportlab import rl_config
    from reportlab.pdfgen.canvas import Canvas

    rl_config.useA85 = 0
    pdf = Canvas(None, invariant=True)
    pdf.setTitle("Restored pages")
    with tempfile.TemporaryDirectory() as scratch:
        for sheet in sheets:
            path = Path(scratch, f"{sheet.title}.jpg")  # ReportLab copies a JPEG in as it is, if it is given as a file
            data = out.read(sheet.file)
            path.write_bytes(data)
            _add_page(pdf, sheet.title, path, _page_size(data, sheet.dpi))
            path.unlink()
    return pdf.getpdfdata()


def _page_size(jpeg: bytes, dpi: float) -> _PageSize:
    """A PDF's page must have some size, so one that is not the true size says so."""
    from PIL.JpegImagePlugin import JpegImageFile

    header = JpegImageFile(io.BytesIO(jpeg))
    longest_px = max(header.size)
    sheet_dpi = dpi * float(header.info.get("comment", 1))  # the comment is its zoom
    if not dpi:
        points_per_px = UNSCALED_PAGE_POINTS / longest_px
        note = "Not to scale: the true size is unknown."
    elif POINTS_PER_INCH * longest_px / sheet_dpi > MAX_PAGE_POINTS:
        points_per_px = (MAX_PAGE_POINTS - NOTE_BAND_POINTS) / longest_px
        note = "Not to scale: too large for a PDF page."
    else:
        points_per_px = POINTS_PER_INCH / sheet_dpi
        note = ""
    return _PageSize(header.width * points_per_px, header.height * points_per_px, note)


def _add_page(pdf: Any, title: str, jpeg: Path, size: _PageSize) -> None:
    if size.note:
        pdf.setPageSize((max(size.width, NOTE_WIDTH_POINTS), size.height + NOTE_BAND_POINTS))
        pdf.drawImage(str(jpeg), 0, NOTE_BAND_POINTS, size.width, size.height)
        pdf.setFont("Helvetica", NOTE_FONT_POINTS)
        pdf.drawString(NOTE_FONT_POINTS, NOTE_BAND_POINTS / 3, size.note)
    else:
        pdf.setPageSize((size.width, size.height))
        pdf.drawImage(str(jpeg), 0, 0, size.width, size.height)
    pdf.bookmarkPage(title)
    pdf.addOutlineEntry(title, title)
    pdf.showPage()
