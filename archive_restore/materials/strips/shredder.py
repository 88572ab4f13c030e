"""What a strip shredder does to a page, and how the strips then lie on a scanner.

Lengths are given for a page `STRIP_PX` high, about 150 dpi, and scale with the page.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from archive_restore.geometry.scale import STRIP_PX
from archive_restore.settings import DamageName
from archive_restore.simulation.damage import through_jpeg
from archive_restore.simulation.tears import noise_profile


@dataclass(frozen=True)
class Shredder:
    width_px: float = 42
    wave_px: float = 1.5  # where a blade tears rather than cuts; both strips share these waves
    clean_share: float = 0.3  # of the blades cut straight all the same
    teeth_px: float = 0.15  # fine waves that both share
    fray_px: float = 0.25  # fine waves of each edge's own
    lost_px: float = 0.4  # paper gone from each edge; below zero, the cut-out takes in some of its neighbour
    lost_spread_px: float = 0.2  # from one edge to another
    crushed_px: float = 0.2  # lost from both sides of a cut at the same places
    bleached_px: float = 0.8  # print gone from each edge
    folds: float = 1  # stretches of each edge that are folded under
    skew_degrees: float = 0.5  # of the page as it was fed
    curl_px: float = 15
    kink_px: float = 0.3  # short bends of the whole strip, which pass for waves of its edges
    slip_px: float = 6  # cropped off each end, at most
    drift: float = 0.0008  # the spread of stretch along a strip
    rim: float = 0  # how much of the backing's colour or shadow shows at the edge
    light: float = 0.004
    blur_px: float = 0.4
    noise: float = 1.5
    jpeg_quality: int = 0
    lost_share: float = 0
    rectangles: bool = False  # cut out as plain rectangles, with no outline


@dataclass(frozen=True)
class Strip:
    rgba: np.ndarray  # upright
    place: int  # from the page's left
    left_px: float  # the page's x at its first column, half-way down
    rows_px: np.ndarray  # the page's y at each of its rows


_FIXED = {
    "normal": Shredder(),
    "hard": Shredder(wave_px=1, fray_px=0.4, lost_px=0.8, bleached_px=1.5, folds=3, slip_px=20, drift=0.0015),
    "severe": Shredder(wave_px=0.2, teeth_px=0.1, fray_px=0.5, lost_px=1.3, bleached_px=2, folds=5, slip_px=20),
    "worn": Shredder(wave_px=0.5, fray_px=0.4, lost_px=1, bleached_px=1.5, slip_px=20, light=0.02, lost_share=0.1),
}


def draw_shredder(rng: np.random.Generator, name: DamageName) -> Shredder:
    if name != "varied":
        return _FIXED[name]

    def up_to(most: float, chance: float = 1) -> float:
        return rng.uniform(0, most) if rng.random() < chance else 0

    shredder = Shredder(
        width_px=rng.uniform(34, 50) if rng.random() < 0.7 else rng.uniform(20, 75),
        wave_px=up_to(3, 0.75), clean_share=up_to(0.7), teeth_px=up_to(0.4, 0.4), fray_px=0.08 + up_to(0.45),
        lost_px=up_to(1.9) - 0.7, lost_spread_px=up_to(0.7), crushed_px=up_to(0.7, 0.7), kink_px=up_to(1.3, 0.75),
        bleached_px=up_to(1.9), folds=up_to(5, 0.6), skew_degrees=up_to(1.5), curl_px=up_to(40),
        slip_px=up_to(rng.choice([6, 26])), drift=up_to(0.0018), rim=up_to(0.6, 0.5), light=up_to(0.012, 0.8),
        blur_px=up_to(0.7), noise=up_to(3, 0.8), jpeg_quality=int(rng.uniform(70, 97)) * (rng.random() < 0.5),
        lost_share=up_to(0.2, 0.3),
    )  # fmt: skip
    if rng.random() < 0.28:
        straight = {"wave_px": 0, "teeth_px": 0, "fray_px": 0, "folds": 0, "curl_px": 0, "kink_px": 0, "crushed_px": 0}
        lost = {"lost_px": rng.uniform(-1.2, 0.8), "bleached_px": up_to(1, 0.5), "rim": up_to(0.2, 0.2)}
        return replace(shredder, rectangles=True, **straight, **lost)  # type: ignore[arg-type]
    return shredder


def _cut(rng: np.random.Generator, rows: int, px: float, shredder: Shredder) -> np.ndarray:
    """One blade's sideways wander down the page."""
    bursts = np.maximum(noise_profile(rng, rows, 700 * px) + rng.normal(0.3, 0.7), 0.1)
    waves = noise_profile(rng, rows, rng.uniform(40, 130) * px) - 0.5 * noise_profile(rng, rows, 600 * px)
    torn = rng.uniform(0.3, 1.2) if rng.random() > shredder.clean_share else 0.03
    waves = np.tanh(shredder.wave_px * torn * bursts * waves / 9) * 9
    return px * (waves + shredder.teeth_px * noise_profile(rng, rows, rng.uniform(6, 20) * px))


