"""What a plate's backing looks like. Differences of colour are in levels, of which a channel has 256."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from archive_restore.segmentation.morphology import local_range, square

SAMPLES_ACROSS = 80  # the backing is fitted to a grid of about this many samples a side
BORDER_DEPTH = 3  # samples
BORDER_SAMPLES = 300  # about this many are compared, each with each
LEAST_BORDER_SHARE = 0.15  # that a colour must take up to be tried as the backing
LEAST_BESIDE_SHARE = 0.15  # of the backing beside the pieces; a colour that shows on less is a frame or a table,
MOUNT_BESIDE_SHARE = 0.5  # if another shows on this much
MOST_COLOURS = 2  # that are tried
MOST_CALM_RANGE = 24  # a sample whose neighbours differ by more lies on an edge or in a texture
SHADING_DEGREES = (1, 1, 2, 2, 2, 4, 4, 4)  # of the polynomial that follows the shading, in each round of its fit
BORDER_ROUNDS = 2
LEAST_FIT_SAMPLES = 20
RIDGE = 1e-5  # for each sample; it holds the polynomial down where no backing shows
NOISE_PER_MEDIAN = np.array([1.5, 1.1])  # the spread for a median departure of 1, in brightness and in hue
COLOURFUL = 25  # a backing whose channels differ by this much is twice as likely as a grey one
STROKE_PX = 7  # a dark mark is writing if it is thinner than this,
STROKE_LEVELS = 40  # and this much darker than its ground
WRITTEN_SHARE = 0.01  # a colour with this much writing on it is half as likely to be the backing
LEAST_HUE_STEP = 6  # a scanner's fringes and JPEG leave less than this
LEAST_WHITE = 200
FAINT_BRIGHTNESS = 35
FOREIGN = 24  # a colour this far from the backing's, in any light, is something else
DEEPEST_SHADOW = 0.4  # of the backing's brightness
BRIGHTEST_GLARE = 1.15
_LUMA = np.array([0.3, 0.59, 0.11], np.float32)
_BLACK_LEVEL = 8  # added to a colour before dividing by it


@dataclass(frozen=True)
class Backing:
    colours: np.ndarray  # (height, width, 3): the bare backing, under the pieces too
    noise: np.float32  # its spread in brightness
    border_share: float  # of the scan's border, where it shows


class _Departure(NamedTuple):
    brighter: np.ndarray  # than the backing
    hue: np.ndarray  # how far from being the same backing in more or less light


class _Fit(NamedTuple):
    surface: np.ndarray  # the backing's colour at each sample
    noise: np.float32
    shows: np.ndarray  # which samples lie on the surface


def find_backing(soft: np.ndarray, beside_pieces: np.ndarray) -> Backing | None:
    """The plain colour that runs round the border of a slightly blurred scan, or None if no colour does.

    In a frame or on a mount, it is the colour that shows `beside_pieces`, which is a mask.
    """
    samples = _sample(soft).astype(np.float32)
    calm = _are_calm(_sample(local_range(cv2.cvtColor(soft, cv2.COLOR_RGB2GRAY))))
    border = np.ones(calm.shape, bool)
    border[BORDER_DEPTH:-BORDER_DEPTH, BORDER_DEPTH:-BORDER_DEPTH] = False
    best = _best_fit(soft, samples, calm, border)
    beside = _sample(beside_pieces) > 0
    if beside.sum() >= LEAST_FIT_SAMPLES and not (best and best.shows[beside].mean() > LEAST_BESIDE_SHARE):
        mount = _best_fit(soft, samples, calm, beside)
        if mount and mount.shows[beside].mean() > MOUNT_BESIDE_SHARE and _writing(mount, _colours_written_on(soft)) < 1:
            return _as_backing(mount, beside, soft)
    return best and _as_backing(best, border, soft)


def _best_fit(soft: np.ndarray, samples: np.ndarray, calm: np.ndarray, border: np.ndarray) -> _Fit | None:
    fits = [_fit_shading(samples, calm, border, colour) for colour in _border_colours(samples, calm, border)]
    if len(fits) < 2:
        return next(iter(fits), None)
    written_on = _colours_written_on(soft)
    return max(fits, key=lambda fit: _likelihood(fit, border, written_on))


def _as_backing(best: _Fit, border: np.ndarray, soft: np.ndarray) -> Backing:
    colours = cv2.resize(np.clip(best.surface + 0.5, 0, 255).astype(np.uint8), soft.shape[1::-1])
    return Backing(colours, best.noise, best.shows[border].mean())


def _sample(picture: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    step_px = max(round(np.sqrt(height * width) / SAMPLES_ACROSS), 1)
    size = [max(side // step_px, BORDER_DEPTH + 1) for side in (width, height)]
    return cv2.resize(picture, size, interpolation=cv2.INTER_NEAREST_EXACT)


def _are_calm(ranges: np.ndarray) -> np.ndarray:
    """Whether each sample's surroundings are about as even as those of the calmest fifth."""
    return ranges <= min(2 * np.percentile(ranges, 20) + 3, MOST_CALM_RANGE)


