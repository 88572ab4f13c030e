"""Finds the pieces on a plate: roughly on a small copy, then exactly at full size."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from archive_restore.geometry.curves import signed_area
from archive_restore.geometry.raster import cover_polygon
from archive_restore.geometry.scale import are_strips
from archive_restore.segmentation.backing import Backing, compare_with_backing, find_backing
from archive_restore.segmentation.detections import Cover, Cutout, Detections, Note, check_count
from archive_restore.segmentation.edge_snapping import snap_to_edge
from archive_restore.segmentation.regions import (
    Region,
    components,
    disc,
    fill_false_holes,
    may_be_several,
    part_at_necks,
)
from archive_restore.segmentation.rulers_and_labels import look_at, name_equipment

SMALL_PIXELS = 1_000_000
MAX_SHRINK = 6
LEAST_RADIUS_PX = 4.5  # of the largest disc inside a piece, on the small copy; anything thinner is dust or writing
FRINGE_PX = 1.0
SHARP_SHARE, CLEAN_SHARE = 0.5, 0.85  # of an outline that is a clear edge: enough for a piece, and beyond doubt
MOTTLED = 2.5  # levels of noise; a backing is plainer than this, and the ground of a painting is not
STRIP_ASPECT = 8  # a scan this narrow has no room for a backing


def small_copy(pixels: np.ndarray) -> tuple[np.ndarray, int]:
    shrink = round((pixels.shape[0] * pixels.shape[1] / SMALL_PIXELS) ** 0.55)
    shrink = max(min(shrink, MAX_SHRINK, *pixels.shape[:2]), 1)
    height, width = (side // shrink for side in pixels.shape[:2])
    whole = pixels[: height * shrink, : width * shrink]
    if shrink > 3:  # averaging a quarter of the pixels is as good, and three times as fast
        whole = cv2.resize(whole, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA), shrink


@dataclass(frozen=True)
class _Plate:
    """The small copy, and what is known of each of its pixels."""

    picture: np.ndarray
    backing: Backing
    departure: np.ndarray  # from the backing's colour
    covered: np.ndarray

    def stands_out(self, levels: int) -> np.ndarray:
        return cv2.compare(self.departure, levels + 4 * float(self.backing.noise[0]), cv2.CMP_GT)

    def name(self, regions: list[Region]) -> list[str]:
        looks = [look_at(r.crop(self.picture), r.mask, r.contours[0], self.covered.size) for r in regions]
        return name_equipment(looks) if looks else []


def _survey(small: np.ndarray, cover: Cover) -> _Plate | None:
    """The segmenter settles what is in doubt; a wide stretch of bare backing, or of quite another colour, is not."""
    if not (backing := find_backing(soft := cv2.blur(small, (3, 3)))):
        return None
    covered, (departure, foreign) = cover(small, backing.colours), compare_with_backing(soft, backing.colours)
    bare = cv2.morphologyEx(cv2.compare(departure, 1, cv2.CMP_LE), cv2.MORPH_OPEN, _square(7))
    solid = cv2.morphologyEx(foreign | cv2.compare(covered, 127, cv2.CMP_GT), cv2.MORPH_OPEN, _square(7))
    return _Plate(small, backing, departure, covered & ~bare | foreign & cv2.erode(solid, _square(3)))


def _square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)


def _clear_rulers(plate: _Plate) -> list[tuple[Region, str]]:
    """Finds and erases rulers and charts. Parts of them look like backing, so they are sought in a generous mask."""
    generous = cv2.morphologyEx(plate.stands_out(5), cv2.MORPH_OPEN, _square(3))
    regions = list(components(generous, 0.004 * generous.size))
    found = [
        (region, kind) for region, kind in zip(regions, plate.name(regions), strict=True) if kind not in ("", "label")
    ]
    for region, _ in found:
        for known in (plate.covered, plate.departure):
            cv2.fillConvexPoly(
                known, cv2.convexHull(region.contours[0]) + np.array([region.left, region.top], np.int32), 0
            )
    return found


def _objects(plate: _Plate) -> list[Region]:
    mask = cv2.compare(plate.covered, 127, cv2.CMP_GT)
    mask = fill_false_holes(mask, plate.departure, 1.1 + 1.5 * plate.backing.noise[0], LEAST_RADIUS_PX)
    regions = list(components(mask, 4 * LEAST_RADIUS_PX**2))
    check_count(len(regions))
    return [part for region in regions for part in part_at_necks(region, LEAST_RADIUS_PX)]


def _sharp_shares(plate: _Plate, regions: list[Region]) -> np.ndarray:
    """How much of each outline is a clear edge. Round a stain or a reflection, the segmenter fades over a wide band."""
    rise = cv2.morphologyEx(
        plate.covered, cv2.MORPH_GRADIENT, _square(5), borderType=cv2.BORDER_CONSTANT, borderValue=0
    )
    return np.array([(r.crop(rise)[r.contours[0][:, 0, 1], r.contours[0][:, 0, 0]] > 170).mean() for r in regions])


def _is_all_fragment(plate: _Plate, regions: list[Region], sharp: np.ndarray) -> bool:
    """Whether the plain ground is the fragment's own: what shows on it is mostly writing or painting, not things."""
    things, areas = np.zeros_like(plate.departure), np.array([cv2.countNonZero(region.mask) for region in regions])
    for region in regions:
        region.inside(things)[:] |= region.mask[1:-1, 1:-1]
    written = cv2.countNonZero(plate.stands_out(16) & ~cv2.dilate(things, _square(13)))
    clean = (sharp > CLEAN_SHARE) & np.array([region.border_share(things) < 0.15 for region in regions], bool)
    doubtful = plate.backing.noise[0] > MOTTLED or (plate.backing.noise[0] > 0.3 and plate.backing.border_share < 0.5)
    painted = doubtful and areas[clean].sum() < 0.3 * (areas.sum() + written) - 0.002 * things.size
    return bool(painted or written > max(0.012 * things.size, 0.6 * areas[sharp > SHARP_SHARE].sum()))


