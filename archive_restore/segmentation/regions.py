"""From a mask of what lies on the backing to separate objects: holes settled, marks dropped, touching pieces parted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from archive_restore.segmentation.detections import Box
from archive_restore.segmentation.morphology import above, depth_px, disc

LEAST_RADIUS_PX = 4.5  # of the largest disc inside a piece, on the small copy; anything thinner is dust or writing
LEAST_REGION_PX = 4 * LEAST_RADIUS_PX**2  # the square round that disc; a hole must be as large
LEAST_PART_PX = 3 * LEAST_RADIUS_PX**2  # about the disc itself

HOLE_RIM_PX = 2  # of a hole, where the piece's colour may still show
HOLE_CORE_SHARE = 0.2  # of a hole that must be left without its rim; a stroke of ink has less
FRAME_SHARE = 0.15  # a hole that takes up this much of the plate is the inside of a frame

NECK = 0.17  # pieces are parted at a neck this much narrower than the thickest place
BODY = 0.55  # a body beyond such a neck is at least this thick, beside the thickest place,
LEAST_BODY_PX = 1.5 * LEAST_RADIUS_PX  # and at least this deep
HOLLOW = 1.3  # a region that grows this many times when its holes are filled is measured with them open

WAIST = 0.4  # of the thickest place; an outline that narrows to this between two lobes is flagged
LOBE = 0.65  # of the thickest place
LEAST_SOLIDITY = 0.6  # an outline that fills less of its convex hull is flagged,
CONVEX_SOLIDITY = 0.92  # and one that fills more never is,
SLENDER = 15  # nor is one whose area is this many times its width squared


@dataclass(frozen=True)
class Region:
    mask: np.ndarray  # with a margin of one pixel
    left: int  # of the mask, margin included
    top: int
    parted: bool = False  # from another that it touches

    @cached_property
    def contours(self) -> list[np.ndarray]:
        """The outline, then the holes."""
        found, _ = cv2.findContours(self.mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
        return sorted(found, key=cv2.contourArea, reverse=True)

    @property
    def outline(self) -> np.ndarray:
        return self.contours[0]

    @cached_property
    def area_px(self) -> int:
        return cv2.countNonZero(self.mask)

    @property
    def solidity(self) -> float:
        """How much of its convex hull it fills."""
        return cv2.contourArea(self.outline) / max(cv2.contourArea(cv2.convexHull(self.outline)), 1)

    def box(self, zoom: int = 1) -> Box:
        """Without the margin."""
        height, width = self.mask.shape
        return Box((self.left + 1) * zoom, (self.top + 1) * zoom, (width - 2) * zoom, (height - 2) * zoom)

    def holds(self, point: complex) -> bool:
        return cv2.pointPolygonTest(self.outline, (point.real - self.left, point.imag - self.top), False) >= 0

    def border_share(self, picture: np.ndarray) -> float:
        """How much of the outline is the picture's border."""
        points = self.outline[:, 0] + [self.left, self.top]
        on_border = (points == 0) | (points + 1 == picture.shape[1::-1])
        return float(on_border.any(1).mean())

    def crop(self, picture: np.ndarray) -> np.ndarray:
        """What lies under the mask."""
        return cv2.copyMakeBorder(self.box().within(picture), 1, 1, 1, 1, cv2.BORDER_REPLICATE)


