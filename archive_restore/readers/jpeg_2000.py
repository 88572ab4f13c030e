"""JPEG 2000: glymur reads the headers, and OpenJPEG, in imagecodecs, the pixels."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import glymur
import imagecodecs
import numpy as np

from archive_restore.readers.rasters import (
    COLOUR_BANDS,
    MM_PER_INCH,
    Model,
    Page,
    Raster,
    Resolution,
    as_image,
    grey_or_rgb,
)

METRES_PER_INCH = MM_PER_INCH / 1000
_CMYK = 12  # among the colour spaces
_OPACITY_TYPES = (1, 2)  # among the types of channel


def jpeg_2000_pages(data: bytes) -> list[Page]:
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):  # glymur reads only files
        path = Path(folder, "scan.jp2")
        path.write_bytes(data)
        header = glymur.Jp2kr(path)
        size = next(segment for segment in header.codestream.segment if segment.marker_id == "SIZ")
    boxes = {box.box_id: box for box in reversed(list(_flattened(header.box)))}  # the first of each kind counts
    return [Page(size.xsiz - size.xosiz, size.ysiz - size.yosiz, lambda: _raster(data, size, boxes))]


def _flattened(boxes: Iterable[Any]) -> Iterator[Any]:
    for box in boxes:
        yield box
        yield from _flattened(getattr(box, "box", ()))


def _raster(data: bytes, size: Any, boxes: dict[str, Any]) -> Raster:
    """The codec has applied a palette, an ICC profile and the conversion from YCC."""
    samples = np.atleast_3d(imagecodecs.jpeg2k_decode(data, planar=False, numthreads=1))
    bits = boxes["pclr"].bits_per_component[0] if "pclr" in boxes else size.bitdepth[0]
    if samples.dtype.kind == "i":
        samples = samples.astype(np.int32) + 2 ** (bits - 1)
    is_cmyk = getattr(boxes.get("colr"), "colorspace", None) == _CMYK and samples.shape[2] >= 4
    model: Model = "cmyk" if is_cmyk else grey_or_rgb(samples.shape[2])
    bands = COLOUR_BANDS[model] + _may_have_alpha(boxes)
    return Raster(as_image(samples[..., :bands]), model, 2**bits - 1, _resolution(boxes))


def _may_have_alpha(boxes: dict[str, Any]) -> bool:
    """A further channel is alpha, unless the file says what its channels are."""
    return "cdef" not in boxes or any(kind in _OPACITY_TYPES for kind in boxes["cdef"].channel_type)


def _resolution(boxes: dict[str, Any]) -> Resolution:
    """That of the capture, or else that for display."""
    box = boxes.get("resc") or boxes.get("resd")
    if box is None or not hasattr(box, "horizontal_resolution"):  # glymur could not parse it
        return Resolution()
    return Resolution(box.horizontal_resolution * METRES_PER_INCH, box.vertical_resolution * METRES_PER_INCH)