def _departure(colours: np.ndarray, backing: np.ndarray) -> _Departure:
    difference = colours - backing
    brighter = difference @ _LUMA
    from_light = brighter[..., None] * (backing + _BLACK_LEVEL) / (backing @ _LUMA + _BLACK_LEVEL)[..., None]
    hue = np.sqrt((difference - from_light) ** 2 @ np.full(3, 1 / 3, np.float32))
    return _Departure(brighter, hue)


def _are_alike(colours: np.ndarray) -> np.ndarray:
    """For each colour and each other, whether they could be one backing in nearly the same light."""
    departure = _departure(colours[:, None], colours[None])
    return (np.abs(departure.brighter) < 5 + 0.06 * colours @ _LUMA) & (departure.hue < 8)


def differ_in_hue(colours: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether each colour could not be the other one in any light."""
    is_far = np.abs(colours - other).max(-1) > FOREIGN  # near black, hue means nothing
    return is_far & (_departure(colours, other).hue > LEAST_HUE_STEP)


def untinting(backing: np.ndarray, paper: np.ndarray) -> np.ndarray:
    """A matrix for `cv2.transform`: to 255 for the paper in any light and for black ink, and to 0 for the backing."""
    along_paper = paper / np.linalg.norm(paper)
    tint = backing - (backing @ along_paper) * along_paper
    return np.r_[-255 * tint / (tint @ tint), 255][None]


def is_told_only_by_hue(backing: np.ndarray, paper: np.ndarray) -> bool:
    """As a pale card is from white paper. The writing is then a far stronger edge than the paper's own."""
    is_white = np.ptp(paper) < FOREIGN and paper.min() > LEAST_WHITE
    return bool(is_white and differ_in_hue(backing, paper) and abs((backing - paper) @ _LUMA) < FAINT_BRIGHTNESS)


def are_distinct(colours: np.ndarray, backing: np.ndarray) -> np.ndarray:
    """Whether each colour is too far from a backing to be more of it, in another light."""
    departure = _departure(colours, backing)
    return (np.abs(departure.brighter) > 12 + 0.2 * backing @ _LUMA) | (departure.hue > 16)


def _border_colours(samples: np.ndarray, calm: np.ndarray, border: np.ndarray) -> Iterator[np.ndarray]:
    """The plain colours that take up much of the border, commonest first."""
    stride = max(border.sum() // BORDER_SAMPLES, 1)
    least_count = max(LEAST_BORDER_SHARE * border.sum() / stride, 1)
    remaining = samples[border & calm][::stride]
    for _ in range(MOST_COLOURS):
        if len(remaining) < least_count:
            return
        alike = _are_alike(remaining)
        commonest = alike[:, alike.sum(0).argmax()]
        if commonest.sum() < least_count:
            return
        colour = np.median(remaining[commonest], axis=0)
        yield colour
        remaining = remaining[are_distinct(remaining, colour)]


@lru_cache(maxsize=8)
def _polynomial_terms(height: int, width: int, degree: int) -> np.ndarray:
    """(samples, terms), with the constant first."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in (height, width)), indexing="ij")
    terms = [x**i * y**j for i in range(degree + 1) for j in range(degree + 1 - i)]
    return np.stack(terms, -1).reshape(height * width, -1)


def _first_noise(colour: np.ndarray) -> np.ndarray:
    """A guess at the spread in brightness and in hue, before any is measured."""
    return np.array([1.5 + 0.015 * colour @ _LUMA, 2.0])


def _are_within_noise(departure: _Departure, noise: np.ndarray) -> np.ndarray:
    most_brighter, most_hue = 3 * noise + 1
    return (np.abs(departure.brighter) < most_brighter) & (departure.hue < most_hue)


def _fit_shading(samples: np.ndarray, calm: np.ndarray, border: np.ndarray, colour: np.ndarray) -> _Fit:
    """A smooth surface through the samples of about `colour`. Each round fits it to those that lay on the last.

    The first rounds keep to the border, or paper of nearly the backing's colour would draw the surface to itself.
    """
    height, width = calm.shape
    colours = samples.reshape(-1, 3)
    surface = np.broadcast_to(colour, colours.shape)
    noise = _first_noise(colour)
    for number, degree in enumerate(SHADING_DEGREES):
        shows = _are_within_noise(_departure(colours, surface), noise)
        used = np.flatnonzero(shows & calm.ravel() & (border.ravel() | (number >= BORDER_ROUNDS)))
        if len(used) < LEAST_FIT_SAMPLES:
            break
        surface = _ridge_fit(_polynomial_terms(height, width, degree), colours, used)
        noise = NOISE_PER_MEDIAN * np.median(np.abs(_departure(colours[used], surface[used])), axis=1)
    brightness_noise, _ = noise.astype(np.float32)
    return _Fit(surface.reshape(samples.shape), brightness_noise, shows.reshape(height, width))


def _ridge_fit(terms: np.ndarray, colours: np.ndarray, used: np.ndarray) -> np.ndarray:
    known = terms[used].astype(float)
    ridge = np.diag([0] + [len(used) * RIDGE] * (terms.shape[1] - 1))
    coefficients = np.linalg.solve(known.T @ known + ridge, known.T @ colours[used])
    return (terms @ coefficients).astype(np.float32)


def _colours_written_on(soft: np.ndarray) -> np.ndarray:
    """For each sample, the colour round the stroke that it lies on; NaN if it lies on none."""
    ground = _sample(cv2.morphologyEx(soft, cv2.MORPH_CLOSE, square(STROKE_PX))).astype(np.float32)
    is_stroke = (ground - _sample(soft)).min(2, keepdims=True) > STROKE_LEVELS
    return np.where(is_stroke, ground, np.float32(np.nan))


def _writing(fit: _Fit, written_on: np.ndarray) -> float:
    """How much there is on this surface, in units of `WRITTEN_SHARE`."""
    is_written_on = np.abs(written_on - fit.surface).max(2) < FOREIGN
    return float(is_written_on.sum() / max(fit.shows.sum(), 1) / WRITTEN_SHARE)


def _likelihood(fit: _Fit, border: np.ndarray, written_on: np.ndarray) -> float:
    """Pieces can take up more of the border than their card does; but card is coloured, and paper is written on."""
    colourfulness = np.ptp(fit.surface.mean((0, 1))) / COLOURFUL
    return fit.shows[border].mean() * fit.shows.mean() * (1 + colourfulness) / (1 + _writing(fit, written_on))


@njit(cache=True, fastmath=True)
def compare_with_backing(soft: np.ndarray, backing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each pixel is from the backing's colour, and (255) where no shadow or glare could account for that."""
    departure = np.empty(soft.shape[:2], np.uint8)
    foreign = np.zeros(soft.shape[:2], np.uint8)
    for y in range(soft.shape[0]):
        for x in range(soft.shape[1]):
            bare_red = float(backing[y, x, 0])
            bare_green = float(backing[y, x, 1])
            bare_blue = float(backing[y, x, 2])
            red = float(soft[y, x, 0])
            green = float(soft[y, x, 1])
            blue = float(soft[y, x, 2])
            departure[y, x] = max(abs(red - bare_red), abs(green - bare_green), abs(blue - bare_blue))
            if departure[y, x] <= FOREIGN:
                continue
            along_bare = red * bare_red + green * bare_green + blue * bare_blue
            bare_squared = bare_red * bare_red + bare_green * bare_green + bare_blue * bare_blue
            light = min(max(along_bare / (bare_squared + 1), DEEPEST_SHADOW), BRIGHTEST_GLARE)
            left_over = max(abs(red - light * bare_red), abs(green - light * bare_green), abs(blue - light * bare_blue))
            if left_over > FOREIGN:
                foreign[y, x] = 255
    return departure, foreign
