"""Finds the pieces on a plate: roughly on a small copy, then exactly at full size."""

from __future__ import annotations

import cv2
import numpy as np

from archive_restore.geometry.curves import signed_area
from archive_restore.geometry.elongation import are_long_and_narrow
from archive_restore.geometry.raster import cover_polygon
from archive_restore.segmentation.detections import Cover, Cutout, Detections, Note
from archive_restore.segmentation.edge_snapping import snap_to_edge
from archive_restore.segmentation.morphology import as_complex, closed_steps, disc
from archive_restore.segmentation.plate_survey import (
    SHARP_SHARE,
    Plate,
    erase,
    find_objects,
    find_rulers_and_charts,
    is_all_fragment,
    sharp_shares,
    survey_plate,
)
from archive_restore.segmentation.regions import LEAST_RADIUS_PX, Region, may_be_several
from archive_restore.segmentation.rulers_and_labels import classify

SMALL_PIXELS = 1_000_000  # about the size of the small copy
SHRINK_POWER = 0.55  # a little over a half, so a large scan's copy is somewhat smaller still
MAX_SHRINK = 6
MAX_AVERAGED_SHRINK = 3  # past this, averaging four samples a pixel is as good, and three times as fast
NARROWEST_PLATE = 8  # a scan more elongated than this has no room for a backing
SLIVER_BORDER_SHARE = 0.3  # of a thin object's outline
FRINGE_PX = 1.0
LEAST_CONTOUR_POINTS = 12  # a smaller hole is closed
EDGE_FLOOR = 48  # the segmenter's cover at an edge is stretched from this level up,
EDGE_GAIN = 1.6  # by this much, which leaves a half where it was


def small_copy(pixels: np.ndarray) -> tuple[np.ndarray, int]:
    """The copy, and the whole number of times that it is smaller."""
    height, width = pixels.shape[:2]
    shrink = round((height * width / SMALL_PIXELS) ** SHRINK_POWER)
    shrink = max(min(shrink, MAX_SHRINK, height, width), 1)
    small_height = height // shrink
    small_width = width // shrink
    source = pixels[: small_height * shrink, : small_width * shrink]
    if shrink > MAX_AVERAGED_SHRINK:
        source = cv2.resize(source, (2 * small_width, 2 * small_height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(source, (small_width, small_height), interpolation=cv2.INTER_AREA), shrink


def find_pieces(pixels: np.ndarray, small: np.ndarray, shrink: int, cover: Cover) -> Detections:
    """Nothing if the plate is empty; the whole scan if it has no backing."""
    plate = survey_plate(small, cover) if _has_room_for_backing(pixels) else None
    if not plate:
        return _whole_scan(pixels)
    found = Detections()
    for region, kind in find_rulers_and_charts(plate):
        erase(plate, region)
        found.notes.append(Note(kind, region.box(shrink), set_aside=True))
    regions = find_objects(plate)
    sharpness = sharp_shares(plate, regions)
    if is_all_fragment(plate, regions, sharpness):
        return _whole_scan(pixels)
    for region, kind, sharp_share in zip(regions, classify(small, regions), sharpness, strict=True):
        why_no_piece = kind or _flaw(region, sharp_share, small)
        if why_no_piece:
            found.notes.append(Note(why_no_piece, region.box(shrink), set_aside=True))
        else:
            found.cutouts.append(_cut(pixels, plate, region, shrink))
            found.notes += [
                Note(doubt, region.box(shrink), set_aside=False) for doubt in _doubts(region, small, shrink)
            ]
    if not found.cutouts:
        found.note_whole("empty plate", pixels)
    return found


def _has_room_for_backing(pixels: np.ndarray) -> bool:
    return max(pixels.shape[:2]) <= NARROWEST_PLATE * min(pixels.shape[:2])


def _whole_scan(pixels: np.ndarray) -> Detections:
    return Detections([Cutout(np.full(pixels.shape[:2], 255, np.uint8), 0, 0)])


def _flaw(region: Region, sharp_share: float, small: np.ndarray) -> str:
    """Why it is no piece, or nothing if it is one."""
    is_thin = region.area_px < 2 * LEAST_RADIUS_PX * len(region.outline)
    if is_thin and region.border_share(small) > SLIVER_BORDER_SHARE:
        return "sliver along the scan's border"
    if sharp_share <= SHARP_SHARE:
        return "patch with no clear edge"
    return ""


def _doubts(region: Region, small: np.ndarray, shrink: int) -> list[str]:
    """What makes a piece worth a look."""
    doubts = []
    if region.parted:
        doubts.append("piece parted from one that it touches")
    if may_be_several(region.outline):
        doubts.append("piece that may be several that touch")
    if region.border_share(small) > 0 and not _is_long_and_narrow(region, shrink):  # nearly all of those do
        doubts.append("piece that runs off the scan")
    return doubts


def _is_long_and_narrow(region: Region, shrink: int) -> bool:
    diagonal_px = shrink * np.hypot(*region.mask.shape)
    area_px = np.array(shrink**2 * region.area_px)
    return bool(are_long_and_narrow(diagonal_px, area_px))


def _cut(pixels: np.ndarray, plate: Plate, region: Region, shrink: int) -> Cutout:
    if shrink == 1:  # the segmenter saw the scan's own pixels, and its edge is finer than any other
        return _cut_as_segmented(plate, region)
    return _cut_along_snapped_edges(pixels, plate, region, shrink)


def _cut_as_segmented(plate: Plate, region: Region) -> Cutout:
    inside = cv2.erode(region.mask, disc(1))
    within_reach = cv2.dilate(region.mask, disc(1))
    edge = cv2.convertScaleAbs(cv2.subtract(region.crop(plate.covered), EDGE_FLOOR), alpha=EDGE_GAIN)
    alpha = (edge & within_reach) | inside
    box = region.box()
    return Cutout(np.ascontiguousarray(alpha[1:-1, 1:-1]), box.left, box.top, FRINGE_PX)


def _cut_along_snapped_edges(pixels: np.ndarray, plate: Plate, region: Region, shrink: int) -> Cutout:
    noise = 1.5 + 2 * float(plate.backing.noise)  # levels: a step of colour that need not be an edge
    curves = [snap_to_edge(pixels, rough, shrink, noise) for rough in _full_size_contours(region, shrink)]
    outline = curves[0]
    left = max(round(outline.real.min()), 0)
    top = max(round(outline.imag.min()), 0)
    right = min(round(outline.real.max()) + 1, pixels.shape[1])
    bottom = min(round(outline.imag.max()) + 1, pixels.shape[0])
    steps = np.concatenate([closed_steps(curve) for curve in curves]) - complex(left, top)
    return Cutout(cover_polygon(steps, bottom - top, right - left), left, top, FRINGE_PX)


def _full_size_contours(region: Region, shrink: int) -> list[np.ndarray]:
    """The outline and then the holes, in the scan's pixels. The piece lies to the left of each."""
    half_pixel = 0.5 + 0.5j
    curves = []
    for contour in region.contours:
        if len(contour) < LEAST_CONTOUR_POINTS:
            continue
        curve = (as_complex(contour) + (complex(region.left, region.top) + half_pixel)) * shrink - half_pixel
        runs_as_an_outline = signed_area(curve) > 0
        is_outline = contour is region.outline
        curves.append(curve if runs_as_an_outline == is_outline else curve[::-1])
    return curves
