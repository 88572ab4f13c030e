"""From a mask of what lies on the backing to separate objects: holes settled, marks dropped, touching pieces parted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

NECK = 0.17  # pieces are parted at a neck this much narrower than the thinner of them
LEAST_SOLIDITY = 0.6  # an outline with deeper bays than this is flagged


@dataclass(frozen=True)
class Region:
    mask: np.ndarray  # with a margin of one pixel
    left: int
    top: int
    parted: bool = False

    @cached_property
    def contours(self) -> list[np.ndarray]:
        """The outline, then the holes."""
        found, _ = cv2.findContours(self.mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
        return sorted(found, key=cv2.contourArea, reverse=True)

    def box(self, zoom: int = 1) -> tuple[int, int, int, int]:
        """Left, top, width and height, without the margin."""
        height, width = self.mask.shape
        return (self.left + 1) * zoom, (self.top + 1) * zoom, (width - 2) * zoom, (height - 2) * zoom

    def border_share(self, picture: np.ndarray) -> float:
        """How much of the outline is the picture's border."""
        points = self.contours[0][:, 0] + [self.left, self.top]
        return float(((points == 0) | (points + 1 == picture.shape[1::-1])).any(1).mean())

    def inside(self, picture: np.ndarray) -> np.ndarray:
        left, top, width, height = self.box()
        return picture[top : top + height, left : left + width]

    def crop(self, picture: np.ndarray) -> np.ndarray:
        """What lies under the mask."""
        return cv2.copyMakeBorder(self.inside(picture), 1, 1, 1, 1, cv2.BORDER_REPLICATE)


def disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def components(mask: np.ndarray, least_px: float, left: int = 0, top: int = 0) -> Iterator[Region]:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
    for label in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= least_px) + 1:
        x, y, width, height = stats[label, :4].tolist()
        part = (labels[y : y + height, x : x + width] == label).view(np.uint8) * np.uint8(255)
        yield Region(cv2.copyMakeBorder(part, 1, 1, 1, 1, cv2.BORDER_CONSTANT), left + x - 1, top + y - 1)


def fill_false_holes(mask: np.ndarray, departure: np.ndarray, tolerance: float, least_radius_px: float) -> np.ndarray:
    """Ink or paper of about the backing's colour is no hole. A hole is wide, and shows the very backing."""
    contours, family = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    filled = mask.copy()
    for contour, (*_, parent) in zip(contours, family[0] if contours else [], strict=True):
        if parent < 0:
            continue
        x, y, width, height = cv2.boundingRect(contour)
        box, hole = np.s_[y : y + height, x : x + width], np.zeros((height, width), np.uint8)
        cv2.drawContours(hole, [contour], 0, 255, cv2.FILLED, offset=(-x, -y))
        if cv2.contourArea(contour) > 4 * least_radius_px**2:
            core = cv2.erode(hole & ~mask[box], disc(max(round(least_radius_px / 2), 2)), borderValue=0)
            shown = cv2.countNonZero(core)
            frame = shown > 0.15 * mask.size
            if frame or (shown > 0.2 * cv2.contourArea(contour) and np.median(departure[box][core > 0]) < tolerance):
                continue
        filled[box] |= hole
    return filled


def thickness_px(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(mask, cv2.DIST_L2, 3)


def part_at_necks(region: Region, least_radius_px: float) -> list[Region]:
    """The pieces that a region is made of, or none if it is too thin to be one."""
    depth = thickness_px(region.mask)
    deepest = float(depth.max())
    if deepest < least_radius_px:
        return []
    solid = np.zeros_like(region.mask)
    cv2.drawContours(solid, region.contours, 0, 255, cv2.FILLED)
    depth = thickness_px(solid) if cv2.countNonZero(solid) < 1.3 * cv2.countNonZero(region.mask) else depth
    for neck in (NECK * deepest / 2, NECK * deepest):
        count, labels = cv2.connectedComponents(cv2.compare(depth, neck, cv2.CMP_GT))
        peaks = (
            set(np.unique(labels[depth > max(neck / NECK * 0.55, 1.5 * least_radius_px)]).tolist())
            if count > 2
            else set()
        )
        if len(peaks) > 1:
            cores = np.isin(labels, list(peaks))
            _, nearest = cv2.distanceTransformWithLabels((~cores).view(np.uint8), cv2.DIST_L2, 3)
            parts = (region.mask & (nearest == label) * np.uint8(255) for label in np.unique(nearest[cores]))
            pieces = (
                piece for part in parts for piece in components(part, 3 * least_radius_px**2, region.left, region.top)
            )
            return [replace(part, parted=True) for piece in pieces for part in part_at_necks(piece, least_radius_px)]
    return [region]


def may_be_several(contour: np.ndarray) -> bool:
    """Whether an outline has a waist between two deep bays, as two pieces that lie against each other do."""
    hull = cv2.convexHull(contour)
    area, short = cv2.contourArea(contour), min(cv2.minAreaRect(contour)[1])
    if area > 15 * short**2 or area > 0.92 * cv2.contourArea(hull):
        return False
    solid = np.zeros((contour[..., 1].max() + 2, contour[..., 0].max() + 2), np.uint8)
    depth = thickness_px(cv2.drawContours(solid, [contour], 0, 255, cv2.FILLED))
    _, labels = cv2.connectedComponents(cv2.compare(depth, 0.4 * float(depth.max()), cv2.CMP_GT))
    return len(np.unique(labels[depth > 0.65 * depth.max()])) > 1 or area < LEAST_SOLIDITY * cv2.contourArea(hull)
