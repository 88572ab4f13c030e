"""HEIC, JPEG XL, PNM, PSD and BMP. Each has a library of its own, which is loaded when such a file comes."""

from __future__ import annotations

import io
import struct
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from archive_restore.readers.rasters import (
    MAX_PIXELS,
    MM_PER_INCH,
    Model,
    Page,
    Raster,
    Resolution,
    as_image,
    check_page_count,
    damaged,
    full_scale,
    grey_or_rgb,
    unsupported,
)

if TYPE_CHECKING:
    from PIL.Image import Image
    from psd_tools import PSDImage

_MODEL_OF_PILLOW_MODE: dict[str, Model] = {
    "L": "grey",
    "LA": "grey",
    "RGB": "rgb",
    "RGBA": "rgb",
    "CMYK": "cmyk",
    "LAB": "lab",
}
_DISPLAY_P3_PRIMARIES = 12  # as a HEIC numbers them
_PSD_RESOLUTION_STEPS = 2**16  # to a dot per inch
_PSD_BYTES_PER_PIXEL = 40  # that psd-tools may take to decode one
_BMP_HEADER = struct.Struct("<14xIii12xii")  # the header's own size, width, height, and pixels a metre both ways
_BMP_HEADER_WITH_ALPHA_BYTES = 56  # a shorter one has no mask for alpha


def _plain_raster(samples: np.ndarray, white: float, **details: Any) -> Raster:
    """Of grey or RGB, with or without alpha."""
    image = as_image(np.atleast_3d(samples)[..., :4])
    return Raster(image, grey_or_rgb(image.bands), white, **details)


def _pillow_raster(picture: Image, resolution: Resolution, profile: bytes | None = None) -> Raster:
    plain = picture if picture.mode in _MODEL_OF_PILLOW_MODE else picture.convert("RGB")
    samples = np.asarray(plain)
    if plain.mode == "LAB":
        samples = np.dstack([samples[..., :1], samples[..., 1:].view(np.int8)])
    return Raster(as_image(samples), _MODEL_OF_PILLOW_MODE[plain.mode], 255, resolution, profile=profile)


def heic_pages(data: bytes) -> list[Page]:
    """libheif turns them upright, and leaves out thumbnails and depth maps."""
    import pi_heif

    images = pi_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
    check_page_count(len(images))
    return [Page(image.size[0], image.size[1], partial(_heic_raster, image)) for image in images]


def _heic_raster(image: Any) -> Raster:
    samples = np.asarray(image)[:, : image.size[0]]
    resolution = _exif_resolution(image.info.get("exif") or b"")
    return _plain_raster(samples, full_scale(samples), resolution=resolution, profile=_heic_profile(image.info))


def _heic_profile(info: dict[str, Any]) -> bytes | None:
    import pyvips

    if info.get("nclx_profile", {}).get("color_primaries") == _DISPLAY_P3_PRIMARIES:
        return info.get("icc_profile") or pyvips.Image.profile_load("p3")
    return info.get("icc_profile")


def _exif_resolution(block: bytes) -> Resolution:
    from PIL.ExifTags import IFD, Base
    from PIL.Image import Exif

    exif = Exif()
    with suppress(SyntaxError, struct.error):  # the pixels can do without it
        exif.load(block)
    units_per_inch = {2: 1, 3: MM_PER_INCH / 10}.get(exif.get(Base.ResolutionUnit, 2), 0)
    return Resolution(
        across=float(exif.get(Base.XResolution, 0)) * units_per_inch,
        down=float(exif.get(Base.YResolution, 0)) * units_per_inch,
        from_a_camera=Base.FocalLength in exif.get_ifd(IFD.Exif),
    )


def jpeg_xl_pages(data: bytes) -> list[Page]:
    """libjxl turns it upright."""
    import pylibjxl

    def load() -> Raster:
        samples, metadata = pylibjxl.decode(data, metadata=True)
        resolution = _exif_resolution(metadata.get("exif", b""))
        return _plain_raster(samples, 255, resolution=resolution, profile=metadata.get("icc"))

    header = pylibjxl.probe(data)
    return [Page(header["width"], header["height"], load)]