def _wear(rng: np.random.Generator, rows: int, px: float, shredder: Shredder) -> tuple[np.ndarray, np.ndarray]:
    """How far the paper, and then the print, have drawn back from the cut."""
    lost = shredder.lost_px * rng.uniform(0.3, 1.7) + shredder.fray_px * noise_profile(rng, rows, 9 * px)
    lost += rng.uniform(0.3, 1.6) * shredder.fray_px * noise_profile(rng, rows, 90 * px)
    lost += shredder.lost_spread_px * rng.normal()
    for _ in range(rng.poisson(shredder.folds)):
        lost += rng.exponential(1.3) * np.exp(
            -(((np.arange(rows) - rng.integers(rows)) / px / rng.uniform(4, 40)) ** 2)
        )
    patches = 1 + 0.7 * noise_profile(rng, rows, 70 * px) + rng.uniform(0, 0.7) * noise_profile(rng, rows, 8 * px)
    bleached = shredder.bleached_px * rng.uniform(0.2, 1.5) * np.maximum(patches, 0)
    return px * lost, px * (lost + bleached)


def _scan_strip(
    rng: np.random.Generator, page: np.ndarray, cuts: np.ndarray, shredder: Shredder, paper: np.ndarray, rim: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """`cuts`: (2, rows), the page's x of the blades on its left and right."""
    height, px = len(page), len(page) / STRIP_PX
    inward = np.array([[1], [-1]])
    lost, bleached = np.stack([_wear(rng, height, px, shredder) for _ in range(2)], axis=1)
    edges, printed = cuts + inward * lost, cuts + inward * bleached
    top, bottom = rng.uniform(0, shredder.slip_px * px, 2)
    stretch = 1 + shredder.drift * (rng.normal() + noise_profile(rng, height, height))
    rows = top + np.cumsum(stretch) - 1
    rows = rows[rows < height - 1 - bottom]
    along = np.linspace(-1, 1, len(rows))
    curl = px * shredder.curl_px * np.polynomial.chebyshev.chebval(along, rng.normal(0, [0, 1, 0.4, 0.1, 0.04, 0.01]))
    curl += px * shredder.kink_px * gaussian_filter1d(noise_profile(rng, len(rows), rng.uniform(200, 500) * px), 8 * px)
    edges, printed = (
        np.stack([np.interp(rows, np.arange(height), side) for side in pair]) for pair in (edges, printed)
    )
    left = (edges[0] + curl).min() + (0.5 if shredder.rectangles else -2 - rng.random())
    columns = max(int((edges[1] + curl).max() - left) + (0 if shredder.rectangles else 3), 4)
    x = np.arange(columns, dtype=np.float32) + (left - curl)[:, None].astype(np.float32)
    y = rows[:, None] + np.gradient(curl)[:, None] * (x - cuts.mean())
    image = cv2.remap(page, x, y.astype(np.float32), cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)

    def depth(sides: np.ndarray) -> np.ndarray:
        first, last = sides.astype(np.float32)[..., None]
        return np.minimum(x - first, last - x)

    inside, image = depth(edges), image.astype(np.float32)
    image += (np.clip(0.5 - depth(printed) / px, 0, 1) * np.float32(rng.uniform(0.6, 1)))[..., None] * (paper - image)
    if shredder.rim:
        image += (np.float32(shredder.rim) * np.clip(1 - inside / (1.3 * px), 0, 1))[..., None] * (rim - image)
    image *= (1 + shredder.light * (rng.normal() + rng.normal() * along[:, None, None] / 2)).astype(np.float32)
    image = cv2.GaussianBlur(image, (0, 0), max(shredder.blur_px * px, 0.1))
    image += np.float32(shredder.noise) * rng.standard_normal((*x.shape, 1), np.float32)
    rgb = np.clip(image + 0.5, 0, 255).astype(np.uint8)
    rgba = cv2.cvtColor(through_jpeg(rgb, shredder.jpeg_quality) if shredder.jpeg_quality else rgb, cv2.COLOR_RGB2RGBA)
    if not shredder.rectangles:
        rgba[..., 3] = np.clip(inside + 0.5, 0, 1) * 255
        rgba = cv2.copyTo(rgba, rgba[..., 3].copy())
    return rgba, float(left - curl[len(curl) // 2]), rows


def shred(rng: np.random.Generator, page: np.ndarray, shredder: Shredder) -> list[Strip]:
    """The strips that survive, from left to right."""
    (height, width), px = page.shape[:2], len(page) / STRIP_PX
    paper = np.percentile(page[::16, ::16], 90, axis=(0, 1)).astype(np.float32)
    askew = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, shredder.skew_degrees), 1)
    page = cv2.warpAffine(page, askew, (width, height), flags=cv2.INTER_CUBIC, borderValue=paper.tolist())
    paper = np.maximum(paper, rng.uniform(150, 250)).astype(np.float32)  # under the print, even of a dark picture
    rim = (rng.uniform(0, 255, 3) if rng.random() < 0.6 else np.full(3, rng.uniform(0, 150))).astype(np.float32)
    step = shredder.width_px * px
    blades = np.arange(step * rng.uniform(0.5, 1.2), width - step / 2, step)
    cuts = [np.zeros(height), *(x + _cut(rng, height, px, shredder) for x in blades), np.full(height, width - 1.0)]
    patches = [noise_profile(rng, height, rng.uniform(40, 150) * px) * rng.uniform(0.3, 1.3) for _ in cuts]
    strips, crushed = [], px * shredder.crushed_px * np.array(patches)
    for place, pair in enumerate(pairwise(cuts)):
        if rng.random() >= shredder.lost_share:
            sides = np.stack(pair) + crushed[place : place + 2] * [[1], [-1]]
            rgba, left_px, rows_px = _scan_strip(rng, page, sides, shredder, paper, rim)
            strips.append(Strip(rgba, place, left_px, rows_px))
    return strips
