"""The restored pages of strips, bound as a PDF."""

from __future__ import annotations

import io
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from archive_restore.archive.folders import Folder, Span
from archive_restore.errors import StorageError

PAGES_PER_FILE = 2000  # a PDF is made in memory
UNKNOWN_PAGE_INCHES = 11.7


def write_booklet(out: Folder, sheets: Mapping[str, float], changed: bool) -> list[str]:
    """`sheets` are JPEG files in `out`, each with its dpi or 0. Returns the names of the PDFs."""
    parts = [list(sheets)[first : first + PAGES_PER_FILE] for first in range(0, len(sheets), PAGES_PER_FILE)]
    names = [f"pages/pages-{number + 1}.pdf" if number else "pages.pdf" for number in range(len(parts))]
    extra = (file.name for file in out.list("pages") if re.fullmatch(r"pages/pages-\d+\.pdf", file.name))
    out.delete(sorted({"pages.pdf", *extra} - set(names)))
    for name, files in zip(names, parts, strict=True):
        if changed or isinstance(out.read([Span(name, 0, 1)])[0], OSError):
            out.write({name: _bound(out, {file: sheets[file] for file in files})}, durable=False)
    return names


def _bound(out: Folder, sheets: Mapping[str, float]) -> bytes:
    """ReportLab copies a JPEG in as it is, if it is given as a file."""
    from reportlab import rl_config
    from reportlab.lib.utils import ImageReader
    from reportlab.pdfgen.canvas import Canvas

    rl_config.useA85 = 0
    pdf = Canvas(None, invariant=True)
    pdf.setTitle("Restored pages")
    with tempfile.TemporaryDirectory() as scratch:
        for file, dpi in sheets.items():
            if isinstance(data := out.read([Span(file)])[0], OSError):
                raise StorageError(f"{out.url}/{file}: {data.strerror or data}")
            title, size_px = file.partition("/")[2].partition("-")[0], ImageReader(io.BytesIO(data)).getSize()
            (path := Path(scratch, f"{title}.jpg")).write_bytes(data)
            pdf.setPageSize(size := [72 * side / (dpi or max(size_px) / UNKNOWN_PAGE_INCHES) for side in size_px])
            pdf.drawImage(str(path), 0, 0, *size)
            path.unlink()
            pdf.bookmarkPage(title)
            pdf.addOutlineEntry(title, title)
            pdf.showPage()
    return pdf.getpdfdata()
