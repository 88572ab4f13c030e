"""What is shaped like a ruler, a colour chart or a label. They are made things, with straight sides at right angles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.segmentation.morphology import above, as_complex, depth_px, local_range
from archive_restore.segmentation.regions import Region, connected_regions

PIECE = ""
RULER = "ruler"
COLOUR_CHART = "colour chart"
LABEL = "label"

BOX_PERCENTILES = (3, 97)  # ticks and patches of the backing's colour leave notches, so the box ignores outliers
LEAST_SIDES_PX = 65  # short plus long; at a smaller size, any piece looks straight
LEAST_BOX_FILL = 0.55
MOST_PLATE_SHARE = 0.6  # of any made thing
LABEL_SHARE = 0.1  # of the plate, at most
RULER_ELONGATION = 3.5  # at least
SHRED_ELONGATION = 22  # anything longer came from a shredder,
SHRED_SPAN = 0.9  # if it also spans this much of the plate


class _Straightness(NamedTuple):
    """How much of a box's sides an outline must run along."""

    worst_side: float
    mean: float


RULER_STRAIGHTNESS = _Straightness(worst_side=0.4, mean=0.72)
CARD_STRAIGHTNESS = _Straightness(worst_side=0.6, mean=0.82)
TWO_SIDES_STRAIGHTNESS = 0.5  # any made thing has two sides this straight
CRISP_STRAIGHTNESS = 0.9  # on every side

COLOUR_SAMPLES = 4000  # at most, about
FLAT_LEVELS = 14  # a pixel whose neighbours differ by less lies in a flat patch
PLAIN_LEVELS = 20  # a pixel this near the object's median has its ground colour
PLAIN_SHARE = 0.45  # a label has more of its ground colour than this, and a chart of greys less
PICTURED_SHARE = 0.25
CHART_FLAT_SHARE = 0.2
GREY_CHART_FLAT_SHARE = 0.7
VIVID_LEVELS = 60  # between a colour's highest and lowest channel
HUE_BIN = 23  # of OpenCV's 180, which makes eight hues
HUE_SHARE = 0.012  # of the object, for a hue to count
CHART_HUES = 5
CRISP_CHART_HUES = 4
LEAST_PATCHES = 8
LEAST_PATCH_PX = 50
PATCH_BOX_FILL = 0.85

INK_LEVELS = 50  # from the ground colour
EDGE_PX = 2  # where the backing's colour may still show
MARGIN_SHARE = 0.04  # of a label's shorter side
TICK_LEVELS = 40
LEAST_TICKS = 15
LEAST_INK_SHARE = 0.01
MOST_MARGIN_INK_SHARE = 0.004

ALIKE_LOG_SIZE = 0.45  # objects are alike if their sides differ by less than this,
ALIKE_LEVELS = 40  # and their colours by less than this
SAME_LOG_SIZE = 0.25  # or by less than this, in any colours
LEAST_SHREDS = 8  # of one colour and width, whatever their lengths
LEAST_ALIKE = 3
ALIKE_AREA_SHARE = 0.5  # of all the objects


@dataclass(frozen=True)
class _Rectangle:
    """The box that an outline follows."""

    short_px: float
    long_px: float
    straightness: np.ndarray  # (4,), ascending: how much of each side the outline runs along

    def is_as_straight_as(self, least: _Straightness) -> bool:
        return bool(self.straightness[0] > least.worst_side and self.straightness.mean() > least.mean)


@dataclass(frozen=True)
class _Look:
    kind: str  # as it seems when seen alone
    rectangle: _Rectangle
    area_px: int
    colour: np.ndarray
    is_pictured: bool
    has_margins: bool


class Shape(NamedTuple):
    kind: str
    colour: np.ndarray
    is_one_of_many: bool
    is_pictured: bool  # it has neither a plain ground nor flat patches, as all equipment has
    has_margins: bool  # it is written on, but nowhere near its edge; the writing on a piece runs off it


