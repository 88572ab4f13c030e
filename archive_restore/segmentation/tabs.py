"""Takes a piece off the tab of tissue or tape that holds it. A tab lets the backing through, so it is the fainter."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.models.plate_kinds import Kind
from archive_restore.segmentation.morphology import above, disc
from archive_restore.segmentation.plate_survey import Plate
from archive_restore.segmentation.regions import LEAST_REGION_PX, Region, connected_regions

SURE_PIECE_CHANCE = 0.8  # the surveyor's, over the whole thing: with this much it has no tab
MOST_PIECE_CHANCE = 0.55  # over the tab alone
LEAST_TAB_CHANCE = 0.2
DARK_BACKING = 100  # levels; on a paler one a tab hardly shows, and what is faint is a piece's own white paper
MOST_WIDTH_RATIO = 1.4  # of a tab, over its piece's length
FIBRE_PX = 5  # a median this wide evens out a tissue's fibres
MOST_FAINTNESS = 0.65  # of the tab's departure from the backing, over the piece's
INK_PX = 5  # the radius of the disc that closes writing at the piece's edge
LEAST_BAND_FILL = 0.6  # of its rectangle: a tab is cut straight
LEAST_SOLIDITY = 0.7  # of its convex hull: a piece is a solid thing, and writing on faint paper is not
LEAST_PIECE_SHARE = 0.08  # of the two together


class Tabbed(NamedTuple):
    piece: Region
    tab: Region


def _largest(mask: np.ndarray, region: Region) -> Region | None:
    """Of the parts of a mask that lies over the region's own."""
    parts = connected_regions(mask, LEAST_REGION_PX, region.left, region.top)
    return max(parts, key=lambda part: part.area_px, default=None)


def _stronger_part(plate: Plate, region: Region) -> np.ndarray | None:
    """A mask over the region's, or None if all of it stands out about equally."""
    departure = cv2.medianBlur(region.crop(plate.departure), FIBRE_PX)
    levels = departure[cv2.erode(region.mask, disc(2)) > 0]
    if not len(levels):
        return None
    threshold, _ = cv2.threshold(levels, 0, 255, cv2.THRESH_OTSU)
    is_strong = levels > threshold
    if not 0 < is_strong.mean() < 1 or np.median(levels[~is_strong]) > MOST_FAINTNESS * np.median(levels[is_strong]):
        return None
    strong = np.pad(cv2.morphologyEx(above(departure, threshold), cv2.MORPH_OPEN, disc(2)), INK_PX)
    closed = cv2.morphologyEx(strong, cv2.MORPH_CLOSE, disc(INK_PX))[INK_PX:-INK_PX, INK_PX:-INK_PX].copy()
    outlines, _ = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(closed, outlines, -1, 255, cv2.FILLED) & region.mask


def _look_the_part(piece: Region, tab: Region) -> bool:
    _, (width, length), _ = cv2.minAreaRect(tab.outline)
    is_band = tab.area_px > LEAST_BAND_FILL * width * length
    is_narrow = min(width, length) < MOST_WIDTH_RATIO * max(cv2.minAreaRect(piece.outline)[1])
    is_solid = piece.solidity > LEAST_SOLIDITY
    is_large = piece.area_px > LEAST_PIECE_SHARE * (piece.area_px + tab.area_px)
    return is_band and is_narrow and is_solid and is_large


def _is_seen_as_a_tab(chances: np.ndarray) -> bool:
    return bool(chances[Kind.PIECE] < MOST_PIECE_CHANCE and chances[Kind.TAB] > LEAST_TAB_CHANCE)


def off_its_tab(plate: Plate, region: Region) -> Tabbed | None:
    """None if it has none."""
    is_on_a_dark_backing = region.box().within(plate.backing.colours).mean() < DARK_BACKING
    if not is_on_a_dark_backing or plate.overview.chances_of(region)[Kind.PIECE] > SURE_PIECE_CHANCE:
        return None
    strong = _stronger_part(plate, region)
    if strong is None:
        return None
    tab = _largest(cv2.morphologyEx(region.mask & ~strong, cv2.MORPH_OPEN, disc(INK_PX)), region)
    if not tab or not _is_seen_as_a_tab(plate.overview.chances_of(tab)):
        return None
    rest = cv2.drawContours(
        region.mask.copy(), [tab.outline], 0, 0, cv2.FILLED, offset=(tab.left - region.left, tab.top - region.top)
    )
    piece = _largest(cv2.morphologyEx(rest, cv2.MORPH_OPEN, disc(INK_PX)) | strong, region)
    return Tabbed(piece, tab) if piece and _look_the_part(piece, tab) else None