def _flaw(region: Region, sharp: float, small: np.ndarray) -> str:
    if region.border_share(small) > 0.3 and cv2.countNonZero(region.mask) < 2 * LEAST_RADIUS_PX * len(
        region.contours[0]
    ):
        return "sliver along the scan's border"
    return "" if sharp > SHARP_SHARE else "patch with no clear edge"


def _cut(pixels: np.ndarray, plate: _Plate, region: Region, shrink: int) -> Cutout:
    if shrink == 1:  # the segmenter saw the scan's own pixels, and its edge is finer than any other
        inner, outer = (cv2.morphologyEx(region.mask, step, disc(1)) for step in (cv2.MORPH_ERODE, cv2.MORPH_DILATE))
        alpha = cv2.convertScaleAbs(cv2.subtract(region.crop(plate.covered), 48), alpha=1.6) & outer | inner
        return Cutout(np.ascontiguousarray(alpha[1:-1, 1:-1]), region.left + 1, region.top + 1, FRINGE_PX)
    curves, noise = [], 1.5 + 2 * float(plate.backing.noise[0])
    for number, contour in enumerate(region.contours):
        rough = (contour[:, 0] @ np.array([1, 1j]) + complex(region.left + 0.5, region.top + 0.5)) * shrink - (
            0.5 + 0.5j
        )
        if len(rough) >= 12:  # the piece lies to the left of its outline and of its holes alike
            curves.append(
                snap_to_edge(pixels, rough if (signed_area(rough) > 0) == (not number) else rough[::-1], shrink, noise)
            )
    x, y = curves[0].real, curves[0].imag
    left, top = max(round(x.min()), 0), max(round(y.min()), 0)
    width, height = min(round(x.max()) + 1, pixels.shape[1]) - left, min(round(y.max()) + 1, pixels.shape[0]) - top
    steps = np.concatenate([np.stack([np.roll(curve, 1), curve], 1) for curve in curves]) - complex(left, top)
    return Cutout(cover_polygon(steps, height, width), left, top, FRINGE_PX)


def _whole(pixels: np.ndarray) -> Detections:
    return Detections([Cutout(np.full(pixels.shape[:2], 255, np.uint8), 0, 0)])


def find_pieces(pixels: np.ndarray, small: np.ndarray, shrink: int, cover: Cover) -> Detections:
    """Nothing if the plate is empty; the whole scan if it has no backing."""
    if max(pixels.shape[:2]) > STRIP_ASPECT * min(pixels.shape[:2]) or not (plate := _survey(small, cover)):
        return _whole(pixels)
    rulers, regions = _clear_rulers(plate), _objects(plate)
    sharp = _sharp_shares(plate, regions)
    if _is_all_fragment(plate, regions, sharp):
        return _whole(pixels)
    kinds = [
        kind or _flaw(region, share, small)
        for region, kind, share in zip(regions, plate.name(regions), sharp, strict=True)
    ]
    found = Detections()
    for region, kind in [*rulers, *zip(regions, kinds, strict=True)]:
        if kind:
            found.notes.append(Note(kind, region.box(shrink), set_aside=True))
            continue
        found.cutouts.append(_cut(pixels, plate, region, shrink))
        strip = are_strips(shrink * np.hypot(*region.mask.shape), shrink**2 * cv2.countNonZero(region.mask))
        doubts = {
            "piece parted from one that it touches": region.parted,
            "piece that may be several that touch": may_be_several(region.contours[0]),
            "piece that runs off the scan": region.border_share(small) > 0 and not strip,  # they nearly all do
        }
        found.notes += [Note(what, region.box(shrink), set_aside=False) for what, holds in doubts.items() if holds]
    if not found.cutouts:
        found.note_whole("empty plate", pixels)
    return found
