"""What time does to a piece's edge, and what the scanner does to the piece."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.geometry.curves import inward_normals, smoothed
from archive_restore.geometry.poses import Pose, invert, to_matrix
from archive_restore.geometry.raster import fill_polygon
from archive_restore.simulation.blemishes import add_spots, faded
from archive_restore.simulation.marks import Marking, add_marks, holed
from archive_restore.simulation.rims import Rim, add_edge_shadow, add_rim, wavy_field
from archive_restore.simulation.tears import noise_profile

# A bite is as ShreddingNet defines it.
BITTEN_STRETCHES = 0.3  # the share of a bitten piece's outline that is lost
SHORTEST_BITE_PX = 2
LONGEST_BITE_PX = 30
BITE_DEPTH_PX = (1, 5)
MARGIN_PX = 3  # of empty scan around a piece, at least
CURL_WAVELENGTH_PX = 150
LOSS_LENGTHS_PX = (12, 80)
LOSS_SLOPES = (0.06, 0.22)  # a wedge's depth over its length


class Fraying(NamedTuple):
    """Wear that changes along the edge, quickly or slowly."""

    depth_px: float
    unevenness: float  # the spread of the depth, as a share of it; from about 1, long stretches are intact
    wavelength_px: float


@dataclass(frozen=True)
class Damage:
    spots: float = 0  # stains on a piece, on average, and as many patches of mould
    bitten_share: float = 0  # pieces with stretches of 2 to 30 px retracted by 1 to 5 px
    wear_px: float = 0  # lost all round; below zero, the cut-out takes in some of its neighbours
    fibre_px: float = 0  # a pale rim inside the edge
    bevel_px: float = 0  # bare paper that reaches under the neighbour
    ragged_px: float = 0  # pixel jitter, as repeated nearest-neighbour resampling leaves
    blur_px: float = 0
    noise: float = 0  # in 8-bit levels
    jpeg_quality: int = 0  # 0 for none
    light: float = 0  # the spread of brightness between and across pieces
    stretch: float = 0  # the spread of scale between pieces, as curled paper gives
    lost_share: float = 0
    erosion_px: float = 0  # lost unevenly, in long stretches and in small chips
    chip_px: float = 0  # corners are knocked off to about this radius
    fading: float = 0  # how much of the paint has gone, in patches and more on some pieces than on others
    frayings: tuple[Fraying, ...] = ()
    losses: float = 0  # wedges missing from the edge of a piece, on average
    rims: tuple[Rim, ...] = ()
    backing: tuple[float, ...] | None = None  # its colour, if that shows beyond the picture in place of bare paper
    sheet_markings: tuple[Marking, ...] = ()  # made before the sheet was torn
    piece_markings: tuple[Marking, ...] = ()
    holes: float = 0  # in the scan of a piece, on average
    edge_shadow: float = 0  # the share of the light that the edges facing away from the lamp lose
    colour_cast: float = 0  # the spread of each channel's gain between pieces
    curl_px: float = 0  # how far the parts of a piece that does not lie flat are displaced

    def enlarged(self, factor: float) -> Damage:
        """With the edges worn and discoloured over this many times as many pixels."""
        lengths = ("wear_px", "fibre_px", "bevel_px", "erosion_px", "chip_px", "curl_px")
        return replace(
            self,
            frayings=tuple(Fraying(factor * depth, uneven, factor * wave) for depth, uneven, wave in self.frayings),
            rims=tuple(replace(rim, width_px=factor * rim.width_px) for rim in self.rims),
            **{name: factor * getattr(self, name) for name in lengths},
        )

    @property
    def mean_retreat_px(self) -> float:
        """Roughly how far the whole edge has moved inward."""
        return self.wear_px + self.erosion_px + sum(fraying.depth_px for fraying in self.frayings)


class WornEdge(NamedTuple):
    """Two closed curves in the picture's pixels."""

    paper: np.ndarray  # where the piece ends
    printed: np.ndarray  # where the picture on it does


