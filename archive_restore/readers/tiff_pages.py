"""The pages of a TIFF, through tifffile and the codecs of imagecodecs."""

from __future__ import annotations

import io
import logging
from collections.abc import Iterator
from functools import partial
from itertools import islice

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TIFF, TiffFile, TiffPage

from archive_restore.readers.rasters import (
    COLOUR_BANDS,
    MAX_PAGES,
    MAX_PIXELS,
    MM_PER_INCH,
    Model,
    NoPicture,
    Page,
    Raster,
    Resolution,
    as_image,
    check_page_count,
    damaged,
    full_scale,
    unsupported,
)

MAX_SAMPLES = 5 * MAX_PIXELS  # CMYK and alpha, at the largest size
SENSOR_WHITES = [2**bits - 1 for bits in range(8, 16)]  # any other MaxSampleValue is only a statistic

_MODELS: dict[int, Model] = {
    PHOTOMETRIC.MINISWHITE: "grey",
    PHOTOMETRIC.MINISBLACK: "grey",
    PHOTOMETRIC.MASK: "grey",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.YCBCR: "rgb",  # the codecs convert it
    PHOTOMETRIC.PALETTE: "rgb",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.CIELAB: "lab",
    PHOTOMETRIC.ICCLAB: "lab",
}
_UNITS_PER_INCH: dict[int, float] = {
    RESUNIT.INCH: 1,
    RESUNIT.CENTIMETER: MM_PER_INCH / 10,
    RESUNIT.MILLIMETER: MM_PER_INCH,
    RESUNIT.MICROMETER: MM_PER_INCH * 1000,
}
# These come in many dialects, which only libtiff's codec knows.
_LIBTIFF_COMPRESSIONS = {
    COMPRESSION.OJPEG,
    COMPRESSION.CCITTRLE,
    COMPRESSION.CCITTFAX3,
    COMPRESSION.CCITTFAX4,
    COMPRESSION.THUNDERSCAN,
    COMPRESSION.NEXT,
}
_AXES_THAT_LIBTIFF_FLIPS = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}  # by orientation

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it reports each odd tag, with no file's name


def tiff_pages(data: bytes) -> list[Page | NoPicture]:
    """Without those that are marked as thumbnails, levels of a pyramid or masks, unless there is nothing else."""
    tiff = TiffFile(io.BytesIO(data), is_lsm=False, is_ndpi=False, is_scanimage=False)
    images = list(islice(_images(tiff), MAX_PAGES + 1))
    check_page_count(len(images))
    if not images:
        raise damaged("the TIFF has no page")
    largest = max(images, key=lambda image: image.imagewidth * image.imagelength)
    masters = [image for image in images if image is largest or not (image.is_reduced or image.is_mask)]
    pages: list[Page | NoPicture] = [
        Page(image.imagewidth, image.imagelength, partial(_raster, data, image)) for image in masters
    ]
    if _leads_to_a_missing_page(data, tiff):
        pages.append(NoPicture("page that is missing: the file may be cut short"))
    return pages


def _images(tiff: TiffFile) -> Iterator[TiffPage]:
    """A master may be a sub-image of its own thumbnail."""
    for page in tiff.pages:
        for image in (page, *islice(page.pages or (), MAX_PAGES)):
            if image.shape:
                yield image.aspage()


def _leads_to_a_missing_page(data: bytes, tiff: TiffFile) -> bool:
    place = tiff.pages.next_page_offset
    return place is not None and any(data[place : place + tiff.tiff.offsetsize])


def _raster(data: bytes, page: TiffPage) -> Raster:
    _check_readable(page, len(data))
    if _needs_libtiff(page):
        model: Model = "rgb"
        samples = _rgb_by_libtiff(data, page)
        white: float = 255
    else:
        model = _MODELS[page.photometric]
        samples, white = _colour_and_alpha(page, model)
    return Raster(as_image(samples), model, white, _resolution(page), _orientation(page), page.iccprofile)


def _check_readable(page: TiffPage, file_size: int) -> None:
    if page.photometric not in _MODELS:
        raise unsupported(f"a TIFF whose colours are {getattr(page.photometric, 'name', page.photometric)}")
    if page.compression not in _LIBTIFF_COMPRESSIONS and page.compression not in TIFF.DECOMPRESSORS:
        raise unsupported(f"a TIFF with the compression {getattr(page.compression, 'name', page.compression)}")
    if page.dtype is None or page.dtype.kind == "c" or page.imagedepth > 1:
        raise unsupported("a TIFF of a volume, or with this kind of sample,")
    if max(page.size, np.prod(page.chunks, dtype=float)) > MAX_SAMPLES:
        raise unsupported(f"a TIFF that is over the limit of {MAX_SAMPLES // 10**6:,} million samples")
    if page.is_contiguous or page.compression == COMPRESSION.OJPEG:  # their counts are often wrong, and not needed
        return
    for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True):
        if not (offset and count) or offset + count > file_size:
            raise damaged("some of its pixels are missing")


