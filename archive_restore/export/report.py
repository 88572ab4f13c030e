"""A PDF record of one assembly, fit to be filed: what it is made of, how sure each join is, and who checked it."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import matplotlib
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics, ttfonts
from reportlab.platypus import Flowable, LongTable, Paragraph, SimpleDocTemplate, Spacer

from archive_restore.export.canvas import Canvas, encoded
from archive_restore.results.result import Assembly, Result, printable

PICTURE_PX, PICTURE_POINTS = 2000, (490, 560)
LONGEST_CELL = 1500  # characters; a cell cannot run over a page


@cache
def _style(size: float, heading: bool = False) -> ParagraphStyle:
    name = "DejaVuSans-Bold" if heading else "DejaVuSans"
    pdfmetrics.registerFont(ttfonts.TTFont(name, Path(matplotlib.get_data_path(), "fonts/ttf", f"{name}.ttf")))
    return ParagraphStyle(
        "", fontName=name, fontSize=size, leading=1.3 * size, spaceBefore=size * heading, spaceAfter=3
    )


def _text(text: object, size: float = 9, heading: bool = False) -> Paragraph:
    return Paragraph(escape(printable(str(text))[:LONGEST_CELL]), _style(size, heading))


def _table(widths: Sequence[int], header: Sequence[str], rows: Sequence[Sequence[object]]) -> LongTable:
    cells = [[_text(cell, 7, not number) for cell in row] for number, row in enumerate([header, *rows])]
    style = [("VALIGN", (0, 0), (-1, -1), "TOP"), ("LINEBELOW", (0, 0), (-1, -1), 0.25, "#bbbbbb")]
    return LongTable(cells, widths, repeatRows=1, style=style)


class _Picture(Flowable):
    """The assembly, with each fragment's number on it."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self.source, self.zoom = canvas, min(PICTURE_POINTS[0] / canvas.width, PICTURE_POINTS[1] / canvas.height)
        self.width, self.height = self.zoom * canvas.width, self.zoom * canvas.height

    def draw(self) -> None:
        from reportlab.lib.utils import ImageReader

        page = self.canv
        page.drawImage(
            ImageReader(io.BytesIO(encoded(self.source.overview(PICTURE_PX), ".jpg"))), 0, 0, self.width, self.height
        )
        page.setFont(_style(7).fontName, 7)
        page.setLineWidth(0.25)
        for number, outline in enumerate(self.source.outlines, 1):
            points = self.zoom * outline.conj() + 1j * self.height
            page.setStrokeColor("#d02020")
            page.lines(
                [(a.real, a.imag, b.real, b.imag) for a, b in zip(points, [*points[1:], points[0]], strict=True)]
            )
            page.setFillColor("#ffffff")
            page.circle(points.mean().real, points.mean().imag, 6.5, fill=1)
            page.setFillColor("#000000")
            page.drawCentredString(points.mean().real, points.mean().imag - 2.5, str(number))


def write_report(result: Result, assembly: Assembly, canvas: Canvas, path: Path) -> None:
    numbers, inventory = {member: k for k, member in enumerate(assembly.members.tolist(), 1)}, result.inventory
    checksum = cache(
        lambda content, slab: hashlib.sha256(inventory.content(content, "solids" if slab else "files")).hexdigest()
    )
    fragments = [
        (
            number,
            result.name(member),
            scan.inventory,
            scan.file,
            checksum(scan.content, inventory.stored["slab"][place]),
        )
        for member, number in numbers.items()
        for scan, place in result.sightings(member)
    ]
    joins: list[tuple[Any, ...]] = []
    for row in result.joins_of(assembly):
        a, b = (int(end[row]) for end in result.joins[1:])
        ruled = (
            (verdict.verdict, verdict.who, verdict.when)
            if (verdict := result.verdict(a, b))
            else ("not checked", "", "")
        )
        stated = "made on a verdict" if result.joins[0]["locked"][row] else f"{result.joins[0]['probability'][row]:.4f}"
        joins.append((*sorted((numbers[a], numbers[b])), stated, *ruled))
    dpi, model = result.dpi(assembly), result.metadata["materials"][assembly.material].get("model", "not recorded")
    scale = (
        f"at {dpi:g} dpi, {25.4 * canvas.width / dpi:.0f} x {25.4 * canvas.height / dpi:.0f} mm"
        if dpi
        else "of unknown scale"
    )
    story = [
        _text(f"Assembly {assembly.name}", 15, heading=True),
        _text(f"{len(numbers)} fragments ({assembly.material}). {canvas.width} x {canvas.height} px {scale}."),
        _text(
            f"archive-restore {version('archive-restore')}, model {model}, run {result.metadata['run']} of the archive."
        ),
        _text(f"Written {datetime.now(UTC):%Y-%m-%d %H:%M} UTC. Every pixel comes from a scan; nothing is filled in."),
        Spacer(0, 8),
        _Picture(canvas),
        _text("Fragments", 11, heading=True),
        _table((32, 92, 80, 120, 166), ("No.", "Fragment", "Inventory", "Scan", "SHA-256 of the scan"), fragments),
        _text("Joins", 11, heading=True),
        _table((36, 36, 90, 70, 128, 130), ("No.", "No.", "Probability", "Verdict", "By", "When"), sorted(joins)),
    ]
    SimpleDocTemplate(
        str(path), pagesize=A4, title=f"Assembly {assembly.name}", leftMargin=46, rightMargin=46, topMargin=40
    ).build(story)
