"""What the reader of every picture format hands over: pages, and each page's samples as the file holds them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pyvips

from archive_restore.errors import ScanError

MAX_PIXELS = 600_000_000  # of a page
MAX_SIDE_PX = 65_500
MAX_PAGES = 1000
MM_PER_INCH = 25.4

Model = Literal["grey", "rgb", "cmyk", "lab"]
COLOUR_BANDS: dict[Model, int] = {"grey": 1, "rgb": 3, "cmyk": 4, "lab": 3}

pyvips.cache_set_max(0)  # each file is read once, so the cache would only hold on to memory


class Resolution(NamedTuple):
    """As tagged, in dots per inch; 0 where there is no tag."""

    across: float = 0
    down: float = 0
    has_unit: bool = True  # without one, the two say only what shape a pixel has
    from_a_camera: bool = False


@dataclass(frozen=True)
class Raster:
    image: pyvips.Image  # the model's bands, and then alpha if there is any
    model: Model
    white: float  # the value of a full sample. Lab's a and b are signed, and reach half of it
    resolution: Resolution = field(default_factory=Resolution)
    orientation: int = 1  # as EXIF numbers them
    profile: bytes | None = None  # ICC
    gamma: float = 0  # with which light was encoded, where no profile says more; 0 if it is not stated

    @property
    def has_alpha(self) -> bool:
        return bool(self.image.bands > COLOUR_BANDS[self.model])


class Page(NamedTuple):
    """Known from the file's headers, and not decoded yet."""

    width: int
    height: int
    load: Callable[[], Raster]
    load_despite_warnings: Callable[[], Raster] | None = None


class NoPicture(NamedTuple):
    """Stands in a file's list of pages for one that has nothing to read."""

    why: str


def as_image(samples: np.ndarray) -> pyvips.Image:
    """`samples` are (height, width) or (height, width, bands)."""
    native = np.ascontiguousarray(samples, samples.dtype.newbyteorder("="))
    return pyvips.Image.new_from_array(native, interpretation="multiband")


def grey_or_rgb(bands: int) -> Model:
    """For formats whose only further band is alpha."""
    return "grey" if bands < 3 else "rgb"


def full_scale(samples: np.ndarray) -> float:
    """Floats and 32-bit numbers have no agreed white, so theirs is the least usual one that about holds them."""
    if samples.dtype.kind != "f" and samples.dtype.itemsize <= 2:
        return np.iinfo(samples.dtype).max
    highlight_room = 4  # floats may pass their white
    brightest = np.nanmax(samples)
    whites = (1, 255, 65_535, 2**31 - 1) if samples.dtype.kind == "i" else (1, 255, 65_535, 2**32 - 1)
    return next((white for white in whites if brightest <= highlight_room * white), whites[-1])


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE_PX:
        raise ScanError(
            f"{width} x {height} px is over the limit of {MAX_PIXELS // 10**6:,} megapixels "
            f"and {MAX_SIDE_PX:,} px a side"
        )


def check_page_count(pages: int) -> None:
    if pages > MAX_PAGES:
        raise ScanError(f"its pages are over the limit of {MAX_PAGES:,} for one file: split it")


def damaged(cause: object) -> ScanError:
    return ScanError(f"the picture is damaged or cut short ({cause})")


def unsupported(what: str) -> ScanError:
    return ScanError(f"{what} is not supported: save it as an ordinary TIFF or PNG")
