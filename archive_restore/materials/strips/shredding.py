"""What a strip shredder does to a page, and how the strips then lie on a scanner."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from archive_restore.materials.strips.rules import WORKING_LENGTH_PX
from archive_restore.materials.strips.shredder import Shredder
from archive_restore.simulation.damage import through_jpeg, to_bytes
from archive_restore.simulation.tears import noise_profile

INWARD = np.array([[1], [-1]])  # from a strip's left edge, and from its right
WIDEST_WAVE_PX = 9
CURL_SPREADS = [0, 1, 0.4, 0.1, 0.04, 0.01]  # of each Chebyshev term of a strip's bend
RIM_PX = 1.3
COLOURED_RIM_SHARE = 0.6  # the others are grey, like a shadow
LEAST_COLUMNS = 4


@dataclass(frozen=True)
class Strip:
    rgba: np.ndarray  # upright
    place: int  # from the page's left
    left_px: float  # the page's x at its first column, half-way down
    rows_px: np.ndarray  # the page's y at each of its rows


class _Wear(NamedTuple):
    """How far the paper, and the print, have drawn back from a cut at each row."""

    paper_px: np.ndarray
    print_px: np.ndarray


@dataclass(frozen=True)
class _Sheet:
    """A page as it went through the shredder."""

    pixels: np.ndarray
    paper: np.ndarray  # the colour under the print
    rim: np.ndarray  # the colour that shows at the strips' edges

    @property
    def zoom(self) -> float:
        """Its pixels to one of those that a `Shredder` is measured in."""
        return len(self.pixels) / WORKING_LENGTH_PX


def _feed(rng: np.random.Generator, page: np.ndarray, shredder: Shredder) -> _Sheet:
    height, width = page.shape[:2]
    paper = np.percentile(page[::16, ::16], 90, axis=(0, 1)).astype(np.float32)
    askew = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, shredder.skew_degrees), 1)
    pixels = cv2.warpAffine(page, askew, (width, height), flags=cv2.INTER_CUBIC, borderValue=paper.tolist())
    paper = np.maximum(paper, rng.uniform(150, 250))  # it is pale even under a dark picture
    rim = rng.uniform(0, 255, 3) if rng.random() < COLOURED_RIM_SHARE else np.full(3, rng.uniform(0, 150))
    return _Sheet(pixels, paper.astype(np.float32), rim.astype(np.float32))


def _blade_wander_px(rng: np.random.Generator, rows: int, zoom: float, shredder: Shredder) -> np.ndarray:
    """One blade's sideways wander down the page."""
    bursts = np.maximum(noise_profile(rng, rows, 700 * zoom) + rng.normal(0.3, 0.7), 0.1)
    waves = noise_profile(rng, rows, rng.uniform(40, 130) * zoom) - 0.5 * noise_profile(rng, rows, 600 * zoom)
    tearing = rng.uniform(0.3, 1.2) if rng.random() > shredder.clean_share else 0.03
    waves_px = np.tanh(shredder.wave_px * tearing * bursts * waves / WIDEST_WAVE_PX) * WIDEST_WAVE_PX
    teeth_px = shredder.teeth_px * noise_profile(rng, rows, rng.uniform(6, 20) * zoom)
    return zoom * (waves_px + teeth_px)


def _fold_px(rng: np.random.Generator, rows: int, zoom: float) -> np.ndarray:
    depth_px = rng.exponential(1.3)
    from_middle = (np.arange(rows) - rng.integers(rows)) / zoom / rng.uniform(4, 40)
    return depth_px * np.exp(-(from_middle**2))


def _draw_wear(rng: np.random.Generator, rows: int, zoom: float, shredder: Shredder) -> _Wear:
    lost_px = shredder.lost_px * rng.uniform(0.3, 1.7) + shredder.fray_px * noise_profile(rng, rows, 9 * zoom)
    lost_px += rng.uniform(0.3, 1.6) * shredder.fray_px * noise_profile(rng, rows, 90 * zoom)
    lost_px += shredder.lost_spread_px * rng.normal()
    for _ in range(rng.poisson(shredder.folds)):
        lost_px += _fold_px(rng, rows, zoom)
    patches = 1 + 0.7 * noise_profile(rng, rows, 70 * zoom) + rng.uniform(0, 0.7) * noise_profile(rng, rows, 8 * zoom)
    bleached_px = shredder.bleached_px * rng.uniform(0.2, 1.5) * np.maximum(patches, 0)
    return _Wear(zoom * lost_px, zoom * (lost_px + bleached_px))


def _draw_rows_px(rng: np.random.Generator, height: int, zoom: float, shredder: Shredder) -> np.ndarray:
    """The page's y at each row of a strip that is cropped at both ends and a little stretched."""
    top_px, bottom_px = rng.uniform(0, shredder.slip_px * zoom, 2)
    stretch = 1 + shredder.drift * (rng.normal() + noise_profile(rng, height, height))
    rows_px = top_px + np.cumsum(stretch) - 1
    return rows_px[rows_px < height - 1 - bottom_px]


