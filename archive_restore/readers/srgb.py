"""A page's samples, of any depth and colour model, to 8-bit sRGB."""

from __future__ import annotations

import numpy as np
import pyvips

from archive_restore.readers.rasters import COLOUR_BANDS, Raster

DISPLAY_GAMMA = 2.2
GAMMA_TOLERANCE = 0.05  # a gamma this near to a display's means sRGB
_WHITE_OF_FORMAT = {"uchar": 255, "ushort": 65_535}
_INTERPRETATIONS = {
    "uchar": {"grey": "b-w", "rgb": "srgb", "cmyk": "cmyk"},
    "ushort": {"grey": "grey16", "rgb": "rgb16", "cmyk": "cmyk"},
}


def to_srgb(raster: Raster) -> pyvips.Image:
    """Three bands, and alpha if the page has any."""
    if raster.model == "lab":
        return _from_lab(raster)
    image = _filling_8_or_16_bits(raster.image, raster.white)
    interpretation = _INTERPRETATIONS[image.format][raster.model]
    if image.interpretation != interpretation:
        image = image.copy(interpretation=interpretation)
    if raster.profile:
        image = image.copy()
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", raster.profile)
        image = image.icc_transform("srgb", embedded=True, depth=8)
    elif raster.model == "cmyk":
        image = _complement_of_inks(image)
    elif raster.gamma and abs(raster.gamma * DISPLAY_GAMMA - 1) > GAMMA_TOLERANCE:
        image = _with_display_gamma(image, raster)
    return image if image.interpretation == "srgb" else image.colourspace("srgb")


def _filling_8_or_16_bits(image: pyvips.Image, white: float) -> pyvips.Image:
    if _WHITE_OF_FORMAT.get(image.format) == white:
        return image
    return image.linear(65_535 / white, 0.5).cast("ushort")


def _from_lab(raster: Raster) -> pyvips.Image:
    image = raster.image
    chroma_step = 256 / (raster.white + 1)
    lab = image[:3] * [100 / raster.white, chroma_step, chroma_step]
    rgb = lab.copy(interpretation="lab").colourspace("srgb")
    if not raster.has_alpha:
        return rgb
    return rgb.bandjoin(image[3].linear(255 / raster.white, 0.5).cast("uchar"))


def _complement_of_inks(image: pyvips.Image) -> pyvips.Image:
    """What nearly all software means by CMYK that has no profile."""
    inks = image / (257 if image.format == "ushort" else 1)
    light = (255 - inks[:3]) * (255 - inks[3]) / 255
    has_alpha = image.bands > 4
    if has_alpha:
        light = light.bandjoin(inks[4])
    return (light + 0.5).cast("uchar").copy(interpretation="srgb")


def _srgb_curve(light: np.ndarray) -> np.ndarray:
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def _with_display_gamma(image: pyvips.Image, raster: Raster) -> pyvips.Image:
    """Alpha is linear, and stays as it is."""
    white = _WHITE_OF_FORMAT[image.format]
    levels = np.linspace(0, 1, white + 1)
    curves = [_srgb_curve(levels ** (1 / raster.gamma))] * COLOUR_BANDS[raster.model]
    if raster.has_alpha:
        curves.append(levels)
    table = pyvips.Image.new_from_array(np.rint(white * np.dstack(curves))).cast(image.format)
    return image.maplut(table).copy(interpretation=image.interpretation)