def pnm_pages(data: bytes) -> list[Page]:
    from netpbmfile import NetpbmFile

    file = NetpbmFile(io.BytesIO(data))
    check_page_count(file.frames)

    def load(frame: int) -> Raster:
        samples = file.asarray().reshape(file.frames, file.height, file.width, file.depth)[frame]
        if file.magicnumber in ("P1", "P4"):  # in which 1 is black
            return _plain_raster((samples == 0).astype(np.uint8), 1)
        return _plain_raster(samples.astype(np.uint8) if samples.dtype == bool else samples, file.maxval)

    return [Page(file.width, file.height, partial(load, frame)) for frame in range(file.frames)]


def psd_pages(data: bytes) -> list[Page]:
    """The composite that Photoshop saves beside the layers."""
    from psd_tools import PSDImage
    from psd_tools.constants import Resource

    document = PSDImage.open(io.BytesIO(data), max_alloc_bytes=_PSD_BYTES_PER_PIXEL * MAX_PIXELS)

    def load() -> Raster:
        if _lacks_rows(document):
            raise damaged("the last rows of the PSD are missing")
        composite = document.topil(apply_icc=False)
        if composite is None:
            raise unsupported("a PSD that was saved without Maximize Compatibility")
        resolution = Resolution()
        if tag := document.image_resources.get_data(Resource.RESOLUTION_INFO):
            resolution = Resolution(tag.horizontal / _PSD_RESOLUTION_STEPS, tag.vertical / _PSD_RESOLUTION_STEPS)
        return _pillow_raster(composite, resolution, document.image_resources.get_data(Resource.ICC_PROFILE))

    return [Page(document.width, document.height, load)]


def _lacks_rows(document: PSDImage) -> bool:
    """psd-tools would fill them with black. A packed composite begins with the length of each row."""
    from psd_tools.constants import Compression

    composite = document.low_level.image_data
    if composite.compression != Compression.RLE:
        return False
    lengths = np.frombuffer(composite.data, f">u{2 * document.version}", document.channels * document.height)
    return lengths.nbytes + int(lengths.sum()) > len(composite.data)


def plain_bmp_pages(data: bytes) -> list[Page]:
    from PIL.BmpImagePlugin import BmpImageFile

    picture = BmpImageFile(io.BytesIO(data))
    resolution = Resolution(*picture.info.get("dpi", ()))
    return [Page(picture.width, picture.height, partial(_pillow_raster, picture, resolution))]


def run_length_bmp_pages(data: bytes) -> list[Page]:
    """Pillow misreads some runs of 4 bits, and is slow at all of them."""
    import cv2
    from PIL.BmpImagePlugin import BmpImageFile

    header = BmpImageFile(io.BytesIO(data))

    def load() -> Raster:
        bgr = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
        if bgr is None:
            raise damaged("its runs do not fill it")
        return _plain_raster(bgr[..., ::-1], 255, resolution=Resolution(*header.info["dpi"]))

    return [Page(header.width, header.height, load)]


def bit_field_bmp_pages(data: bytes) -> list[Page]:
    """Pillow and OpenCV know only the commonest layouts of the bits, and imagecodecs tells nothing of the header."""
    import imagecodecs

    header_bytes, width, height, *pixels_per_metre = _BMP_HEADER.unpack_from(data)
    across, down = (pixels * MM_PER_INCH / 1000 for pixels in pixels_per_metre)

    def load() -> Raster:
        samples = imagecodecs.bmp_decode(data)
        has_alpha = header_bytes >= _BMP_HEADER_WITH_ALPHA_BYTES and samples[..., 3:].any()
        return _plain_raster(samples if has_alpha else samples[..., :3], 255, resolution=Resolution(across, down))

    return [Page(width, abs(height), load)]
