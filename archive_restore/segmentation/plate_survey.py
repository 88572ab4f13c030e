"""What lies on a plate's backing, as seen on a small copy of the scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from archive_restore.models.plate_kinds import Kind
from archive_restore.segmentation.backing import FOREIGN, Backing, compare_with_backing, find_backing
from archive_restore.segmentation.detections import PlateNetworks, check_count
from archive_restore.segmentation.morphology import HALF_COVERED, above, depth_px, opened, square
from archive_restore.segmentation.overview import Overview, look_over
from archive_restore.segmentation.regions import (
    LEAST_RADIUS_PX,
    LEAST_REGION_PX,
    Region,
    connected_regions,
    fill_false_holes,
    part_at_necks,
)
from archive_restore.segmentation.shred_sheets import shreds_in
from archive_restore.segmentation.surround import find_surround

WIDE_PX = 7  # a stretch this wide that is bare, or of quite another colour, overrules the segmenter
SURE_COVER = 245  # of 255: the segmenter is believed at this, whatever the surveyor says
NARROW_PX = 5  # or this wide, where the surveyor sees a piece
BARE_LEVELS = 1  # from the backing's colour, at most
INK_LEVELS = 16  # past the backing's noise: writing or paint
PAPER_LEVELS = 3  # past the backing's noise: white paper under a white lid
LEAST_PAPER_PX = 1500
SHADOW_PX = 4  # the rim of such paper may be its shadow,
SHADOW_COVER = 30  # which the segmenter gives less cover than this
LEAST_MISSED_SHARE = 0.02  # of the paper
LEAST_WRITTEN_SHARE = 0.03  # of what was missed; a stain or a shadow has no writing
MOST_BACKING_CHANCE = 0.3
LEAST_CRUMB_RADIUS_PX = 2.8  # bold writing is as thick as this,
LEAST_CRUMB_PX = 40
CRUMB_SOLIDITY = 0.6  # but fills less of its convex hull
CRUMB_CHANCE = 0.6  # the surveyor's, that it is a piece
SHARP_RISE = 170  # of 255: how much the cover rises across a clear edge,
RISE_WITHIN_PX = 5  # within this distance
SHARP_SHARE = 0.5  # of an outline that is a clear edge: enough for a piece,
CLEAN_SHARE = 0.85  # and beyond doubt,
CLEAN_BORDER_SHARE = 0.15  # if less than this of it is the scan's border
HALO_PX = 6  # round an object, where a mark may be its shadow
MOTTLED = 2.5  # levels of noise; a backing is plainer than this, and the ground of a painting is not
FAINTLY_MOTTLED = 0.3  # a ground with this much noise is in doubt too,
SURE_BORDER_SHARE = 0.5  # unless it takes up this much of the border
LEAST_CLEAN_SHARE = 0.3  # of all that shows on a doubtful ground, for that to be a backing,
NEGLIGIBLE_SHARE = 0.002  # give or take this much of the plate
WRITTEN_SHARE = 0.012  # of the plate: with more loose marks than this it is a page,
WRITTEN_PER_OBJECT_AREA = 0.6  # if they also come to this much of its objects' area


@dataclass(frozen=True)
class Plate:
    """The small copy, and what is known of each of its pixels."""

    picture: np.ndarray
    backing: Backing
    departure: np.ndarray  # from the backing's colour, in levels
    covered: np.ndarray  # 0 to 255
    surround: np.ndarray  # a mask of what shows round the backing
    overview: Overview

    def stands_out(self, levels: int) -> np.ndarray:
        return above(self.departure, levels + 4 * float(self.backing.noise))


def survey_plate(small: np.ndarray, networks: PlateNetworks) -> Plate | None:
    """None if it has no backing. The segmenter settles only what is in doubt."""
    soft = cv2.blur(small, (3, 3))
    overview = look_over(small, networks.survey)
    backing = find_backing(soft, overview.beside_pieces())
    if not backing:
        return None
    segmented = networks.cover(small, backing.colours)
    segmented &= ~(overview.far_from_things() & ~above(segmented, SURE_COVER))  # grain, glare and tape
    departure, foreign = compare_with_backing(soft, backing.colours)
    surely_bare = opened(cv2.compare(departure, BARE_LEVELS, cv2.CMP_LE), WIDE_PX)
    solid = opened(foreign | above(segmented, HALF_COVERED), WIDE_PX)
    solid |= opened(foreign, NARROW_PX) & overview.on_pieces()
    surely_covered = foreign & cv2.erode(solid, square(3))
    covered = (segmented & ~surely_bare) | surely_covered
    surround = find_surround(soft, bare=~(above(covered, HALF_COVERED) | foreign) | ~above(departure, FOREIGN))
    plate = Plate(small, backing, departure & ~surround, covered & ~surround, surround, overview)
    _cover_faint_paper(plate)
    return plate


def _cover_faint_paper(plate: Plate) -> None:
    """The segmenter takes dense writing on paper of nearly the backing's colour for writing on the backing itself."""
    off_backing = opened(plate.stands_out(PAPER_LEVELS), NARROW_PX)
    for region in connected_regions(off_backing, LEAST_PAPER_PX):
        covered = region.crop(plate.covered)
        departure = region.crop(plate.departure)
        deep = cv2.erode(region.mask, square(2 * SHADOW_PX + 1))
        missed = Region(deep & ~above(covered, HALF_COVERED), region.left, region.top)
        if missed.area_px < LEAST_MISSED_SHARE * region.area_px or np.median(departure[deep > 0]) > FOREIGN:
            continue
        is_written_on = (departure[missed.mask > 0] > 2 * FOREIGN).mean() > LEAST_WRITTEN_SHARE
        if is_written_on and plate.overview.chances_of(missed)[Kind.BACKING] < MOST_BACKING_CHANCE:
            paper = deep | (cv2.erode(region.mask, square(3)) & above(covered, SHADOW_COVER))
            region.box().within(plate.covered)[:] |= paper[1:-1, 1:-1]


