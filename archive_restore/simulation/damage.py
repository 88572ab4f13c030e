"""What time and the scanner do to a torn piece."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from archive_restore.geometry.curves import inward_normals, smoothed
from archive_restore.geometry.poses import Pose, invert, to_matrix
from archive_restore.geometry.raster import fill_polygon
from archive_restore.simulation.tears import noise_profile

BITTEN_STRETCHES = 0.3  # the share of a bitten piece's outline that is lost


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


def _retreat(rng: np.random.Generator, count: int, damage: Damage) -> np.ndarray:
    """How far the edge has moved inward at each of its `count` points."""
    retreat = damage.wear_px * np.maximum(1 + 0.4 * noise_profile(rng, count, 40), 0)
    if rng.random() < damage.bitten_share:
        start = 0
        while start < count:
            length = int(rng.integers(2, 31))
            if rng.random() < BITTEN_STRETCHES:
                retreat[start : start + length] += rng.uniform(1, 5)
            start += length
    return retreat


def _erosion(rng: np.random.Generator, polygon: np.ndarray, normals: np.ndarray, damage: Damage) -> np.ndarray:
    count = len(polygon)
    uneven = rng.normal(0, 0.4) + 0.8 * noise_profile(rng, count, 160) + 0.45 * noise_profile(rng, count, 22)
    rounded = smoothed(polygon, max(damage.chip_px * rng.uniform(0.7, 1.5), 0.1))
    corners = np.maximum(((rounded - polygon) * normals.conj()).real, 0) * np.exp(0.5 * noise_profile(rng, count, 60))
    return 0.6 * damage.erosion_px * np.logaddexp(0, 2 * uneven) + corners


def _faded(rng: np.random.Generator, image: np.ndarray, fading: float, plaster: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    patches = cv2.resize(_cloud(rng, 32), (width, height))
    flakes = cv2.resize(rng.standard_normal((height // 3 + 1, width // 3 + 1), np.float32), (width, height))
    gone = fading * (rng.uniform(0, 1) + 0.3 * patches) + (flakes + 0.5 * patches > 3.3 - 4 * fading) * 0.5
    return image + np.clip(gone, 0, 0.9, dtype=np.float32)[..., None] * (plaster - image)


def _cloud(rng: np.random.Generator, size: int) -> np.ndarray:
    """Gradient-like noise in two octaves, of about unit spread."""
    octaves = (rng.standard_normal((cells, cells), np.float32) for cells in (4, 9))
    coarse, fine = (cv2.resize(octave, (size, size), interpolation=cv2.INTER_CUBIC) for octave in octaves)
    return 0.85 * coarse + 0.5 * fine


def _add_spots(rng: np.random.Generator, image: np.ndarray, mask: np.ndarray, spots: float) -> None:
    """Dark round stains, and ragged patches of green to brown mould."""
    inside = np.flatnonzero(mask)
    strength = rng.uniform(0.5, 1)
    for mould in (False, True):
        for centre in rng.choice(inside, round(spots * rng.uniform(0.8, 1.2))):
            row, column = divmod(int(centre), mask.shape[1])
            radius = rng.uniform(2, 8) if mould else abs(rng.normal(0, 5)) + 0.5
            reach = int(1.5 * radius) + 1
            y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
            depth = radius - np.hypot(x, y)
            if mould:
                cover = np.clip(depth / 2 + radius / 5 * _cloud(rng, len(depth)), 0, 1)
                colour = np.array([55, 100, 40]) + rng.random() * np.array([60, -25, 0]) + rng.normal(0, 10, 3)
            else:
                cover, colour = np.clip(depth + 0.5, 0, 1), rng.uniform(0, 70) * np.array([1, 0.8, 0.6])
            top, left = max(row - reach, 0), max(column - reach, 0)
            patch = image[top : row + reach + 1, left : column + reach + 1]
            cover = cover[top - row + reach :, left - column + reach :][: patch.shape[0], : patch.shape[1]]
            patch += (cover * strength * rng.uniform(0.7, 1))[..., None] * (colour - patch)


def through_jpeg(pixels: np.ndarray, quality: int) -> np.ndarray:
    return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_COLOR)


def _scanned(rng: np.random.Generator, image: np.ndarray, mask: np.ndarray, damage: Damage) -> np.ndarray:
    """The piece as a scanner and a cutting-out tool deliver it: RGBA, with black under a hard alpha."""
    height, width = mask.shape
    if damage.light:
        lamp = 1 + damage.light * (rng.normal() + 0.5 * rng.normal(size=(2, 2, 1)) + 0.2 * rng.normal(size=3))
        image *= cv2.resize(lamp.astype(np.float32), (width, height))
    if damage.blur_px:
        image = cv2.GaussianBlur(image, (0, 0), damage.blur_px)
    if damage.noise:
        image += damage.noise * rng.standard_normal((height, width, 1), np.float32)
    rgb = np.clip(image + 0.5, 0, 255).astype(np.uint8)
    if damage.jpeg_quality:
        rgb = through_jpeg(rgb, damage.jpeg_quality)
    rgba = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA)
    rgba.view(np.uint32)[..., 0] *= mask
    if damage.ragged_px:
        y, x = np.indices(mask.shape, np.float32) + damage.ragged_px * rng.standard_normal((2, *mask.shape), np.float32)
        rgba = cv2.remap(rgba, x, y, cv2.INTER_NEAREST)
    return rgba


def worn_edge(rng: np.random.Generator, polygon: np.ndarray, damage: Damage) -> tuple[np.ndarray, np.ndarray]:
    """What is left of a torn edge: where the paper ends, and where the print on it does."""
    count, normals = len(polygon), inward_normals(polygon, 3)
    retreat = _retreat(rng, count, damage)
    if damage.erosion_px or damage.chip_px:
        retreat += _erosion(rng, polygon, normals, damage)
    bevel = damage.bevel_px * np.maximum(noise_profile(rng, count, 250), 0)
    fibre = damage.fibre_px * np.maximum(1 + 0.7 * noise_profile(rng, count, 25), 0)
    return polygon + normals * (retreat - bevel), polygon + normals * (retreat + fibre)


def cut_out(
    rng: np.random.Generator,
    picture: np.ndarray,
    edge: np.ndarray,
    printed: np.ndarray,
    damage: Damage,
    paper: np.ndarray,
) -> tuple[np.ndarray, Pose]:
    """One damaged piece at a random angle, and the pose that takes its pixels back into the picture."""
    rotation = np.exp(2j * np.pi * rng.random())
    edge = rotation * edge
    translation = complex(3 + rng.random() - edge.real.min(), 3 + rng.random() - edge.imag.min())
    width, height = int(np.ptp(edge.real)) + 8, int(np.ptp(edge.imag)) + 8
    centre = edge.mean() + translation
    size = 1 + damage.stretch * rng.normal()
    to_scan = (rotation * size, (translation - centre) * size + centre)
    edge = (edge + translation - centre) * size + centre
    mask = fill_polygon(edge, height, width)
    image = cv2.warpAffine(picture, to_matrix(to_scan), (width, height), borderMode=cv2.BORDER_REPLICATE)
    image = image.astype(np.float32)
    if damage.fading:
        image = _faded(rng, image, damage.fading, paper)
    if damage.bevel_px or damage.fibre_px:
        bare = ~fill_polygon(to_scan[0] * printed + to_scan[1], height, width)
        bare = cv2.GaussianBlur(bare.astype(np.float32), (3, 3), 0.5)
        image += (rng.uniform(0.6, 1) * bare)[..., None] * (paper - image)
    if damage.spots and mask.any():
        _add_spots(rng, image, mask, damage.spots)
    return _scanned(rng, image, mask, damage), invert((rotation, translation))
