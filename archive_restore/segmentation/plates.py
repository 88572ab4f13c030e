"""Finds the pieces on a plate: roughly on a small copy, then exactly at full size."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain

import cv2
import numpy as np

from archive_restore.errors import ScanError
from archive_restore.geometry.curves import signed_area
from archive_restore.geometry.elongation import are_long_and_narrow
from archive_restore.geometry.raster import cover_polygon
from archive_restore.segmentation.backing import is_told_only_by_hue, untinting
from archive_restore.segmentation.cropped_shreds import shred_without_rim
from archive_restore.segmentation.detections import Cutout, Detections, Note, PlateNetworks, whole_scan
from archive_restore.segmentation.edge_snapping import snap_to_edge
from archive_restore.segmentation.morphology import as_complex, closed_steps, disc, opened
from archive_restore.segmentation.plate_survey import (
    MOTTLED,
    Plate,
    find_objects,
    is_all_fragment,
    sharp_shares,
    survey_plate,
)
from archive_restore.segmentation.plate_things import FAINT_LEVELS, Thing, judge_things, set_rulers_and_charts_aside
from archive_restore.segmentation.regions import Region, connected_regions, may_be_several
from archive_restore.segmentation.straight_sides import four_corners

SMALL_PIXELS = 1_000_000  # about the size of the small copy
SHRINK_POWER = 0.55  # a little over a half, so a large scan's copy is somewhat smaller still
MAX_SHRINK = 6
MAX_AVERAGED_SHRINK = 3  # past this, averaging four samples a pixel is as good, and three times as fast
NARROWEST_PLATE = 8  # a scan more elongated than this has no room for a backing
FRINGE_PX = 1.0
TINT_FRINGE_PX = 2.0  # JPEG keeps hue at half the resolution
LEAST_CONTOUR_POINTS = 12  # a smaller hole is closed
COLOUR_STEP_PX = 4  # between the samples of a piece's colour
TINT_GAIN = 0.4  # with the floor, this leaves room for a deeper tint and for a paler one
TINT_FLOOR = 100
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


def find_pieces(pixels: np.ndarray, small: np.ndarray, shrink: int, networks: PlateNetworks) -> Detections:
    """Nothing if the plate is empty; the whole scan if it has no backing."""
    if not _has_room_for_backing(pixels):
        return Detections([shred_without_rim(pixels, networks.cover) or whole_scan(pixels)])
    plate = survey_plate(small, networks)
    things = things_on(plate) if plate else None
    if not plate or things is None:
        return Detections([whole_scan(pixels)])
    found = Detections()
    for thing in things:
        box = thing.region.box(shrink)
        if thing.why_no_piece:
            found.notes.append(Note(thing.why_no_piece, box, set_aside=True))
            continue
        cutout = _cut(pixels, plate, thing.region, shrink)
        found.cutouts.append(replace(cutout, is_doubtful=bool(thing.may_be)))
        found.notes += [Note(doubt, box, set_aside=False) for doubt in _doubts(thing, small, shrink)]
    if not found.cutouts:
        found.note_whole("empty plate", pixels)
    return found


def things_on(plate: Plate, may_be_all_fragment: bool = True) -> list[Thing] | None:
    """None if its plain ground is no backing, but the fragment's own."""
    equipment = set_rulers_and_charts_aside(plate)
    regions = find_objects(plate)
    sharpness = sharp_shares(plate, regions)
    if may_be_all_fragment and is_all_fragment(plate, regions, sharpness):
        return None
    return equipment + judge_things(plate, regions, sharpness)


def _surveyed(pixels: np.ndarray, networks: PlateNetworks) -> tuple[Plate, int]:
    """For a scan that its user says is a plate: that, and how many times smaller it is than the scan."""
    small, shrink = small_copy(pixels)
    plate = survey_plate(small, networks)
    if not plate:
        raise ScanError("no plain backing shows along its border: give it a mask file")
    return plate, shrink


def cut_as_a_plate(pixels: np.ndarray, networks: PlateNetworks) -> list[Cutout]:
    plate, shrink = _surveyed(pixels, networks)
    things = things_on(plate, may_be_all_fragment=False) or []
    if all(thing.why_no_piece for thing in things):
        raise ScanError("no piece stands out from its backing: give it a mask file")
    return [_cut(pixels, plate, thing.region, shrink) for thing in things if not thing.why_no_piece]


