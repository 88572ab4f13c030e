"""A picture file's bytes to upright 8-bit sRGB pixels. libvips does the work; Pillow reads the two formats it lacks."""

from __future__ import annotations

import io
import re
from dataclasses import dataclass

import numpy as np
import pyvips

from archive_restore.errors import ScanError

MAX_PIXELS = 600_000_000
MAX_SIDE_PX = 65_500
MAX_TIFF_PAGES = 64  # that are looked at for the master
DEFAULT_DPI = (72, 96)  # what software writes when it does not know
CAMERA_DPI = (180, 240, 300, 314, 350)  # what cameras and raw converters write, whatever the distance
LEAST_DPI = 50
BAND_PIXELS = 2**18
_LOADERS = {
    b"\x89PNG": "pngload_buffer", b"\xff\xd8\xff": "jpegload_buffer", b"RIFF": "webpload_buffer",
    b"GIF8": "gifload_buffer", **dict.fromkeys((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "tiffload_buffer"),
}  # fmt: skip
# Stray bytes after a JPEG's last pixel, or an oddity in a header: the picture is whole.
_HARMLESS = re.compile(
    r"extraneous bytes before marker 0xd9|JFIF revision|Adobe color|SOS param|(?i:\b(tags?|fields?|samples)\b)"
)
_JPEG_2000 = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")

pyvips.cache_set_max(0)  # each file is read once, so the cache would only hold on to memory


@dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray  # (height, width, 4) if the file has an alpha channel, else (height, width, 3)
    dpi: float  # 0 unless the file has a tag that can be believed
    unread_pages: int  # further pages about as large as the one read


def _within_limits(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE_PX:
        raise ScanError(
            f"{width} x {height} px is over the limit of {MAX_PIXELS // 10**6:,} megapixels "
            f"and {MAX_SIDE_PX:,} px a side"
        )


def _open_with_pillow(data: bytes) -> pyvips.Image:
    from PIL import BmpImagePlugin, Jpeg2KImagePlugin

    reader = BmpImagePlugin.BmpImageFile if data.startswith(b"BM") else Jpeg2KImagePlugin.Jpeg2KImageFile
    try:
        picture = reader(io.BytesIO(data))
        _within_limits(*picture.size)
        plain = picture if picture.mode in ("L", "LA", "I;16", "RGB", "RGBA", "CMYK") else picture.convert("RGB")
        space = {"L": "b-w", "LA": "b-w", "I;16": "grey16", "CMYK": "cmyk"}.get(plain.mode, "srgb")
        image = pyvips.Image.new_from_array(np.asarray(plain), interpretation=space)
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise ScanError(f"the picture is damaged or cut short ({error})") from error
    image = image.copy(xres=picture.info.get("dpi", (0, 0))[0] / 25.4)
    if data.startswith(_JPEG_2000) and (box := re.search(rb"(?s)(.{4})colr[\x02\x03]..", data[:4096])):
        profile = data[box.end() : box.start() + int.from_bytes(box[1])]  # Pillow does not hand this over
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile)
    return image


def _open(data: bytes, strict: bool) -> tuple[pyvips.Image, int]:
    if data.startswith((b"BM", *_JPEG_2000)):
        return _open_with_pillow(data), 0
    loader = next((name for magic, name in _LOADERS.items() if data.startswith(magic)), None)
    if not loader:
        raise ScanError("not a TIFF, JPEG, JPEG 2000, PNG, WebP, BMP or GIF picture" if data else "the file is empty")
    # A corrupt JPEG or a missing TIFF tile is only a warning to libvips, which then makes the rest up.
    fail_on = "warning" if strict and loader.startswith(("jpeg", "tiff")) else "error"
    image = pyvips.Operation.call(loader, data, fail_on=fail_on, access="sequential")
    if loader != "tiffload_buffer":
        return image, 0
    fields = image.get_fields()  # the master may come after its thumbnail, as a page or as a sub-image
    options = [{"page": page} for page in range(1, min(image.get("n-pages"), MAX_TIFF_PAGES))]
    options += [
        {"subifd": i} for i in range(min(image.get("n-subifds"), MAX_TIFF_PAGES) if "n-subifds" in fields else 0)
    ]
    pages = [image, *(pyvips.Operation.call(loader, data, fail_on=fail_on, access="sequential", **o) for o in options)]
    master = max(pages, key=lambda page: page.width * page.height)
    return master, sum(2 * page.width * page.height > master.width * master.height for page in pages) - 1


def _fetched(image: pyvips.Image) -> np.ndarray:
    """In bands, on this thread: to start libvips's own threads costs as much as to decode a small scan."""
    width, height, region = image.width, image.height, pyvips.Region.new(image)
    pixels, step = np.empty((height, width, min(image.bands, 4)), np.uint8), BAND_PIXELS // width
    for top in range(0, height, step):
        band = pixels[top : top + step]
        band[:] = np.frombuffer(region.fetch(0, top, width, len(band)), np.uint8).reshape(len(band), width, -1)[..., :4]
    return pixels


def _pixels(data: bytes, strict: bool) -> Decoded:
    image, unread_pages = _open(data, strict)
    _within_limits(image.get("width"), image.get("height"))
    dpi = round(image.get("xres") * 25.4, 1)
    defaults = DEFAULT_DPI + (CAMERA_DPI if image.get_typeof("exif-ifd2-FocalLength") else ())
    if image.get_typeof("icc-profile-data") and image.format in ("uchar", "ushort"):
        image = image.icc_transform("srgb", embedded=True, depth=8)
    elif image.interpretation == "cmyk":  # with no profile, nearly all software means the plain complement
        inks = image / (257 if image.format == "ushort" else 1)
        light = (255 - inks[:3]) * (255 - inks[3]) / 255
        image = (
            ((light.bandjoin(inks[4]) if image.bands > 4 else light) + 0.5).cast("uchar").copy(interpretation="srgb")
        )
    if image.interpretation != "srgb":
        image = image.colourspace("srgb")
    if image.format != "uchar":
        raise ScanError(f"{image.format} samples are not supported: save it with 8 or 16 bits a channel")
    if image.get_typeof("orientation") and image.get("orientation") != 1:
        image = image.copy_memory().autorot()
    return Decoded(_fetched(image), 0 if dpi < LEAST_DPI or round(dpi) in defaults else dpi, unread_pages)


def decode(data: bytes, strict: bool = True) -> Decoded:
    try:
        return _pixels(data, strict)
    except pyvips.Error as error:
        cause = next((line.strip() for line in error.detail.splitlines() if line.strip()), error.message)
        if strict and _HARMLESS.search(cause):
            return decode(data, strict=False)
        raise ScanError(f"the picture is damaged or cut short ({cause})") from error
