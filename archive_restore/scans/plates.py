"""Finds the pieces on a plate: roughly on a small copy, then exactly at full size."""

from __future__ import annotations

import math

import cv2
import numpy as np

from archive_restore.geometry.curves import signed_area
from archive_restore.geometry.raster import cover_polygon
from archive_restore.scans.backing import Backing, find_backing
from archive_restore.scans.edges import snap_to_edge
from archive_restore.scans.equipment import look_at, name_equipment
from archive_restore.scans.findings import Cover, Cutout, Findings, Note, check_count
from archive_restore.scans.regions import Region, components, disc, fill_false_holes, may_be_several, part_at_necks

SMALL_PIXELS = 1_300_000
MAX_SHRINK = 6
LEAST_RADIUS_PX = 4.5  # of the largest disc inside a piece, on the small copy; anything thinner is dust or writing
FRINGE_PX = 1.0
WIDEST_EDGE_PX = 5
STRIP_ASPECT = 8  # a scan this narrow has no room for a backing


def small_copy(pixels: np.ndarray) -> tuple[np.ndarray, int]:
    shrink = min(
        math.ceil(math.sqrt(pixels.shape[0] * pixels.shape[1] / SMALL_PIXELS)), MAX_SHRINK, min(pixels.shape[:2])
    )
    height, width = (side // shrink for side in pixels.shape[:2])
    whole = pixels[: height * shrink, : width * shrink]
    if shrink > 3:  # averaging a quarter of the pixels is as good, and three times as fast
        whole = cv2.resize(whole, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA), shrink


def _objects(covered: np.ndarray, departure: np.ndarray, backing: Backing) -> list[Region]:
    mask = fill_false_holes(
        cv2.compare(covered, 127, cv2.CMP_GT), departure, 0.6 + 1.2 * backing.noise[0], LEAST_RADIUS_PX
    )
    regions = list(components(mask, 4 * LEAST_RADIUS_PX**2))
    check_count(len(regions))
    return [part for region in regions for part in part_at_necks(region, LEAST_RADIUS_PX)]


def _has_an_edge(region: Region, outline: np.ndarray, covered: np.ndarray) -> bool:
    """The segmenter is torn over a pixel or two at a real edge, and over a wide band round a stain or a reflection."""
    unsure = cv2.inRange(region.crop(covered), 50, 230) & cv2.dilate(region.mask, disc(3))
    return cv2.countNonZero(unsure) < WIDEST_EDGE_PX * len(outline)


def _is_all_fragment(objects: list[Region], departure: np.ndarray, backing: Backing) -> bool:
    """Whether the plain ground is the fragment's own: most of what shows on it is writing or drawing, not things."""
    marked, things = cv2.compare(departure, 14 + 4 * float(backing.noise[0]), cv2.CMP_GT), np.zeros_like(departure)
    for region in objects:
        region.inside(things)[:] |= region.mask[1:-1, 1:-1]
    unexplained = cv2.countNonZero(marked & ~cv2.dilate(things, np.ones((13, 13), np.uint8)))
    return unexplained > max(0.012 * marked.size, 0.6 * cv2.countNonZero(things))


def _cut(
    pixels: np.ndarray, covered: np.ndarray, region: Region, contours: list[np.ndarray], shrink: int, noise: float
) -> Cutout:
    if shrink == 1:  # the segmenter saw the scan's own pixels, and its edge is finer than any other
        inner, outer = (cv2.morphologyEx(region.mask, step, disc(1)) for step in (cv2.MORPH_ERODE, cv2.MORPH_DILATE))
        alpha = cv2.convertScaleAbs(cv2.subtract(region.crop(covered), 48), alpha=1.6) & outer | inner
        return Cutout(np.ascontiguousarray(alpha[1:-1, 1:-1]), region.left + 1, region.top + 1, FRINGE_PX)
    curves = []
    for number, contour in enumerate(contours):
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


def _whole(pixels: np.ndarray) -> Findings:
    return Findings([Cutout(np.full(pixels.shape[:2], 255, np.uint8), 0, 0)])


def find_pieces(pixels: np.ndarray, small: np.ndarray, shrink: int, cover: Cover) -> Findings:
    """Nothing if the plate is empty; the whole scan if it has no backing."""
    (height, width, _), found, soft = pixels.shape, Findings(), cv2.blur(small, (3, 3))
    if max(height, width) > STRIP_ASPECT * min(height, width) or not (backing := find_backing(soft)):
        return _whole(pixels)
    covered, departure = (
        cover(small, backing.colours),
        cv2.cvtColor(cv2.absdiff(soft, backing.colours), cv2.COLOR_RGB2GRAY),
    )
    seen = [(region, region.contours()) for region in _objects(covered, departure, backing)]
    objects = [(region, contours) for region, contours in seen if _has_an_edge(region, contours[0], covered)]
    if _is_all_fragment([region for region, _ in objects], departure, backing):
        return _whole(pixels)
    looks = [look_at(region.crop(small), region.mask, contours[0], covered.size) for region, contours in objects]
    kinds = dict(zip((id(region) for region, _ in objects), name_equipment(looks), strict=True)) if looks else {}
    for region, contours in seen:
        box = x, y, across, down = region.box(shrink)
        if kind := kinds.get(id(region), "patch with no clear edge"):
            found.notes.append(Note(kind, box, set_aside=True))
            continue
        found.cutouts.append(_cut(pixels, covered, region, contours, shrink, 1.5 + 2 * float(backing.noise[0])))
        doubts = {
            "piece parted from one that it touches": region.parted,
            "piece that may be several that touch": may_be_several(contours[0]),
            "piece that runs off the scan": min(x, y) == 0 or min(width - x - across, height - y - down) < shrink,
        }
        found.notes += [Note(what, box, set_aside=False) for what, holds in doubts.items() if holds]
    if not found.cutouts:
        found.note_whole("empty plate", pixels)
    return found