def _needs_libtiff(page: TiffPage) -> bool:
    is_bare_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression not in TIFF.IMAGE_COMPRESSIONS
    return is_bare_ycbcr or page.compression in _LIBTIFF_COMPRESSIONS


def _rgb_by_libtiff(data: bytes, page: TiffPage) -> np.ndarray:
    if page.is_subifd:
        raise unsupported("a TIFF with such a sub-image")
    rgba = imagecodecs.tiff_decode(data, page.index, asrgb=True)
    return np.flip(rgba[..., :3], _AXES_THAT_LIBTIFF_FLIPS.get(_orientation(page), ()))


def _colour_and_alpha(page: TiffPage, model: Model) -> tuple[np.ndarray, float]:
    """Also returns the value of white. Other channels, such as infrared, are left out."""
    samples = _samples(page)
    white = _white(page, samples)
    bands = 1 if page.photometric == PHOTOMETRIC.PALETTE else COLOUR_BANDS[model]
    if samples.shape[2] < bands:
        raise unsupported(f"a TIFF with only {samples.shape[2]} of the channels of {model.upper()}")
    colours = samples[..., :bands]
    alpha, is_premultiplied = _alpha(page, samples[..., bands:])
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = _palette(page)[colours[..., 0]]
        alpha = None if alpha is None else (alpha * (255 / white)).astype(np.uint8)
        white = 255
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        colours = white - colours
    elif model == "lab":
        colours = _signed_lab(page, colours, white)
    elif alpha is not None and is_premultiplied:
        colours = _unmultiplied(colours, alpha, white)
    return (colours if alpha is None else np.dstack([colours, alpha])), white


def _samples(page: TiffPage) -> np.ndarray:
    """(height, width, samples), of a type that libvips has."""
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    if samples.dtype == bool:
        return samples.astype(np.uint8)
    if samples.dtype.kind == "f" or samples.dtype.itemsize == 8:
        return np.nan_to_num(samples.astype(np.float32), copy=False, posinf=0, neginf=0)
    return samples


def _white(page: TiffPage, samples: np.ndarray) -> float:
    """A sensor of 12 or 14 bits may write them into 16, and say so in MaxSampleValue."""
    if not isinstance(page.bitspersample, int) or samples.dtype.kind != "u" or samples.dtype.itemsize > 2:
        return full_scale(samples)
    stated = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    if page.bitspersample == 16 and stated in SENSOR_WHITES and samples.max() <= stated:
        return stated
    return 2**page.bitspersample - 1


def _alpha(page: TiffPage, extras: np.ndarray) -> tuple[np.ndarray | None, bool]:
    """And whether the colours are multiplied by it. Writers that do not describe a lone extra sample mean alpha."""
    is_undescribed = not page.extrasamples and extras.shape[2] == 1
    kinds = (EXTRASAMPLE.UNASSALPHA,) if is_undescribed else page.extrasamples
    for band, kind in enumerate(kinds[: extras.shape[2]]):
        if kind in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA):
            return extras[..., band], kind == EXTRASAMPLE.ASSOCALPHA
    return None, False


def _palette(page: TiffPage) -> np.ndarray:
    """(colours, 3), in 8 bits. It should have 16, but some writers fill only the lower 8."""
    if page.colormap is None:
        raise damaged("its palette is missing")
    colours = page.colormap.T
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _signed_lab(page: TiffPage, colours: np.ndarray, white: float) -> np.ndarray:
    lab = colours.astype(np.float32)
    chroma = lab[..., 1:]
    half = (white + 1) / 2
    if page.photometric == PHOTOMETRIC.ICCLAB:
        chroma -= half
    else:
        chroma[chroma >= half] -= 2 * half
    return lab


def _unmultiplied(colours: np.ndarray, alpha: np.ndarray, white: float) -> np.ndarray:
    is_partial = (alpha > 0) & (alpha < white)
    plain = colours.copy()
    plain[is_partial] = np.minimum(colours[is_partial] * (white / alpha[is_partial, None]), white)
    return plain


def _orientation(page: TiffPage) -> int:
    return int(np.ravel(page.tags.valueof("Orientation", 1))[0])


def _resolution(page: TiffPage) -> Resolution:
    units_per_inch = _UNITS_PER_INCH.get(page.tags.valueof("ResolutionUnit", RESUNIT.INCH))
    across = _fraction(page, "XResolution") * (units_per_inch or 1)
    down = _fraction(page, "YResolution") * (units_per_inch or 1)
    exif = page.tags.valueof("ExifTag")
    return Resolution(across, down, bool(units_per_inch), isinstance(exif, dict) and "FocalLength" in exif)


def _fraction(page: TiffPage, tag: str) -> float:
    """0 if the tag is missing or makes no sense."""
    match page.tags.valueof(tag):
        case (numerator, denominator, *_) if denominator:
            return numerator / denominator
        case int(number) | float(number):
            return number
    return 0
