"""A picture file's bytes to its pages, each as upright 8-bit sRGB with square pixels."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pyvips

from archive_restore.errors import ScanError
from archive_restore.readers.file_signatures import reader_of
from archive_restore.readers.rasters import Page, Raster, Resolution, check_size, damaged, unsupported
from archive_restore.readers.srgb import to_srgb

DEFAULT_DPI = (72, 96)  # what software writes when it does not know
CAMERA_DPI = (180, 240, 300, 314, 350)  # what cameras and raw converters write, whatever the distance
LEAST_DPI = 50  # a tag below this is taken for a default too
LEAST_STRETCH = 1.005  # two resolutions that are nearer than this differ by rounding
MOST_STRETCH = 4.2  # a scanner's motor takes up to four steps to a pixel; beyond that, one of the tags is nonsense
MAX_FILE_PIXELS = 20_000_000_000  # of all its pages
BAND_PIXELS = 2**18  # that are fetched at a time
MAIN_PAGE = 0  # stands for a file's largest page with its pixels as they are, which archive formats 1 and 2 hold

# Stray bytes after a JPEG's last pixel, or an oddity in a header: the picture is whole.
_HARMLESS_WARNING = re.compile(r"extraneous bytes before marker 0xd9|JFIF revision|Adobe color|SOS param")
_UNSUPPORTED = re.compile(r"unsupported|not (supported|implemented|configured)|omitted at compile", re.IGNORECASE)
_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)

Made = TypeVar("Made")


class Stretch(NamedTuple):
    """Pixels to each of the file's own. The coarser direction of a scan is stretched, to make its pixels square."""

    across: float = 1
    down: float = 1


@dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray  # (height, width, 4) if the file has an alpha channel, else (height, width, 3)
    dpi: float  # 0 unless the file has a tag that can be believed
    orientation: int  # the EXIF turn that was applied
    stretch: Stretch


class PictureFile:
    """Its pages are numbered from 1. Read each only once: some decoders cannot go back."""

    def __init__(self, data: bytes) -> None:
        reader = reader_of(data)
        with _named_failures():
            self.pages = dict(enumerate(reader(data), 1))
        self.pictures = {number: page for number, page in self.pages.items() if isinstance(page, Page)}
        if not self.pictures:
            raise unsupported("a document with no scan on any page")
        for page in self.pictures.values():
            check_size(page.width, page.height)
        if sum(page.width * page.height for page in self.pictures.values()) > MAX_FILE_PIXELS:
            raise ScanError(f"its pages are over the limit of {MAX_FILE_PIXELS // 10**9} gigapixels in all: split it")

    def decode(self, number: int) -> Decoded:
        return self._made_from(number, lambda raster: _decoded(raster, may_stretch=number != MAIN_PAGE))

    def samples(self, number: int) -> np.ndarray:
        """Upright, but otherwise as stored, which keeps a mask's labels: grey or RGB, and then any alpha."""
        return self._made_from(number, _stored_samples)

    def _made_from(self, number: int, make: Callable[[Raster], Made]) -> Made:
        if number == MAIN_PAGE:
            page = max(self.pictures.values(), key=lambda page: page.width * page.height)
        else:
            page = self.pictures[number]
        with _named_failures():
            try:
                return make(page.load())
            except pyvips.Error as error:
                if not (page.load_despite_warnings and _HARMLESS_WARNING.search(_cause(error))):
                    raise
                return make(page.load_despite_warnings())


def decode(data: bytes, page: int = MAIN_PAGE) -> Decoded:
    return PictureFile(data).decode(page)


def turned(samples: np.ndarray, orientation: int) -> np.ndarray:
    """As an EXIF orientation turns a picture."""
    flipped_axes = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}.get(orientation, ())
    if orientation in _TRANSPOSING_ORIENTATIONS:
        samples = samples.swapaxes(0, 1)
    return np.ascontiguousarray(np.flip(samples, flipped_axes))


def _cause(error: Exception) -> str:
    said = f"{error.detail}\n{error.message}" if isinstance(error, pyvips.Error) else str(error)
    return next((line.strip() for line in said.splitlines() if line.strip()), type(error).__name__)


@contextmanager
def _named_failures() -> Iterator[None]:
    """Each library has errors of its own for bad bytes. What it merely cannot do is not called damage."""
    try:
        yield
    except (ScanError, MemoryError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # the machine's fault, and not the file's
            raise
        if isinstance(error, NotImplementedError) or _UNSUPPORTED.search(_cause(error)):
            raise unsupported(f"this variety of its format ({_cause(error)})") from error
        raise damaged(_cause(error)) from error


def _decoded(raster: Raster, may_stretch: bool) -> Decoded:
    resolution = raster.resolution
    stretch = _stretch_to_square(resolution) if may_stretch else Stretch()
    dpi = _believable_dpi(resolution, stretch)
    if raster.orientation in _TRANSPOSING_ORIENTATIONS:
        stretch = Stretch(stretch.down, stretch.across)
    pixels = turned(_fetch_pixels(to_srgb(raster)), raster.orientation)
    if stretch == Stretch():
        return Decoded(pixels, dpi, raster.orientation, stretch)
    height, width = pixels.shape[:2]
    square = _resized(pixels, round(width * stretch.across), round(height * stretch.down))
    return Decoded(square, dpi, raster.orientation, Stretch(square.shape[1] / width, square.shape[0] / height))


def _stretch_to_square(resolution: Resolution) -> Stretch:
    finer = max(resolution.across, resolution.down)
    coarser = min(resolution.across, resolution.down)
    if not LEAST_STRETCH * coarser < finer <= MOST_STRETCH * coarser:
        return Stretch()
    if round(coarser) in DEFAULT_DPI and round(finer) % round(coarser):  # only one of the two was filled in
        return Stretch()
    return Stretch(finer / resolution.across, finer / resolution.down)


def _believable_dpi(resolution: Resolution, stretch: Stretch) -> float:
    dpi = round(resolution.across * stretch.across, 1)
    defaults = DEFAULT_DPI + CAMERA_DPI if resolution.from_a_camera else DEFAULT_DPI
    return dpi if resolution.has_unit and dpi >= LEAST_DPI and round(dpi) not in defaults else 0


def _resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Pillow keeps the colour of transparent pixels from bleeding into the edge."""
    from PIL import Image

    check_size(width, height)
    return np.array(Image.fromarray(pixels).resize((width, height), Image.Resampling.BICUBIC))


def _stored_samples(raster: Raster) -> np.ndarray:
    image = raster.image if raster.model in ("grey", "rgb") else to_srgb(raster)
    return turned(np.atleast_3d(image.numpy()), raster.orientation)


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
