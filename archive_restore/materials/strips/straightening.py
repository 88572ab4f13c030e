"""A shredder's strip, straightened along its spine, and the band of colour along each of its two cut edges.

An edge is always seen as a right edge, from top to bottom: the left one is the right edge of the strip rotated by
half a turn. So it makes no difference which way up a strip was scanned.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from archive_restore.geometry.curves import unit
from archive_restore.geometry.remapping import remap, remap_rows
from archive_restore.geometry.ribbon import at_zoom
from archive_restore.materials.strips.spines import fit_spine

ROWS_PER_NODE = 4
DEPTHS_PX = np.array([*np.arange(0.5, 12), 13, 14.5, 16, 18, 20, 22, 25, 28], np.float32)  # where an edge is sampled
HALF_OPAQUE = 127  # a pixel with more alpha is paper
FAINTEST_ALPHA = 64  # a sample with no more alpha than this takes the colour of the paper
SPECK_AREA_PX = 64
TANGENT_ROWS = 16  # the spine's direction is that of the chord from this many rows behind to as many ahead
SIDE_MARGIN_PX = 3  # clear columns beside the straightened strip
BAND_ROWS = 4096  # straightened at a time: the places to sample take several times the memory of the pixels
END_ROWS = 6  # where a slanting or blurred end would pass for a wave in the edge
PAPER_ROW_STEP = 7  # the paper's colour is taken from every so many rows

INK_LEVELS = 40  # a strip with no mark this far from its paper's colour is blank
RIM_PX = 3  # shadows and the backing's colour reach this far in
OPAQUE = 250  # a pixel with more alpha is wholly paper
LEAST_SEEN_SHARE = 0.8  # of the area between the rims: enough to allow a blank strip its punched holes
GRAIN_SIGMA_PX = 0.6  # of the blur that keeps a single noisy pixel from being a mark


@dataclass(frozen=True)
class Straight:
    """A straightened strip."""

    image: np.ndarray  # (rows, columns, 4), premultiplied; the spine runs down the middle
    spine: np.ndarray  # (rows,), in the fragment's own pixels times the zoom
    across: np.ndarray  # (rows,): the unit step to the right

    @property
    def middle(self) -> float:
        """The column of the spine."""
        return (self.image.shape[1] - 1) / 2

    def turned(self) -> Straight:
        """The same strip, upside down."""
        return Straight(np.ascontiguousarray(self.image[::-1, ::-1]), self.spine[::-1], -self.across[::-1])

    def width_px(self) -> float:
        """The mean width of the paper."""
        return np.count_nonzero(self.image[..., 3] > HALF_OPAQUE) / len(self.image)

    def paper_colour(self) -> np.ndarray:
        pixels = self.image[::PAPER_ROW_STEP].reshape(-1, 4)
        most_opaque = pixels[:, 3] >= pixels[:, 3].max()
        return np.median(pixels[most_opaque, :3], axis=0)

    def reach_px(self) -> np.ndarray:
        """(rows,): how far right of the spine the paper ends. Rows without paper take their neighbours' value."""
        alpha = self.image[..., 3]
        height, width = alpha.shape
        paper = alpha > HALF_OPAQUE
        rows = np.flatnonzero(paper.any(axis=1))[END_ROWS:-END_ROWS]
        if not len(rows):
            return np.zeros(height)
        last_column = np.minimum(width - 1 - paper[rows, ::-1].argmax(axis=1), width - 2)
        ends = last_column - 0.5 + alpha[rows, last_column] / 255 + alpha[rows, last_column + 1] / 255
        return np.interp(np.arange(height), rows, ends - self.middle)


@dataclass(frozen=True)
class Edges:
    """Each array is (2, rows, ...): the right edge downwards, then the left edge upwards."""

    points: np.ndarray
    reach_px: np.ndarray
    colours: np.ndarray  # (2, rows, depths, 3) uint8