def classify(picture: np.ndarray, regions: Sequence[Region]) -> list[Shape]:
    """What each region of a plate is shaped like. Like objects that make up most of it are pieces, however square."""
    looks = [_look_at(picture, region) for region in regions]
    log_sides = np.log([(look.rectangle.short_px, look.rectangle.long_px) for look in looks])
    colours = np.array([look.colour for look in looks])
    areas_px = np.array([look.area_px for look in looks])
    shapes = []
    for look, own_log_sides in zip(looks, log_sides, strict=True):
        size_apart = np.abs(log_sides - own_log_sides).max(1)
        alike_in_colour = np.abs(colours - look.colour).max(1) < ALIKE_LEVELS
        alike = size_apart < np.where(alike_in_colour, ALIKE_LOG_SIZE, SAME_LOG_SIZE)
        is_one_of_many = alike.sum() >= LEAST_ALIKE and areas_px[alike].sum() > ALIKE_AREA_SHARE * areas_px.sum()
        cut_alike = alike_in_colour & (np.abs(log_sides[:, 0] - own_log_sides[0]) < SAME_LOG_SIZE)
        is_one_of_many |= cut_alike.sum() >= LEAST_SHREDS
        shapes.append(
            Shape(
                PIECE if is_one_of_many else look.kind,
                look.colour,
                bool(is_one_of_many),
                look.is_pictured,
                look.has_margins,
            )
        )
    return shapes


def _look_at(picture: np.ndarray, region: Region) -> _Look:
    plate_px = picture.shape[0] * picture.shape[1]
    rectangle = _fit_rectangle(region.outline)
    pixels = region.crop(picture)
    colours = _sample(pixels, region)
    median_colour = np.median(colours, axis=0)
    flat_share = (_sample(local_range(pixels), region).max(1) < FLAT_LEVELS).mean()
    plain_share = (np.abs(colours - median_colour).max(1) < PLAIN_LEVELS).mean()
    kind = PIECE
    if _may_be_made(rectangle, region.area_px, plate_px):
        kind = _kind_of_made_thing(rectangle, region.area_px, plate_px, _Face(colours, flat_share, plain_share))
    is_pictured = bool(max(flat_share, plain_share) < PICTURED_SHARE)
    has_margins = plain_share > PLAIN_SHARE and _has_margins(pixels, region, median_colour, rectangle.short_px)
    return _Look(kind, rectangle, region.area_px, median_colour, is_pictured, bool(has_margins))


def _has_margins(pixels: np.ndarray, region: Region, ground: np.ndarray, short_px: float) -> bool:
    ink = ~cv2.inRange(pixels, ground - INK_LEVELS, ground + INK_LEVELS)
    depths_px = depth_px(region.mask)
    within = above(depths_px, EDGE_PX)
    middle = above(depths_px, EDGE_PX + max(MARGIN_SHARE * short_px, 1))
    is_written_on = cv2.mean(ink, middle)[0] > 255 * LEAST_INK_SHARE
    return is_written_on and cv2.mean(ink, within & ~middle)[0] < 255 * MOST_MARGIN_INK_SHARE


def _sample(pixels: np.ndarray, region: Region) -> np.ndarray:
    step = int((region.area_px / COLOUR_SAMPLES) ** 0.5) + 1
    return pixels[::step, ::step][region.mask[::step, ::step] > 0]


def _fit_rectangle(outline: np.ndarray) -> _Rectangle:
    _, _, degrees = cv2.minAreaRect(outline)
    points = as_complex(outline) * np.exp(-1j * np.radians(degrees))
    (left, right), (top, bottom) = np.percentile([points.real, points.imag], BOX_PERCENTILES, axis=1).T
    width_px = right - left + 1
    height_px = bottom - top + 1
    short_px, long_px = sorted((width_px, height_px))
    reach_px = 1.2 + 0.012 * short_px  # how far from a side the outline may stray
    shares = [_length_covered(points.imag[np.abs(points.real - x) < reach_px]) / height_px for x in (left, right)]
    shares += [_length_covered(points.real[np.abs(points.imag - y) < reach_px]) / width_px for y in (top, bottom)]
    return _Rectangle(short_px, long_px, np.sort(shares))


