"""A shredder's strip, straightened along its spine, and the band of colour along each of its two cut edges.

An edge is always seen as a right edge, from top to bottom: the left one is the right edge of the strip turned over by
half a turn. So it makes no difference which way up a strip was scanned.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.polynomial import Chebyshev

from archive_restore.geometry.curves import unit
from archive_restore.geometry.ribbon import at_zoom

ROWS_PER_NODE = 4
DEPTHS_PX = np.array([*np.arange(0.5, 12), 13, 14.5, 16, 18, 20, 22, 25, 28], np.float32)
SPINE_DEGREE = 7  # follows the curl of the paper, and leaves the waves of the cut in the edges
INK_LEVELS = 40  # a strip with no mark this far from its paper's colour is blank
END_ROWS = 6  # where a slanting or blurred end would pass for a wave in the edge
RIM_PX = 3  # shadows and the backing's colour reach this far in


@dataclass(frozen=True)
class Straight:
    image: np.ndarray  # (rows, columns, 4), premultiplied; the spine runs down the middle
    spine: np.ndarray  # (rows,), in the fragment's own pixels times the zoom
    across: np.ndarray  # (rows,): the unit step to the right

    @property
    def middle(self) -> float:
        return (self.image.shape[1] - 1) / 2

    def turned(self) -> Straight:
        return Straight(np.ascontiguousarray(self.image[::-1, ::-1]), self.spine[::-1], -self.across[::-1])

    def reach_px(self) -> np.ndarray:
        """(rows,): how far right of the spine the paper ends. Rows without paper take their neighbours' value."""
        alpha = self.image[..., 3]
        solid = alpha > 127
        rows = np.flatnonzero(solid.any(1))[END_ROWS:-END_ROWS]
        if not len(rows):
            return np.zeros(len(alpha))
        last = np.minimum(alpha.shape[1] - 1 - solid[rows, ::-1].argmax(1), alpha.shape[1] - 2)
        ends = last - 0.5 + alpha[rows, last] / 255 + alpha[rows, last + 1] / 255
        return np.interp(np.arange(len(alpha)), rows, ends - self.middle)


@dataclass(frozen=True)
class Edges:
    """Each array is (2, rows, ...): the right edge downwards, then the left edge upwards."""

    points: np.ndarray
    reach_px: np.ndarray
    colours: np.ndarray  # (2, rows, depths, 3) uint8


def _spine(solid: np.ndarray) -> tuple[np.ndarray, float]:
    """Points a pixel apart along the middle of a mask, and how far the mask strays from them."""
    found = cv2.findNonZero(solid).reshape(-1, 2).astype(np.float32).view(np.complex64)[:, 0]
    centre = complex(found.mean(dtype=complex))
    axis = 1j * np.sqrt(unit(-np.square(found - centre).mean(dtype=complex)))  # of its two ways, the downward one
    local = (found - centre) * complex(axis.conjugate())
    low, high = float(local.real.min()), float(local.real.max())
    bins = ((local.real - low) / 8).astype(int)
    counts = np.bincount(bins)
    whole = counts > 0.5 * np.median(counts)  # a slanting end would pull the spine aside
    along, aside = (np.bincount(bins, part)[whole] / counts[whole] for part in (local.real, local.imag))
    curve = Chebyshev.fit(along, aside, min(SPINE_DEGREE, len(along) // 8), domain=(low - 1, high + 1))
    steps = np.linspace(low - 0.5, high + 0.5, 256)
    path = steps + 1j * curve(np.clip(steps, along[0], along[-1]))
    arc = np.append(0, np.cumsum(np.abs(np.diff(path))))
    rows = max(round(arc[-1] / ROWS_PER_NODE), 2) * ROWS_PER_NODE
    wanted = arc[-1] / 2 + np.arange(rows) - (rows - 1) / 2
    spine = np.interp(wanted, arc, path) + wanted - np.clip(wanted, 0, arc[-1])
    stray_px = np.abs(local.imag - np.interp(local.real, steps, path.imag)).max()
    return centre + axis * spine, float(stray_px)


def straighten(rgba: np.ndarray, zoom: float) -> Straight | None:
    """None if the fragment is a mere speck at this zoom."""
    image, origin = at_zoom(rgba, zoom)
    solid = cv2.compare(cv2.extractChannel(image, 3), 127, cv2.CMP_GT)
    if cv2.countNonZero(solid) < 64:
        return None
    spine, stray_px = _spine(solid)
    ahead = np.arange(len(spine))
    across = -1j * unit(spine.take(ahead + 16, mode="clip") - spine.take(ahead - 16, mode="clip"))
    half = int(stray_px) + 3
    spots = (spine[:, None] + across[:, None] * np.arange(-half, half + 1)).astype(np.complex64)
    straight = cv2.remap(image, spots.view(np.float32).reshape(*spots.shape, 2), None, cv2.INTER_LINEAR)
    return Straight(straight, spine - origin, across)


def _paper(straight: Straight) -> np.ndarray:
    pixels = straight.image[::7].reshape(-1, 4)
    return np.median(pixels[pixels[:, 3] >= pixels[:, 3].max(), :3], axis=0)


def is_blank(straight: Straight) -> bool:
    inside = cv2.erode(straight.image[..., 3], np.ones((2 * RIM_PX + 1,) * 2, np.uint8), borderValue=0)
    marks = cv2.absdiff(cv2.GaussianBlur(straight.image, (3, 3), 0.6), (*_paper(straight).tolist(), 255))
    return int(marks[inside > 250, :3].max(initial=0)) < INK_LEVELS


def trace_edges(straight: Straight) -> Edges:
    paper, sides = _paper(straight).astype(np.float32), []
    for side in (straight, straight.turned()):
        reach_px = side.reach_px()
        x = (side.middle + reach_px[:, None]).astype(np.float32) - DEPTHS_PX
        y = np.repeat(np.arange(len(x), dtype=np.float32)[:, None], x.shape[1], 1)
        samples = cv2.remap(side.image, x, y, cv2.INTER_LINEAR).astype(np.float32)
        alpha = samples[..., 3:]
        colours = np.where(alpha > 64, samples[..., :3] * (255 / np.maximum(alpha, 1)), paper)
        sides.append((side.spine + side.across * reach_px, reach_px, np.clip(colours + 0.5, 0, 255).astype(np.uint8)))
    return Edges(*(np.stack(parts) for parts in zip(*sides, strict=True)))