def cut_at(pixels: np.ndarray, point: complex, networks: PlateNetworks) -> Cutout | None:
    """Whatever lies at a point of the scan, even if it is very thin, or if the segmenter does not see it."""
    plate, shrink = _surveyed(pixels, networks)
    standing_out = opened(plate.stands_out(FAINT_LEVELS), 3)
    outlines, _ = cv2.findContours(standing_out, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(standing_out, outlines, -1, 255, cv2.FILLED)
    for region in chain(find_objects(plate), connected_regions(standing_out, LEAST_CONTOUR_POINTS)):
        if region.holds(point / shrink) and len(region.outline) >= LEAST_CONTOUR_POINTS:
            return _cut(pixels, plate, region, shrink)
    return None


def _has_room_for_backing(pixels: np.ndarray) -> bool:
    return max(pixels.shape[:2]) <= NARROWEST_PLATE * min(pixels.shape[:2])


def _doubts(thing: Thing, small: np.ndarray, shrink: int) -> list[str]:
    """What makes a piece worth a look."""
    region = thing.region
    doubts = [f"piece that may be a {thing.may_be}"] if thing.may_be else []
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
    may_be_frayed = shrink == 1 and plate.backing.noise > MOTTLED and not _is_long_and_narrow(region, shrink)
    corners = four_corners(region.outline) if may_be_frayed else None
    if corners is not None and not region.border_share(plate.picture):
        return _cut_along(pixels, [_at_full_size(corners, region, shrink)], FRINGE_PX)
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


def _recolouring(plate: Plate, region: Region) -> np.ndarray | None:
    """Turns the backing's tint into a grey, where that is all that shows the edge."""
    inside = region.mask[::COLOUR_STEP_PX, ::COLOUR_STEP_PX] > 0
    if not inside.any():
        return None
    paper = np.median(region.crop(plate.picture)[::COLOUR_STEP_PX, ::COLOUR_STEP_PX][inside], axis=0)
    backing = np.array(cv2.mean(region.box().within(plate.backing.colours))[:3])
    if not is_told_only_by_hue(backing, paper):
        return None
    return (TINT_GAIN * untinting(backing, paper) + [0, 0, 0, TINT_FLOOR]).repeat(3, axis=0)


def _cut_along_snapped_edges(pixels: np.ndarray, plate: Plate, region: Region, shrink: int) -> Cutout:
    noise = 1.5 + 2 * float(plate.backing.noise)  # levels: a step of colour that need not be an edge
    recolouring = _recolouring(plate, region)
    curves = [snap_to_edge(pixels, rough, shrink, noise, recolouring) for rough in _full_size_contours(region, shrink)]
    return _cut_along(pixels, curves, FRINGE_PX if recolouring is None else TINT_FRINGE_PX)


def _cut_along(pixels: np.ndarray, curves: list[np.ndarray], fringe_px: float) -> Cutout:
    """The outline and then the holes."""
    outline = curves[0]
    left = max(round(outline.real.min()), 0)
    top = max(round(outline.imag.min()), 0)
    right = min(round(outline.real.max()) + 1, pixels.shape[1])
    bottom = min(round(outline.imag.max()) + 1, pixels.shape[0])
    steps = np.concatenate([closed_steps(curve) for curve in curves]) - complex(left, top)
    return Cutout(cover_polygon(steps, bottom - top, right - left), left, top, fringe_px)


def _at_full_size(points: np.ndarray, region: Region, shrink: int) -> np.ndarray:
    half_pixel = 0.5 + 0.5j
    return (points + (complex(region.left, region.top) + half_pixel)) * shrink - half_pixel


def _full_size_contours(region: Region, shrink: int) -> list[np.ndarray]:
    """The outline and then the holes, in the scan's pixels. The piece lies to the left of each."""
    curves = []
    for contour in region.contours:
        if len(contour) < LEAST_CONTOUR_POINTS:
            continue
        curve = _at_full_size(as_complex(contour), region, shrink)
        runs_as_an_outline = signed_area(curve) > 0
        is_outline = contour is region.outline
        curves.append(curve if runs_as_an_outline == is_outline else curve[::-1])
    return curves