def _length_covered(positions_px: np.ndarray) -> int:
    """Counted in steps of two pixels, since the points of a slanting outline lie more than one apart."""
    return len(np.unique(positions_px // 2)) * 2


def _may_be_made(rectangle: _Rectangle, area_px: int, plate_px: int) -> bool:
    has_two_straight_sides = rectangle.straightness[-2] > TWO_SIDES_STRAIGHTNESS
    is_large_enough = rectangle.short_px + rectangle.long_px > LEAST_SIDES_PX
    fills_its_box = area_px > LEAST_BOX_FILL * rectangle.short_px * rectangle.long_px
    return has_two_straight_sides and is_large_enough and fills_its_box and area_px < MOST_PLATE_SHARE * plate_px


class _Face(NamedTuple):
    colours: np.ndarray  # (n, 3): a sample
    flat_share: float
    plain_share: float


def _kind_of_made_thing(rectangle: _Rectangle, area_px: int, plate_px: int, face: _Face) -> str:
    if _has_colour_patches(rectangle, face):
        return COLOUR_CHART
    if rectangle.long_px > max(SHRED_ELONGATION * rectangle.short_px, SHRED_SPAN * plate_px**0.5):
        return PIECE
    is_card = rectangle.is_as_straight_as(CARD_STRAIGHTNESS) and area_px < LABEL_SHARE * plate_px
    if is_card and face.flat_share > GREY_CHART_FLAT_SHARE and face.plain_share < PLAIN_SHARE:
        return COLOUR_CHART
    if rectangle.is_as_straight_as(RULER_STRAIGHTNESS) and rectangle.long_px > RULER_ELONGATION * rectangle.short_px:
        return RULER
    if is_card and face.plain_share > PLAIN_SHARE:
        return LABEL
    return PIECE


def _has_colour_patches(rectangle: _Rectangle, face: _Face) -> bool:
    least_hues = CRISP_CHART_HUES if rectangle.straightness[0] > CRISP_STRAIGHTNESS else CHART_HUES
    return face.flat_share > CHART_FLAT_SHARE and _hue_count(face.colours) >= least_hues


def shows_ticks(picture: np.ndarray, region: Region, ground: np.ndarray) -> bool:
    """Whether it bears many separate marks, which a tab of tissue does not."""
    ink = ~cv2.inRange(region.crop(picture), ground - TICK_LEVELS, ground + TICK_LEVELS)
    return cv2.connectedComponents(ink & above(depth_px(region.mask), EDGE_PX))[0] > LEAST_TICKS


def shows_a_chart(picture: np.ndarray, region: Region) -> bool:
    """Whether it has many flat rectangles of one size, in many hues. Its own outline may be anything."""
    pixels = region.crop(picture)
    flat = cv2.inRange(local_range(pixels), (0, 0, 0), (FLAT_LEVELS,) * 3) & region.mask
    patches = [part for part in connected_regions(flat, LEAST_PATCH_PX) if _is_rectangle(part)]
    if len(patches) < LEAST_PATCHES:
        return False
    log_areas = np.log([patch.area_px for patch in patches])
    are_usual = np.abs(log_areas - np.median(log_areas)) < ALIKE_LOG_SIZE
    colours = np.array([cv2.mean(patch.crop(pixels), patch.mask)[:3] for patch in patches]).astype(np.uint8)
    return are_usual.sum() >= LEAST_PATCHES and _hue_count(colours[are_usual]) >= CRISP_CHART_HUES


def _is_rectangle(region: Region) -> bool:
    _, (width, height), _ = cv2.minAreaRect(region.outline)
    return cv2.contourArea(region.outline) > PATCH_BOX_FILL * width * height


def _hue_count(colours: np.ndarray) -> int:
    vivid = np.ptp(colours, axis=1) > VIVID_LEVELS
    hues = cv2.cvtColor(colours[None], cv2.COLOR_RGB2HSV)[0, vivid, 0]
    return int((np.bincount(hues // HUE_BIN) > HUE_SHARE * len(colours)).sum())
