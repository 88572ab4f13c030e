"""What lies on a plate's backing, as seen on a small copy of the scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from archive_restore.segmentation.backing import Backing, compare_with_backing, find_backing
from archive_restore.segmentation.detections import Cover, check_count
from archive_restore.segmentation.morphology import HALF_COVERED, above, opened, square
from archive_restore.segmentation.regions import (
    LEAST_REGION_PX,
    Region,
    connected_regions,
    fill_false_holes,
    part_at_necks,
)
from archive_restore.segmentation.rulers_and_labels import COLOUR_CHART, RULER, classify

WIDE_PX = 7  # a stretch this wide that is bare, or of quite another colour, overrules the segmenter
BARE_LEVELS = 1  # from the backing's colour, at most
FAINT_LEVELS = 5  # past the backing's noise: enough to show the whole of a ruler
INK_LEVELS = 16  # past the backing's noise: writing or paint
LEAST_RULER_SHARE = 0.004  # of the plate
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

    def stands_out(self, levels: int) -> np.ndarray:
        return above(self.departure, levels + 4 * float(self.backing.noise))


def survey_plate(small: np.ndarray, cover: Cover) -> Plate | None:
    """None if it has no backing. The segmenter settles only what is in doubt."""
    soft = cv2.blur(small, (3, 3))
    backing = find_backing(soft)
    if not backing:
        return None
    segmented = cover(small, backing.colours)
    departure, foreign = compare_with_backing(soft, backing.colours)
    surely_bare = opened(cv2.compare(departure, BARE_LEVELS, cv2.CMP_LE), WIDE_PX)
    solid = opened(foreign | above(segmented, HALF_COVERED), WIDE_PX)
    surely_covered = foreign & cv2.erode(solid, square(3))
    return Plate(small, backing, departure, (segmented & ~surely_bare) | surely_covered)


def find_rulers_and_charts(plate: Plate) -> list[tuple[Region, str]]:
    """Each with its kind. Parts of them look like backing, so they are sought in a generous mask."""
    generous = opened(plate.stands_out(FAINT_LEVELS), 3)
    regions = list(connected_regions(generous, LEAST_RULER_SHARE * generous.size))
    kinds = classify(plate.picture, regions)
    return [(region, kind) for region, kind in zip(regions, kinds, strict=True) if kind in (RULER, COLOUR_CHART)]


def erase(plate: Plate, region: Region) -> None:
    """Makes all within its convex hull bare backing."""
    hull = cv2.convexHull(region.outline) + np.array([region.left, region.top], np.int32)
    cv2.fillConvexPoly(plate.covered, hull, 0)
    cv2.fillConvexPoly(plate.departure, hull, 0)


def find_objects(plate: Plate) -> list[Region]:
    hole_tolerance = float(1.1 + 1.5 * plate.backing.noise)  # levels within which a hole shows the very backing
    mask = fill_false_holes(above(plate.covered, HALF_COVERED), plate.departure, hole_tolerance)
    regions = list(connected_regions(mask, LEAST_REGION_PX))
    check_count(len(regions))
    return [part for region in regions for part in part_at_necks(region)]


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
