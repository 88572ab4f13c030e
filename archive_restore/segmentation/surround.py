"""What shows round a backing that does not fill the scan: a scanner's lid, a table, or a turned picture's corners."""

from __future__ import annotations

import cv2
import numpy as np

from archive_restore.segmentation.morphology import opened, square
from archive_restore.segmentation.regions import connected_regions

LEAST_BARE_PX = 3  # a narrower stretch of the backing's colour may be print, or an edge between two other colours
LEAST_PATCH_SHARE = 0.00003  # of the plate; so may a smaller one
LEAST_BORDER_RUN = 0.06  # of the scan's whole border, that a surround takes up
PLAIN_LEVELS = 20  # from its median colour
LEAST_PLAIN_SHARE = 0.85  # of it; a piece that runs off the scan has writing or a picture on it
EDGE_PX = 5  # the backing's own edge, which is of neither colour


def _beyond(bare: np.ndarray) -> np.ndarray:
    """All outside the convex hull of the bare backing."""
    outlines, _ = cv2.findContours(opened(bare, LEAST_BARE_PX), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    patches = [outline for outline in outlines if cv2.contourArea(outline) > LEAST_PATCH_SHARE * bare.size]
    if not patches:
        return np.zeros_like(bare)
    return cv2.fillConvexPoly(np.full_like(bare, 255), cv2.convexHull(np.concatenate(patches)), 0)


def find_surround(soft: np.ndarray, bare: np.ndarray) -> np.ndarray:
    """A mask. It is plain, lies beyond all the `bare` backing, and runs a long way along the scan's border."""
    surround = np.zeros_like(bare)
    least_run_px = LEAST_BORDER_RUN * 2 * sum(bare.shape)
    for region in connected_regions(_beyond(bare), least_run_px):
        if region.border_share(soft) * len(region.outline) < least_run_px:
            continue
        colours = region.crop(soft)
        median = np.median(colours[region.mask > 0][::7], axis=0)
        plain = cv2.inRange(colours, median - PLAIN_LEVELS, median + PLAIN_LEVELS) & region.mask
        inner = cv2.erode(region.mask, square(3))
        if cv2.countNonZero(plain & inner) > LEAST_PLAIN_SHARE * cv2.countNonZero(inner):
            region.box().within(surround)[:] |= (cv2.dilate(plain, square(EDGE_PX)) & region.mask)[1:-1, 1:-1]
    return surround