def _draw_curl_px(rng: np.random.Generator, rows: int, zoom: float, shredder: Shredder) -> np.ndarray:
    """How far each row lies to the side on the scanner."""
    bend = np.polynomial.chebyshev.chebval(np.linspace(-1, 1, rows), rng.normal(0, CURL_SPREADS))
    kinks = gaussian_filter1d(noise_profile(rng, rows, rng.uniform(200, 500) * zoom), 8 * zoom)
    return zoom * shredder.curl_px * bend + zoom * shredder.kink_px * kinks


def _at_rows(sides: np.ndarray, rows_px: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(rows_px, np.arange(len(side)), side) for side in sides])


def _depth_px(x: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """How far each pixel lies inside the nearer of the two sides."""
    left, right = sides.astype(np.float32)[..., None]
    return np.minimum(x - left, right - x)


def _scanned(rng: np.random.Generator, image: np.ndarray, zoom: float, shredder: Shredder) -> np.ndarray:
    """As RGB, with uneven light, blur, noise and JPEG."""
    along = np.linspace(-1, 1, len(image))[:, None, None]
    image *= (1 + shredder.light * (rng.normal() + rng.normal() * along / 2)).astype(np.float32)
    image = cv2.GaussianBlur(image, (0, 0), max(shredder.blur_px * zoom, 0.1))
    image += np.float32(shredder.noise) * rng.standard_normal((*image.shape[:2], 1), np.float32)
    rgb = to_bytes(image)
    return through_jpeg(rgb, shredder.jpeg_quality) if shredder.jpeg_quality else rgb


def _cut_strip(rng: np.random.Generator, sheet: _Sheet, place: int, cuts: np.ndarray, shredder: Shredder) -> Strip:
    """`cuts`: (2, rows), the page's x of the blades on its left and right."""
    height = len(sheet.pixels)
    zoom = sheet.zoom
    wear = [_draw_wear(rng, height, zoom, shredder) for _ in cuts]
    rows_px = _draw_rows_px(rng, height, zoom, shredder)
    curl_px = _draw_curl_px(rng, len(rows_px), zoom, shredder)
    edges = _at_rows(cuts + INWARD * np.stack([side.paper_px for side in wear]), rows_px)
    printed = _at_rows(cuts + INWARD * np.stack([side.print_px for side in wear]), rows_px)

    # The page's x and y at each pixel of the scan. A rectangle has no margin around it.
    left_px = (edges[0] + curl_px).min() + (0.5 if shredder.rectangles else -2 - rng.random())
    columns = int((edges[1] + curl_px).max() - left_px) + (0 if shredder.rectangles else 3)
    x = np.arange(max(columns, LEAST_COLUMNS), dtype=np.float32) + (left_px - curl_px)[:, None].astype(np.float32)
    y = rows_px[:, None] + np.gradient(curl_px)[:, None] * (x - cuts.mean())
    image = cv2.remap(sheet.pixels, x, y.astype(np.float32), cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    image = image.astype(np.float32)

    inside_px = _depth_px(x, edges)
    bleached = np.clip(0.5 - _depth_px(x, printed) / zoom, 0, 1) * np.float32(rng.uniform(0.6, 1))
    image += bleached[..., None] * (sheet.paper - image)
    if shredder.rim:
        rimmed = np.float32(shredder.rim) * np.clip(1 - inside_px / (RIM_PX * zoom), 0, 1)
        image += rimmed[..., None] * (sheet.rim - image)
    rgba = cv2.cvtColor(_scanned(rng, image, zoom, shredder), cv2.COLOR_RGB2RGBA)
    if not shredder.rectangles:
        rgba[..., 3] = np.clip(inside_px + 0.5, 0, 1) * 255
        rgba = cv2.copyTo(rgba, rgba[..., 3].copy())  # black where it is transparent
    return Strip(rgba, place, float(left_px - curl_px[len(curl_px) // 2]), rows_px)


def shred(rng: np.random.Generator, page: np.ndarray, shredder: Shredder) -> list[Strip]:
    """The strips that survive, from left to right."""
    height, width = page.shape[:2]
    sheet = _feed(rng, page, shredder)
    zoom = sheet.zoom
    pitch_px = shredder.width_px * zoom
    blades = np.arange(pitch_px * rng.uniform(0.5, 1.2), width - pitch_px / 2, pitch_px)
    inner_cuts = [x + _blade_wander_px(rng, height, zoom, shredder) for x in blades]
    cuts = [np.zeros(height), *inner_cuts, np.full(height, width - 1.0)]
    patches = [noise_profile(rng, height, rng.uniform(40, 150) * zoom) * rng.uniform(0.3, 1.3) for _ in cuts]
    crushed_px = zoom * shredder.crushed_px * np.array(patches)
    strips = []
    for place, pair in enumerate(pairwise(cuts)):
        if rng.random() >= shredder.lost_share:
            sides = np.stack(pair) + crushed_px[place : place + 2] * INWARD
            strips.append(_cut_strip(rng, sheet, place, sides, shredder))
    return strips