def find_objects(plate: Plate) -> list[Region]:
    hole_tolerance = float(1.1 + 1.5 * plate.backing.noise)  # levels within which a hole shows the very backing
    mask = fill_false_holes(above(plate.covered, HALF_COVERED), plate.departure, hole_tolerance)
    if shreds := shreds_in(mask, marked=plate.stands_out(INK_LEVELS), surround=plate.surround):
        check_count(len(shreds))
        return [shred for shred in shreds if depth_px(shred.mask).max() >= LEAST_RADIUS_PX]
    regions = list(connected_regions(mask, LEAST_CRUMB_PX))
    check_count(sum(region.area_px >= LEAST_REGION_PX for region in regions))
    return [part for region in regions for part in part_at_necks(region) or _as_a_crumb(plate, region)]


def _as_a_crumb(plate: Plate, region: Region) -> list[Region]:
    """What is too thin to be told from dust or writing by its shape is a piece only if the surveyor sees one."""
    is_solid = depth_px(region.mask).max() >= LEAST_CRUMB_RADIUS_PX and region.solidity > CRUMB_SOLIDITY
    return [region] if is_solid and plate.overview.chances_of(region)[Kind.PIECE] > CRUMB_CHANCE else []


def sharp_shares(plate: Plate, regions: Sequence[Region]) -> np.ndarray:
    """How much of each outline is a clear edge. Round a stain or a reflection, the segmenter fades over a wide band."""
    rise = cv2.morphologyEx(
        plate.covered, cv2.MORPH_GRADIENT, square(RISE_WITHIN_PX), borderType=cv2.BORDER_CONSTANT, borderValue=0
    )
    shares = []
    for region in regions:
        x, y = region.outline[:, 0].T
        shares.append((region.crop(rise)[y, x] > SHARP_RISE).mean())
    return np.array(shares)


def is_all_fragment(plate: Plate, regions: Sequence[Region], sharpness: np.ndarray) -> bool:
    """Whether the plain ground is the fragment's own: what shows on it is mostly writing or painting, not objects."""
    plate_px = plate.covered.size
    areas_px = np.array([region.area_px for region in regions])
    marks_px = _loose_marks_px(plate, regions)
    if marks_px > max(WRITTEN_SHARE * plate_px, WRITTEN_PER_OBJECT_AREA * areas_px[sharpness > SHARP_SHARE].sum()):
        return True
    if not _is_doubtful(plate.backing):
        return False
    lie_within = np.array([region.border_share(plate.picture) < CLEAN_BORDER_SHARE for region in regions], bool)
    clean_px = areas_px[(sharpness > CLEAN_SHARE) & lie_within].sum()
    if plate.overview.is_clearly_a_plate() and clean_px > LEAST_CLEAN_SHARE * plate.overview.piece_share() * plate_px:
        return False  # however much of the backing's grain stands out
    return bool(clean_px < LEAST_CLEAN_SHARE * (areas_px.sum() + marks_px) - NEGLIGIBLE_SHARE * plate_px)


def _loose_marks_px(plate: Plate, regions: Sequence[Region]) -> int:
    """The area of what stands out from the ground and is no part of any object."""
    objects = np.zeros_like(plate.departure)
    for region in regions:
        region.box().within(objects)[:] |= region.mask[1:-1, 1:-1]
    near_objects = cv2.dilate(objects, square(2 * HALO_PX + 1))
    return cv2.countNonZero(plate.stands_out(INK_LEVELS) & ~near_objects)


def _is_doubtful(backing: Backing) -> bool:
    if backing.noise > MOTTLED:
        return True
    return bool(backing.noise > FAINTLY_MOTTLED and backing.border_share < SURE_BORDER_SHARE)
