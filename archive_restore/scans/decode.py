"""A picture file's bytes to upright 8-bit sRGB pixels."""

from __future__ import annotations

import numpy as np
import pyvips

from archive_restore.errors import ScanError

MAX_PIXELS = 500_000_000
_LOADERS = ("pngload", "jpegload", "tiffload", "webpload", "gifload")

pyvips.cache_set_max(0)  # each file is read once, so the cache would only hold on to memory


def _cause(error: pyvips.Error) -> str:
    return next((line.strip() for line in error.detail.splitlines() if line.strip()), error.message)


def decode(data: bytes) -> np.ndarray:
    """(height, width, 4) if the file has an alpha channel, else (height, width, 3)."""
    if not data:
        raise ScanError("the file is empty")
    try:
        image = pyvips.Image.new_from_buffer(data, "", fail_on="truncated")
    except pyvips.Error as error:
        raise ScanError("not a readable PNG, TIFF, WebP, JPEG or GIF picture") from error
    if not image.get("vips-loader").startswith(_LOADERS):
        raise ScanError("not a PNG, TIFF, WebP, JPEG or GIF picture")
    if image.width * image.height > MAX_PIXELS:
        raise ScanError(f"{image.width} x {image.height} px is over the limit of {MAX_PIXELS // 10**6} megapixels")
    try:
        if image.get_typeof("orientation") and image.get("orientation") != 1:
            image = image.autorot()
        if image.get_typeof("icc-profile-data"):
            image = image.icc_transform("srgb", embedded=True, depth=8)
        if image.interpretation != "srgb":
            image = image.colourspace("srgb")
        pixels = np.frombuffer(image.write_to_memory(), np.uint8) if image.format == "uchar" else None
    except pyvips.Error as error:
        raise ScanError(f"the picture is damaged or cut short ({_cause(error)})") from error
    if pixels is None:
        raise ScanError(f"{image.format} samples are not supported: save it with 8 or 16 bits a channel")
    return pixels.reshape(image.height, image.width, image.bands)[..., :4]
