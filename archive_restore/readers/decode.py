"""A picture file's bytes to upright 8-bit sRGB pixels. libvips does the work; Pillow reads the two formats it lacks."""

from __future__ import annotations

import io
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyvips

from archive_restore.errors import ScanError

MAX_PIXELS = 600_000_000
MAX_SIDE_PX = 65_500
MAX_TIFF_PAGES = 64  # that are looked at for the master
DEFAULT_DPI = (72, 96)  # what software writes when it does not know
CAMERA_DPI = (180, 240, 300, 314, 350)  # what cameras and raw converters write, whatever the distance
LEAST_DPI = 50  # a tag below this is taken for a default too
BAND_PIXELS = 2**18  # that are fetched at a time
MM_PER_INCH = 25.4

_TIFF_LOADER = "tiffload_buffer"
_JPEG_LOADER = "jpegload_buffer"
_LOADER_BY_MAGIC = {
    b"\x89PNG": "pngload_buffer",
    b"\xff\xd8\xff": _JPEG_LOADER,
    b"RIFF": "webpload_buffer",
    b"GIF8": "gifload_buffer",
    **dict.fromkeys((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), _TIFF_LOADER),
}
_BMP_MAGIC = b"BM"
_JPEG_2000_MAGICS = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")
_JPEG_2000_HEADER_BYTES = 4096  # in which the colour box is sought
_JPEG_2000_PROFILE_BOX = re.compile(rb"(?s)(.{4})colr[\x02\x03]..")  # its length, its name, and a method that is ICC
_INTERPRETATION_BY_PILLOW_MODE = {
    "L": "b-w",
    "LA": "b-w",
    "I;16": "grey16",
    "RGB": "srgb",
    "RGBA": "srgb",
    "CMYK": "cmyk",
}
# Stray bytes after a JPEG's last pixel, or an oddity in a header: the picture is whole.
_HARMLESS_WARNING = re.compile(
    r"extraneous bytes before marker 0xd9|JFIF revision|Adobe color|SOS param|(?i:\b(tags?|fields?|samples)\b)"
)

pyvips.cache_set_max(0)  # each file is read once, so the cache would only hold on to memory


@dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray  # (height, width, 4) if the file has an alpha channel, else (height, width, 3)
    dpi: float  # 0 unless the file has a tag that can be believed
    unread_pages: int  # further pages about as large as the one read


class _Opened(NamedTuple):
    image: pyvips.Image
    unread_pages: int = 0


def decode(data: bytes, strict: bool = True) -> Decoded:
    """With `strict`, a decoder's warning is taken for damage, unless it is known to be harmless."""
    try:
        image, unread_pages = _open(data, strict)
        _check_size(image.get("width"), image.get("height"))
        dpi = _believable_dpi(image)
        return Decoded(_fetch_pixels(_upright(_to_srgb(image))), dpi, unread_pages)
    except pyvips.Error as error:
        cause = next((line.strip() for line in error.detail.splitlines() if line.strip()), error.message)
        if strict and _HARMLESS_WARNING.search(cause):
            return decode(data, strict=False)
        raise ScanError(f"the picture is damaged or cut short ({cause})") from error


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE_PX:
        raise ScanError(
            f"{width} x {height} px is over the limit of {MAX_PIXELS // 10**6:,} megapixels "
            f"and {MAX_SIDE_PX:,} px a side"
        )


def _open(data: bytes, strict: bool) -> _Opened:
    if not data:
        raise ScanError("the file is empty")
    if data.startswith((_BMP_MAGIC, *_JPEG_2000_MAGICS)):
        return _Opened(_open_with_pillow(data))
    loader = next((name for magic, name in _LOADER_BY_MAGIC.items() if data.startswith(magic)), None)
    if not loader:
        raise ScanError("not a TIFF, JPEG, JPEG 2000, PNG, WebP, BMP or GIF picture")
    # A corrupt JPEG or a missing TIFF tile is only a warning to libvips, which then makes the rest up.
    fail_on = "warning" if strict and loader in (_JPEG_LOADER, _TIFF_LOADER) else "error"
    if loader == _TIFF_LOADER:
        return _open_largest_page(data, fail_on)
    return _Opened(_load(loader, data, fail_on))


def _load(loader: str, data: bytes, fail_on: str, **options: int) -> pyvips.Image:
    return pyvips.Operation.call(loader, data, fail_on=fail_on, access="sequential", **options)