def connected_regions(mask: np.ndarray, least_px: float, left: int = 0, top: int = 0) -> Iterator[Region]:
    """`left` and `top` say where the mask itself lies."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
    for label in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= least_px) + 1:
        box = Box(*stats[label, :4].tolist())
        part = cv2.compare(
            cv2.copyMakeBorder(box.within(labels), 1, 1, 1, 1, cv2.BORDER_CONSTANT), int(label), cv2.CMP_EQ
        )
        yield Region(part, left + box.left - 1, top + box.top - 1)


def fill_false_holes(mask: np.ndarray, departure: np.ndarray, tolerance: float) -> np.ndarray:
    """Ink or paper of about the backing's colour is no hole. `departure` is each pixel's from that colour."""
    filled = mask.copy()
    for contour in _hole_contours(mask):
        box = Box(*cv2.boundingRect(contour))
        hole = np.zeros((box.height, box.width), np.uint8)
        cv2.drawContours(hole, [contour], 0, 255, cv2.FILLED, offset=(-box.left, -box.top))
        if not _is_true_hole(hole, cv2.contourArea(contour), box, mask, departure, tolerance):
            box.within(filled)[:] |= hole
    return filled


def _hole_contours(mask: np.ndarray) -> list[np.ndarray]:
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return []
    return [contour for contour, (*_, parent) in zip(contours, hierarchy[0], strict=True) if parent >= 0]


def _is_true_hole(
    hole: np.ndarray, area_px: float, box: Box, mask: np.ndarray, departure: np.ndarray, tolerance: float
) -> bool:
    """A hole is wide, and shows the very backing."""
    if area_px <= LEAST_REGION_PX:
        return False
    core = cv2.erode(hole & ~box.within(mask), disc(HOLE_RIM_PX), borderValue=0)
    core_px = cv2.countNonZero(core)
    if core_px > FRAME_SHARE * mask.size:
        return True
    return core_px > HOLE_CORE_SHARE * area_px and bool(np.median(box.within(departure)[core > 0]) < tolerance)


def part_at_necks(region: Region) -> list[Region]:
    """The pieces that a region is made of, or none if it is too thin to be one."""
    depths_px = depth_px(region.mask)
    deepest_px = float(depths_px.max())
    if deepest_px < LEAST_RADIUS_PX:
        return []
    solid = np.zeros_like(region.mask)
    cv2.drawContours(solid, region.contours, 0, 255, cv2.FILLED)
    if cv2.countNonZero(solid) < HOLLOW * region.area_px:
        depths_px = depth_px(solid)
    for neck_px in (NECK * deepest_px / 2, NECK * deepest_px):
        bodies = _separate_bodies(depths_px, neck_px)
        if bodies is not None:
            parts = _share_out(region, bodies)
            return [replace(piece, parted=True) for part in parts for piece in part_at_necks(part)]
    return [region]


def _separate_bodies(depths_px: np.ndarray, neck_px: float) -> np.ndarray | None:
    """The thick parts that are left when `neck_px` is worn off all round, or None if there are not several."""
    label_count, labels = cv2.connectedComponents(above(depths_px, neck_px))
    if label_count <= 2:  # the ground, and one part
        return None
    thick_labels = np.unique(labels[depths_px > max(neck_px / NECK * BODY, LEAST_BODY_PX)])
    return np.isin(labels, thick_labels) if len(thick_labels) > 1 else None


def _share_out(region: Region, bodies: np.ndarray) -> Iterator[Region]:
    """Gives each pixel of the region to its nearest body."""
    _, nearest = cv2.distanceTransformWithLabels((~bodies).view(np.uint8), cv2.DIST_L2, 3)
    for label in np.unique(nearest[bodies]):
        part = region.mask & cv2.compare(nearest, int(label), cv2.CMP_EQ)
        yield from connected_regions(part, LEAST_PART_PX, region.left, region.top)


def may_be_several(outline: np.ndarray) -> bool:
    """Whether an outline has a waist between two deep bays, as two pieces that lie against each other do."""
    area_px = cv2.contourArea(outline)
    hull_area_px = cv2.contourArea(cv2.convexHull(outline))
    _, sides_px, _ = cv2.minAreaRect(outline)
    if area_px > SLENDER * min(sides_px) ** 2 or area_px > CONVEX_SOLIDITY * hull_area_px:
        return False
    return _lobe_count(outline) > 1 or area_px < LEAST_SOLIDITY * hull_area_px


def _lobe_count(outline: np.ndarray) -> int:
    right, bottom = outline[:, 0].max(0)
    solid = cv2.drawContours(np.zeros((bottom + 2, right + 2), np.uint8), [outline], 0, 255, cv2.FILLED)
    depths_px = depth_px(solid)
    _, labels = cv2.connectedComponents(above(depths_px, WAIST * float(depths_px.max())))
    return len(np.unique(labels[depths_px > LOBE * depths_px.max()]))
