"""A PDF record of one assembly, fit to be filed: what it is made of, how sure each join is, and who checked it.

`templates/record.typ` lays it out.
"""

from __future__ import annotations

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import typst

from archive_restore.archive.segments import Segments
from archive_restore.export.canvas import Canvas
from archive_restore.export.image_files import jpeg
from archive_restore.export.master_orders import MasterOrder, RecordedScan
from archive_restore.export.pdf_fonts import BODY_FONT, PDF_STANDARD, Phrase, phrase, typst_fonts
from archive_restore.export.solids import MM_PER_INCH

TEMPLATE = Path(__file__).with_name("templates") / "record.typ"
PICTURE_PX = 2000
PICTURE_WIDTH_POINTS = 490  # at most
PICTURE_HEIGHT_POINTS = 560


def write_record(order: MasterOrder, canvas: Canvas, path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "picture.jpg").write_bytes(jpeg(canvas.overview(PICTURE_PX)))
        Path(scratch, "record.json").write_text(json.dumps(_record(order, canvas)))
        source = shutil.copyfile(TEMPLATE, Path(scratch, TEMPLATE.name))
        typst.compile(str(source), str(path), font_paths=typst_fonts(), pdf_standards=PDF_STANDARD)


def _record(order: MasterOrder, canvas: Canvas) -> dict[str, Any]:
    points_per_px = min(PICTURE_WIDTH_POINTS / canvas.width, PICTURE_HEIGHT_POINTS / canvas.height)
    return {
        "title": f"Assembly {order.name}",
        "font": BODY_FONT,
        "lines": [
            f"{len(order.labels)} fragments ({order.drawing.material}). {_size_in_words(order, canvas)}.",
            f"{order.made_by}.",
            f"Written {datetime.now(UTC):%Y-%m-%d %H:%M} UTC. Every pixel comes from a scan; nothing is filled in.",
        ],
        "picture_points": [points_per_px * canvas.width, points_per_px * canvas.height],
        "pieces": [_piece(points_per_px * outline) for outline in canvas.outlines],
        "scans": _cells(_scan_rows(order.scans, canvas.reader.store)),
        "joins": _cells(order.joins),
    }


def _size_in_words(order: MasterOrder, canvas: Canvas) -> str:
    pixels = f"{canvas.width} x {canvas.height} px"
    if order.dpi:
        mm_per_px = MM_PER_INCH / order.dpi
        return f"{pixels} at {order.dpi:g} dpi, {mm_per_px * canvas.width:.0f} x {mm_per_px * canvas.height:.0f} mm"
    if 0 < order.fragments_without_dpi < len(order.labels):
        return f"{pixels} of unknown scale: no resolution is known for {order.fragments_without_dpi} of them"
    return f"{pixels} of unknown scale"


def _piece(outline: np.ndarray) -> dict[str, Any]:
    points = np.column_stack([outline.real, outline.imag])
    return {"outline": points.round(2).tolist(), "centre": points.mean(0).tolist()}


def _scan_rows(scans: Sequence[RecordedScan], store: Segments) -> list[tuple[object, ...]]:
    checksums = {}
    for scan in scans:
        if scan.stored_at not in checksums:  # a plate shows many fragments
            (file,) = store.read_rows([scan.stored_at], scan.column)
            checksums[scan.stored_at] = hashlib.sha256(file.tobytes()).hexdigest()
    return [(scan.number, scan.fragment, scan.inventory, scan.label, checksums[scan.stored_at]) for scan in scans]


def _cells(rows: Iterable[Sequence[object]]) -> list[list[Phrase]]:
    return [[phrase(str(cell)) for cell in row] for row in rows]