def _open_largest_page(data: bytes, fail_on: str) -> _Opened:
    """A TIFF's master may come after its thumbnail, as a page or as a sub-image."""
    first = _load(_TIFF_LOADER, data, fail_on)
    page_count = min(first.get("n-pages"), MAX_TIFF_PAGES)
    sub_image_count = min(first.get("n-subifds"), MAX_TIFF_PAGES) if "n-subifds" in first.get_fields() else 0
    pages = [first]
    pages += [_load(_TIFF_LOADER, data, fail_on, page=number) for number in range(1, page_count)]
    pages += [_load(_TIFF_LOADER, data, fail_on, subifd=number) for number in range(sub_image_count)]
    areas_px = [page.width * page.height for page in pages]
    largest_px = max(areas_px)
    large_pages = sum(area_px > largest_px / 2 for area_px in areas_px)
    return _Opened(pages[areas_px.index(largest_px)], unread_pages=large_pages - 1)


def _open_with_pillow(data: bytes) -> pyvips.Image:
    from PIL import BmpImagePlugin, Image, Jpeg2KImagePlugin

    is_bmp = data.startswith(_BMP_MAGIC)
    reader = BmpImagePlugin.BmpImageFile if is_bmp else Jpeg2KImagePlugin.Jpeg2KImageFile
    try:
        picture = reader(io.BytesIO(data))
        _check_size(*picture.size)
        plain: Image.Image = picture if picture.mode in _INTERPRETATION_BY_PILLOW_MODE else picture.convert("RGB")
        interpretation = _INTERPRETATION_BY_PILLOW_MODE[plain.mode]
        image = pyvips.Image.new_from_array(np.asarray(plain), interpretation=interpretation)
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise ScanError(f"the picture is damaged or cut short ({error})") from error
    dpi_across = picture.info.get("dpi", (0, 0))[0]
    image = image.copy(xres=dpi_across / MM_PER_INCH)
    profile = None if is_bmp else _jpeg_2000_profile(data)
    if profile is not None:
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile)
    return image


def _jpeg_2000_profile(data: bytes) -> bytes | None:
    """Pillow does not hand this over."""
    box = _JPEG_2000_PROFILE_BOX.search(data[:_JPEG_2000_HEADER_BYTES])
    if not box:
        return None
    box_length = int.from_bytes(box[1])
    return data[box.end() : box.start() + box_length]


def _believable_dpi(image: pyvips.Image) -> float:
    dpi = round(image.get("xres") * MM_PER_INCH, 1)
    from_a_camera = image.get_typeof("exif-ifd2-FocalLength")
    defaults = DEFAULT_DPI + CAMERA_DPI if from_a_camera else DEFAULT_DPI
    return 0 if dpi < LEAST_DPI or round(dpi) in defaults else dpi


def _to_srgb(image: pyvips.Image) -> pyvips.Image:
    if image.get_typeof("icc-profile-data") and image.format in ("uchar", "ushort"):
        image = image.icc_transform("srgb", embedded=True, depth=8)
    elif image.interpretation == "cmyk":
        image = _complement_of_inks(image)
    if image.interpretation != "srgb":
        image = image.colourspace("srgb")
    if image.format != "uchar":
        raise ScanError(f"{image.format} samples are not supported: save it with 8 or 16 bits a channel")
    return image


def _complement_of_inks(image: pyvips.Image) -> pyvips.Image:
    """What nearly all software means by CMYK that has no profile."""
    inks = image / (257 if image.format == "ushort" else 1)
    light = (255 - inks[:3]) * (255 - inks[3]) / 255
    has_alpha = image.bands > 4
    if has_alpha:
        light = light.bandjoin(inks[4])
    return (light + 0.5).cast("uchar").copy(interpretation="srgb")


def _upright(image: pyvips.Image) -> pyvips.Image:
    if image.get_typeof("orientation") and image.get("orientation") != 1:
        return image.copy_memory().autorot()
    return image


def _fetch_pixels(image: pyvips.Image) -> np.ndarray:
    """In bands, on this thread: to start libvips's own threads costs as much as to decode a small scan."""
    width = image.width
    region = pyvips.Region.new(image)
    pixels = np.empty((image.height, width, min(image.bands, 4)), np.uint8)
    band_rows = BAND_PIXELS // width
    for top in range(0, len(pixels), band_rows):
        band = pixels[top : top + band_rows]
        fetched = np.frombuffer(region.fetch(0, top, width, len(band)), np.uint8)
        band[:] = fetched.reshape(len(band), width, -1)[..., :4]
    return pixels