def _wear_px(rng: np.random.Generator, count: int, damage: Damage) -> np.ndarray:
    """How far wear and bites have moved the edge inward at each of its `count` points."""
    retreat_px = damage.wear_px * np.maximum(1 + 0.4 * noise_profile(rng, count, 40), 0)
    if rng.random() < damage.bitten_share:
        start = 0
        while start < count:
            length = int(rng.integers(SHORTEST_BITE_PX, LONGEST_BITE_PX + 1))
            if rng.random() < BITTEN_STRETCHES:
                retreat_px[start : start + length] += rng.uniform(*BITE_DEPTH_PX)
            start += length
    return retreat_px


def _erosion_px(rng: np.random.Generator, polygon: np.ndarray, normals: np.ndarray, damage: Damage) -> np.ndarray:
    """How far uneven erosion and chipped corners have moved it."""
    count = len(polygon)
    uneven = rng.normal(0, 0.4) + 0.8 * noise_profile(rng, count, 160) + 0.45 * noise_profile(rng, count, 22)
    eroded_px = 0.6 * damage.erosion_px * np.logaddexp(0, 2 * uneven)
    rounded = smoothed(polygon, max(damage.chip_px * rng.uniform(0.7, 1.5), 0.1))
    corners_px = np.maximum(((rounded - polygon) * normals.conj()).real, 0)
    return eroded_px + corners_px * np.exp(0.5 * noise_profile(rng, count, 60))


def _fraying_px(rng: np.random.Generator, count: int, fraying: Fraying) -> np.ndarray:
    waves = noise_profile(rng, count, fraying.wavelength_px)
    return fraying.depth_px * np.maximum(1 + fraying.unevenness * waves, 0)


def _losses_px(rng: np.random.Generator, count: int, losses: float) -> np.ndarray:
    """Wedges, so that two neighbours touch along only a part of their seam."""
    lost_px = np.zeros(count)
    for _ in range(rng.poisson(losses)):
        length_px = rng.uniform(*LOSS_LENGTHS_PX)
        depth_px = length_px * rng.uniform(*LOSS_SLOPES)
        wedge = np.interp(np.arange(count), [0, length_px * rng.uniform(0.1, 0.9), length_px], [0, depth_px, 0])
        lost_px = np.maximum(lost_px, np.roll(wedge, rng.integers(count)))
    return lost_px * np.maximum(1 + 0.2 * noise_profile(rng, count, 20), 0)


def worn_edge(rng: np.random.Generator, polygon: np.ndarray, damage: Damage) -> WornEdge:
    """What is left of a freshly broken edge."""
    count = len(polygon)
    normals = inward_normals(polygon, 3)
    retreat_px = _wear_px(rng, count, damage)
    if damage.erosion_px or damage.chip_px:
        retreat_px += _erosion_px(rng, polygon, normals, damage)
    for fraying in damage.frayings:
        retreat_px += _fraying_px(rng, count, fraying)
    if damage.losses:
        retreat_px += _losses_px(rng, count, damage.losses)
    bevel_px = damage.bevel_px * np.maximum(noise_profile(rng, count, 250), 0)
    fibre_px = damage.fibre_px * np.maximum(1 + 0.7 * noise_profile(rng, count, 25), 0)
    return WornEdge(polygon + normals * (retreat_px - bevel_px), polygon + normals * (retreat_px + fibre_px))


def through_jpeg(pixels: np.ndarray, quality: int) -> np.ndarray:
    _, encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR)


def to_bytes(image: np.ndarray) -> np.ndarray:
    """Rounded to the nearest of the 256 levels."""
    return np.clip(image + 0.5, 0, 255).astype(np.uint8)


def _weathered(rng: np.random.Generator, image: np.ndarray, mask: np.ndarray, damage: Damage) -> np.ndarray:
    """Adds rims and marks to the image, and returns what holes leave of the mask."""
    for rim in damage.rims:
        add_rim(rng, image, mask, rim)
    add_marks(rng, image, damage.piece_markings)
    return holed(rng, mask, damage.holes) if damage.holes else mask


