"""JPEG, PNG, WebP, GIF and AVIF, which libvips decodes as their pixels are asked for."""

from __future__ import annotations

import io
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pyvips

from archive_restore.readers.rasters import MM_PER_INCH, Page, Raster, Resolution, check_page_count, grey_or_rgb

_EXIF_NO_UNIT = "1"


def jpeg_pages(data: bytes) -> list[Page]:
    """A corrupt JPEG is only a warning to libvips, which then makes the rest up."""

    def raster_of(image: pyvips.Image) -> Raster:
        return _raster(image, has_unit=bool(image.get_typeof("resolution-unit")))

    image = _open("jpegload_buffer", data, fail_on="warning")
    page = Page(
        image.width,
        image.height,
        load=partial(raster_of, image),
        load_despite_warnings=lambda: raster_of(_open("jpegload_buffer", data)),
    )
    return [page]


def png_pages(data: bytes) -> list[Page]:
    image = _open("pngload_buffer", data)

    def load() -> Raster:
        chunks = _png_chunks(data)
        raster = _raster(image, has_unit="aspect" not in chunks)
        return raster if "srgb" in chunks else replace(raster, gamma=chunks.get("gamma", 0))

    return [Page(image.width, image.height, load)]


def webp_pages(data: bytes) -> list[Page]:
    return [_page(_open("webpload_buffer", data))]


def gif_pages(data: bytes) -> list[Page]:
    return [_page(_open("gifload_buffer", data))]


def avif_pages(data: bytes) -> list[Page]:
    """Our own limits take the place of libheif's, which stop at 16,384 px."""
    open_page = partial(_open, "heifload_buffer", data, unlimited=True)
    count = open_page().get("n-pages")
    check_page_count(count)
    return [_page(open_page(page=index)) for index in range(count)]


def _open(loader: str, data: bytes, fail_on: str = "error", **options: int) -> pyvips.Image:
    return pyvips.Operation.call(loader, data, fail_on=fail_on, access="sequential", **options)


def _page(image: pyvips.Image) -> Page:
    return Page(image.width, image.height, partial(_raster, image))


def _field(image: pyvips.Image, name: str) -> Any:
    return image.get(name) if image.get_typeof(name) else None


def _raster(image: pyvips.Image, has_unit: bool = True) -> Raster:
    """libvips takes a resolution that has no unit for pixels a millimetre."""
    exif_unit = _field(image, "exif-ifd0-ResolutionUnit") or ""
    resolution = Resolution(
        across=image.get("xres") * MM_PER_INCH,
        down=image.get("yres") * MM_PER_INCH,
        has_unit=has_unit and not exif_unit.startswith(_EXIF_NO_UNIT),
        from_a_camera=bool(image.get_typeof("exif-ifd2-FocalLength")),
    )
    return Raster(
        image=image,
        model="cmyk" if image.interpretation == "cmyk" else grey_or_rgb(image.bands),
        white=65_535 if image.format == "ushort" else 255,
        resolution=resolution,
        orientation=_field(image, "orientation") or 1,
        profile=_field(image, "icc-profile-data"),
    )


def _png_chunks(data: bytes) -> dict[Any, Any]:
    """What the header says of gamma and units, which libvips does not hand over. The pixels can do without it."""
    header = data[: data.find(b"IDAT")]
    if b"gAMA" not in header and b"pHYs" not in header:
        return {}
    from PIL.PngImagePlugin import PngImageFile

    with suppress(OSError, SyntaxError, ValueError):
        return PngImageFile(io.BytesIO(data)).info
    return {}
