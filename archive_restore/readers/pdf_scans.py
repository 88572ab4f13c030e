"""The scans in a PDF, drawn by PDFium pixel for pixel, without the margins of the pages that they lie on."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw
from scipy.sparse.csgraph import connected_components

from archive_restore.errors import ScanError
from archive_restore.readers.rasters import (
    NoPicture,
    Page,
    Raster,
    Resolution,
    as_image,
    check_page_count,
    check_size,
    damaged,
)

POINTS_PER_INCH = 72
TOUCHING_PT = 0.1  # pictures this near each other are bands or layers of one scan
MAX_PICTURES_PER_PAGE = 5000
INSET_PX = 0.02  # PDFium rounds a picture's box outwards, so the least excess would have it resampled
SCANNER_DPI_STEPS = (25, 60)  # a scanner's resolution is a multiple of one. Any other comes of fitting it to the page
SCANNER_DPI_TOLERANCE = 0.003
_LOCKED = (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)


class _Placed(NamedTuple):
    """A picture, or several that touch, on a page that has not been turned yet."""

    box: tuple[float, float, float, float]  # left, bottom, right and top, in points
    px_per_pt: tuple[float, float]  # across and up
    needs_paper: bool  # it is only ink, through which the page shows


def pdf_pages(data: bytes) -> list[Page | NoPicture]:
    """Pictures that lie apart on one page count as a page each."""
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in _LOCKED:
            raise ScanError("a PDF with a password is not supported: save it without one") from error
        raise
    check_page_count(len(document))
    pages: list[Page | NoPicture] = []
    for index in range(len(document)):
        pdf_page = document[index]
        scans = _scans_on(pdf_page)
        is_sideways = pdf_page.get_rotation() % 180 != 0
        pdf_page.close()
        for scan in scans:
            width, height = _size_px(scan)[:: -1 if is_sideways else 1]
            pages.append(Page(width, height, partial(_draw, document, index, scan, width, height)))
        if not scans:
            pages.append(NoPicture("page with no scan on it"))
    check_page_count(len(pages))
    return pages


def _pictures_on(page: pdfium.PdfPage) -> list[pdfium.PdfImage]:
    """A lone picture that was laid askew, to straighten what it shows, is laid square again."""
    pictures = list(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    if len(pictures) > MAX_PICTURES_PER_PAGE:
        raise ScanError(f"the pictures on one of its pages are over the limit of {MAX_PICTURES_PER_PAGE:,}")
    if len(pictures) == 1:
        matrix = pictures[0].get_matrix()
        centre = matrix.on_point(0.5, 0.5)
        skew = (math.atan2(matrix.b, matrix.a) + math.pi / 4) % (math.pi / 2) - math.pi / 4
        square = matrix.translate(-centre[0], -centre[1]).rotate(skew, rad=True).translate(*centre)
        pictures[0].set_matrix(square)
    return pictures


def _placed(picture: pdfium.PdfImage) -> _Placed | None:
    """None if it has no area."""
    width, height = picture.get_px_size()
    check_size(width, height)
    matrix = picture.get_matrix()
    form = picture.container
    while form is not None:
        matrix = matrix.multiply(form.get_matrix())
        form = form.container
    if matrix.a * matrix.d == matrix.b * matrix.c:
        return None
    along_rows = width / math.hypot(matrix.a, matrix.b)
    along_columns = height / math.hypot(matrix.c, matrix.d)
    is_upright = abs(matrix.a) >= abs(matrix.b)
    metadata = picture.get_metadata()
    return _Placed(
        box=matrix.on_rect(0, 0, 1, 1),
        px_per_pt=(along_rows, along_columns) if is_upright else (along_columns, along_rows),
        needs_paper=metadata.bits_per_pixel == 1 and metadata.colorspace == raw.FPDF_COLORSPACE_UNKNOWN,
    )


def _scans_on(page: pdfium.PdfPage) -> list[_Placed]:
    pictures = [placed for placed in map(_placed, _pictures_on(page)) if placed]
    if not pictures:
        return []
    boxes = np.array([picture.box for picture in pictures])
    begins_before_the_other_ends = (boxes[:, None, :2] <= boxes[None, :, 2:] + TOUCHING_PT).all(2)
    count, groups = connected_components(begins_before_the_other_ends & begins_before_the_other_ends.T)
    scans = [_together([pictures[place] for place in np.flatnonzero(groups == group)], page) for group in range(count)]
    return [scan for scan in scans if min(_size_px(scan)) > 0]


def _together(pictures: list[_Placed], page: pdfium.PdfPage) -> _Placed:
    """As far as the page shows them, and as fine as the finest."""
    boxes = np.array([picture.box for picture in pictures])
    shown = page.get_bbox()
    left, bottom = np.maximum(boxes[:, :2].min(0), shown[:2]).tolist()
    right, top = np.minimum(boxes[:, 2:].max(0), shown[2:]).tolist()
    finest = max(pictures, key=lambda picture: math.prod(picture.px_per_pt))
    return _Placed((left, bottom, right, top), finest.px_per_pt, any(picture.needs_paper for picture in pictures))


def _size_px(scan: _Placed) -> tuple[int, int]:
    left, bottom, right, top = scan.box
    return round((right - left) * scan.px_per_pt[0]), round((top - bottom) * scan.px_per_pt[1])


def _draw(document: pdfium.PdfDocument, index: int, scan: _Placed, width: int, height: int) -> Raster:
    page = document[index]
    _pictures_on(page)
    page.set_cropbox(*scan.box)
    width_pt, height_pt = page.get_size()
    to_pixels = pdfium.PdfMatrix().scale((width - 2 * INSET_PX) / width_pt, (height - 2 * INSET_PX) / height_pt)
    to_pixels = to_pixels.translate(INSET_PX, INSET_PX)
    bitmap = pdfium.PdfBitmap.new_native(width, height, raw.FPDFBitmap_BGRA)
    bitmap.fill_rect((255, 255, 255, 255 if scan.needs_paper else 0), 0, 0, width, height)
    whole = raw.FS_RECTF(0, 0, width, height)
    raw.FPDF_RenderPageBitmapWithMatrix(bitmap, page, to_pixels.to_raw(), whole, raw.FPDF_REVERSE_BYTE_ORDER)
    page.close()
    across = POINTS_PER_INCH * width / width_pt
    down = POINTS_PER_INCH * height / height_pt
    resolution = Resolution(across, down, has_unit=_is_a_scanners(across))
    return Raster(as_image(_without_clipped_margins(bitmap.to_numpy())), "rgb", 255, resolution)


def _is_a_scanners(dpi: float) -> bool:
    return any(abs(dpi - step * round(dpi / step)) <= SCANNER_DPI_TOLERANCE * dpi for step in SCANNER_DPI_STEPS)


def _without_clipped_margins(rgba: np.ndarray) -> np.ndarray:
    """RGB, if what was drawn is an opaque rectangle. Otherwise it is a cut-out, and stays as it is."""
    is_opaque = rgba[..., 3] == 255
    rows = np.flatnonzero(is_opaque.any(1))
    columns = np.flatnonzero(is_opaque.any(0))
    if not rgba[..., 3].any():
        raise damaged("a picture in the PDF cannot be decoded")
    if not len(rows):
        return rgba
    window = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return rgba[window][..., :3] if is_opaque[window].all() else rgba