def _curled(
    rng: np.random.Generator, image: np.ndarray, mask: np.ndarray, curl_px: float
) -> tuple[np.ndarray, np.ndarray]:
    y, x = np.indices(mask.shape, np.float32)
    x += curl_px * wavy_field(rng, mask.shape, CURL_WAVELENGTH_PX)
    y += curl_px * wavy_field(rng, mask.shape, CURL_WAVELENGTH_PX)
    curled_image = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    curled_mask = cv2.remap(mask.astype(np.float32), x, y, cv2.INTER_LINEAR) > 0.5
    return curled_image, curled_mask


def _scanned(rng: np.random.Generator, image: np.ndarray, mask: np.ndarray, damage: Damage) -> np.ndarray:
    """The piece as a scanner and a cutting-out tool deliver it: RGBA, with black under a hard alpha."""
    height, width = mask.shape
    if damage.curl_px:
        image, mask = _curled(rng, image, mask, damage.curl_px)
    if damage.edge_shadow:
        add_edge_shadow(rng, image, mask, damage.edge_shadow)
    if damage.colour_cast:
        image *= 1 + damage.colour_cast * rng.standard_normal(3, np.float32)
    if damage.light:
        overall = rng.normal()
        by_corner = 0.5 * rng.normal(size=(2, 2, 1))
        by_channel = 0.2 * rng.normal(size=3)
        lamp = 1 + damage.light * (overall + by_corner + by_channel)
        image *= cv2.resize(lamp.astype(np.float32), (width, height))
    if damage.blur_px:
        image = cv2.GaussianBlur(image, (0, 0), damage.blur_px)
    if damage.noise:
        image += damage.noise * rng.standard_normal((height, width, 1), np.float32)
    rgb = to_bytes(image)
    if damage.jpeg_quality:
        rgb = through_jpeg(rgb, damage.jpeg_quality)
    rgba = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA)
    rgba.view(np.uint32)[..., 0] *= mask  # all four channels at once
    if damage.ragged_px:
        jitter_px = damage.ragged_px * rng.standard_normal((2, height, width), np.float32)
        y, x = np.indices(mask.shape, np.float32) + jitter_px
        rgba = cv2.remap(rgba, x, y, cv2.INTER_NEAREST)
    return rgba


def cut_out(
    rng: np.random.Generator, picture: np.ndarray, edge: WornEdge, damage: Damage, paper: np.ndarray
) -> tuple[np.ndarray, Pose]:
    """One damaged piece at a random angle, and the pose that takes its pixels back into the picture.

    `paper` is the colour that shows where the picture has gone. The pose leaves out the piece's stretch.
    """
    rotation = np.exp(2j * np.pi * rng.random())
    rotated = rotation * edge.paper
    translation = complex(MARGIN_PX + rng.random() - rotated.real.min(), MARGIN_PX + rng.random() - rotated.imag.min())
    width = int(np.ptp(rotated.real)) + 2 * (MARGIN_PX + 1)
    height = int(np.ptp(rotated.imag)) + 2 * (MARGIN_PX + 1)

    centre = rotated.mean() + translation
    stretch = 1 + damage.stretch * rng.normal()
    scan_rotation = rotation * stretch
    scan_translation = (translation - centre) * stretch + centre
    mask = fill_polygon((rotated + translation - centre) * stretch + centre, height, width)
    to_scan = to_matrix((scan_rotation, scan_translation))
    image = cv2.warpAffine(picture, to_scan, (width, height), borderMode=cv2.BORDER_REPLICATE).astype(np.float32)

    if damage.fading:
        image = faded(rng, image, damage.fading, paper)
    if damage.bevel_px or damage.fibre_px:
        bare = ~fill_polygon(scan_rotation * edge.printed + scan_translation, height, width)
        bare = cv2.GaussianBlur(bare.astype(np.float32), (3, 3), 0.5)
        bare_colour = paper if damage.backing is None else np.array(damage.backing, np.float32)
        image += (rng.uniform(0.6, 1) * bare)[..., None] * (bare_colour - image)
    if damage.spots and mask.any():
        add_spots(rng, image, mask, damage.spots)
    mask = _weathered(rng, image, mask, damage)
    return _scanned(rng, image, mask, damage), invert((rotation, translation))