def straighten(rgba: np.ndarray, zoom: float) -> Straight | None:
    """A cut-out strip of any length, straightened. None if it is a mere speck at this zoom."""
    image, origin = at_zoom(rgba, zoom)
    paper = cv2.compare(cv2.extractChannel(image, 3), HALF_OPAQUE, cv2.CMP_GT)
    if cv2.countNonZero(paper) < SPECK_AREA_PX:
        return None
    spine = fit_spine(paper, multiple_of=ROWS_PER_NODE)
    across = _steps_to_the_right(spine.points)
    straight = _sample_across(image, spine.points, across, int(spine.stray_px) + SIDE_MARGIN_PX)
    return Straight(straight, spine.points - origin, across)


def _steps_to_the_right(spine: np.ndarray) -> np.ndarray:
    rows = np.arange(len(spine))
    ahead = spine.take(rows + TANGENT_ROWS, mode="clip")
    behind = spine.take(rows - TANGENT_ROWS, mode="clip")
    return -1j * unit(ahead - behind)


def _sample_across(image: np.ndarray, spine: np.ndarray, across: np.ndarray, half_width_px: int) -> np.ndarray:
    """A row of pixels at right angles to the spine, for each of its points."""
    offsets_px = np.arange(-half_width_px, half_width_px + 1)
    straight = np.empty((len(spine), len(offsets_px), 4), np.uint8)
    for top in range(0, len(spine), BAND_ROWS):
        band = slice(top, top + BAND_ROWS)
        places = spine[band, None] + across[band, None] * offsets_px
        straight[band] = remap(image, places.real.astype(np.float32), places.imag.astype(np.float32))
    return straight


def trace_edges(straight: Straight) -> Edges:
    paper_colour = straight.paper_colour().astype(np.float32)
    points = []
    reaches_px = []
    colours = []
    for side in (straight, straight.turned()):
        reach_px = side.reach_px()
        points.append(side.spine + side.across * reach_px)
        reaches_px.append(reach_px)
        colours.append(_colours_inside_edge(side, reach_px, paper_colour))
    return Edges(np.stack(points), np.stack(reaches_px), np.stack(colours))


def _colours_inside_edge(side: Straight, reach_px: np.ndarray, paper_colour: np.ndarray) -> np.ndarray:
    """(rows, depths, 3) uint8: the colour at each of `DEPTHS_PX` in from the right edge."""
    columns = (side.middle + reach_px[:, None]).astype(np.float32) - DEPTHS_PX
    samples = remap_rows(side.image, columns).astype(np.float32)
    alpha = samples[..., 3:]
    unmultiplied = samples[..., :3] * (255 / np.maximum(alpha, 1))
    colours = np.where(alpha > FAINTEST_ALPHA, unmultiplied, paper_colour)
    return np.clip(colours + 0.5, 0, 255).astype(np.uint8)


def inside_rim(straight: Straight) -> np.ndarray:
    """(rows, columns) bool: the pixels that lie clear of the rim and of any hole. A very narrow strip has none."""
    square = np.ones((2 * RIM_PX + 1, 2 * RIM_PX + 1), np.uint8)
    return cv2.erode(straight.image[..., 3], square, borderValue=0) > OPAQUE


def _area_between_rims_px(straight: Straight) -> float:
    """With any holes. Each edge loses its rim, and one pixel that is only partly opaque."""
    widths_px = straight.reach_px() + straight.turned().reach_px()[::-1]
    return float(np.maximum(widths_px - 2 * (RIM_PX + 1), 0).sum())


def is_blank(straight: Straight) -> bool:
    """Whether its paper can be seen, and shows no mark. Holes have rims too, and may be ink that was cut out."""
    inside = inside_rim(straight)
    if not inside.any():
        return False
    smoothed = cv2.GaussianBlur(straight.image, (3, 3), GRAIN_SIGMA_PX)
    marks = cv2.absdiff(smoothed, (*straight.paper_colour().tolist(), 255))
    if marks[inside, :3].max() >= INK_LEVELS:
        return False
    return bool(inside.sum() >= LEAST_SEEN_SHARE * _area_between_rims_px(straight))
