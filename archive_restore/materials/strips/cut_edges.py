"""The cut edges of a batch of strips, in arrays of one length, and how two of them lie side by side.

Strip `s` has the edges `2 * s` (right) and `2 * s + 1` (left).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from archive_restore.geometry.curves import unit
from archive_restore.materials.strips.edge_alignment import MOST_SLIP_NODES, STRETCH_NODES, Signals
from archive_restore.materials.strips.nodes import DETAIL, LOCAL_QUANTUM, unpack_strip_detail
from archive_restore.materials.strips.straightening import RIM_PX, ROWS_PER_NODE
from archive_restore.models.descriptors import codes_of, outline_of

EDGE_DEPTHS = slice(1, 4)  # of the detail's grey, in pixels from the cut
INNER_DEPTHS = slice(RIM_PX, None)
# Ink is darker than paper, so a high percentile of a strip's samples is its paper.
PADDING_PERCENTILE = 90
PAPER_GREY_PERCENTILE = 85
PAPER_COLOUR_PERCENTILE = 75
GRAIN_LEVELS = 8  # no darker than the paper by more than this is no ink
INK_UNIT_LEVELS = 100
WAVE_SIGMAS_PX = (1, 5, 25)  # the short waves lie between the first two blurs, and the long ones between the last two


def strip_of(edges: Any) -> Any:
    return edges // 2


def opposite(edges: Any) -> Any:
    """The other edge of the same strip."""
    return edges ^ 1


def _way(edges: np.ndarray) -> np.ndarray:
    """1 for a right edge, which runs down its strip, and -1 for a left one."""
    return 1 - 2 * (edges % 2)


@dataclass(frozen=True)
class CutEdges:
    # A row for each strip, in the strip's own frame.
    centres: np.ndarray
    downs: np.ndarray  # the unit step from its top towards its bottom
    lengths_px: np.ndarray
    widths_px: np.ndarray
    offsets_px: np.ndarray  # of the strip's middle above the middle of the padded arrays
    paper_colours: np.ndarray  # (strips, 3)

    # A row for each edge, padded with bare paper about the middle of the strip.
    local: np.ndarray  # (edges, nodes, width) float32
    wide: np.ndarray  # (edges, nodes, width) int8
    grey: np.ndarray  # (edges, rows, depths) uint8
    upright: np.ndarray  # (edges, quarter turns): the mean of its nodes' logits
    signals: Signals

    def __len__(self) -> int:
        return len(self.grey)

    @property
    def rows(self) -> int:
        return self.grey.shape[1]

    def directions(self, edges: np.ndarray) -> np.ndarray:
        """The unit step along each edge."""
        return self.downs[strip_of(edges)] * _way(edges)

    def pose(self, a: np.ndarray, b: np.ndarray, slip_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Lays the strip of edge `b` along edge `a`. The slip is how far it moves against the direction of `a`."""
        strip_a = strip_of(a)
        strip_b = strip_of(b)
        offset_px = self.offsets_px[strip_a] * _way(a) + self.offsets_px[strip_b] * _way(b)
        centre_to_centre = -0.5j * (self.widths_px[strip_a] + self.widths_px[strip_b]) - slip_px + offset_px
        rotation = -self.directions(a) / self.directions(b)
        translation = self.centres[strip_a] + self.directions(a) * centre_to_centre - rotation * self.centres[strip_b]
        return rotation, translation

    def facing(self, strip_a: Any, strip_b: Any, pose: tuple[Any, Any]) -> tuple[Any, Any]:
        """The edges that face each other when `pose` lays `strip_b` beside `strip_a`; for one pair or for arrays."""
        rotation, translation = pose
        a_to_b = rotation * self.centres[strip_b] + translation - self.centres[strip_a]
        a_faces_left = (a_to_b / self.downs[strip_a]).imag > 0
        b_faces_left = (a_to_b / (rotation * self.downs[strip_b])).imag < 0
        return 2 * strip_a + a_faces_left, 2 * strip_b + b_faces_left

    def place(self, edges: np.ndarray, down_px: np.ndarray) -> np.ndarray:
        """The point of each edge that lies `down_px` along it from its middle."""
        from_centre = down_px - 0.5j * self.widths_px[strip_of(edges)]
        return self.centres[strip_of(edges)] + self.directions(edges) * from_centre


def gather_edges(nodes: Sequence[np.ndarray], packed_details: Sequence[np.ndarray]) -> CutEdges:
    """From each strip's nodes and detail, as `pack_strip` made them."""
    details = [unpack_strip_detail(detail) for detail in packed_details]
    counts = np.array([detail.shape[1] for detail in details])
    length = _padded_length(counts.max())
    padded = np.concatenate([_padded_detail(detail, length) for detail in details])
    grey = padded["grey"].reshape(len(padded), length * ROWS_PER_NODE, -1)
    reach_px = padded["reach_px"].reshape(len(padded), -1).astype(np.float32)
    outlines = [outline_of(strip) for strip in nodes]
    return CutEdges(
        centres=np.array([points.mean() for points, _ in outlines], complex),
        downs=np.array([_downwards(points) for points, _ in outlines], complex),
        lengths_px=counts * ROWS_PER_NODE,
        widths_px=np.array([2 * detail["reach_px"].mean(dtype=float) for detail in details]),
        offsets_px=(length - counts) % 2 * ROWS_PER_NODE / 2,
        paper_colours=np.array([_paper_colour(colours) for _, colours in outlines], float),
        local=padded["local"] * np.float32(LOCAL_QUANTUM),
        wide=np.concatenate([_padded_codes(strip, length) for strip in nodes]),
        grey=grey,
        upright=padded["upright"].sum(axis=1, dtype=float) / counts.repeat(2)[:, None],
        signals=_signals(grey, reach_px),
    )


def _padded_length(longest: int) -> int:
    """Whole stretches, with room at both ends for the greatest slip."""
    return math.ceil((longest + 2 * (MOST_SLIP_NODES + 1)) / STRETCH_NODES) * STRETCH_NODES


def _own_nodes(count: int, length: int) -> list[slice]:
    """Where a strip's two edges lie in their padded arrays: level with each other, as they run opposite ways."""
    right = (length - count) // 2
    left = length - count - right
    return [slice(right, right + count), slice(left, left + count)]


def _padded_detail(detail: np.ndarray, length: int) -> np.ndarray:
    """(2, length) of `DETAIL`. Past the strip's ends each edge runs straight on, over bare paper."""
    padded = np.zeros((2, length), DETAIL)
    padded["grey"] = np.percentile(detail["grey"][:, ::4, 0, INNER_DEPTHS], PADDING_PERCENTILE)
    for side, own in enumerate(_own_nodes(detail.shape[1], length)):
        padded[side, own] = detail[side]
        padded["reach_px"][side, : own.start] = detail["reach_px"][side, 0, 0]
        padded["reach_px"][side, own.stop :] = detail["reach_px"][side, -1, -1]
    return padded


def _padded_codes(nodes: np.ndarray, length: int) -> np.ndarray:
    codes = codes_of(nodes).reshape(2, len(nodes) // 2, -1)
    padded = np.zeros((2, length, codes.shape[2]), np.int8)
    for side, own in enumerate(_own_nodes(codes.shape[1], length)):
        padded[side, own] = codes[side]
    return padded


def _downwards(points: np.ndarray) -> np.ndarray:
    right, left = points.reshape(2, -1)
    return unit(right[-1] + left[0] - right[0] - left[-1])


def _paper_colour(outline_colours: np.ndarray) -> np.ndarray:
    inner_colours = outline_colours[::3, 3:]
    return np.percentile(inner_colours, PAPER_COLOUR_PERCENTILE, axis=0)


def _signals(grey: np.ndarray, reach_px: np.ndarray) -> Signals:
    paper = np.percentile(grey[:, ::9, INNER_DEPTHS], PAPER_GREY_PERCENTILE, axis=(1, 2)).astype(np.float32)
    fine, middle, coarse = (gaussian_filter1d(reach_px, sigma, mode="nearest") for sigma in WAVE_SIGMAS_PX)
    return Signals(
        edge_ink=_ink(grey[..., EDGE_DEPTHS], paper),
        inner_ink=_ink(grey[..., INNER_DEPTHS], paper),
        long_waves_px=middle - coarse,
        short_waves_px=fine - middle,
    )


def _ink(grey: np.ndarray, paper: np.ndarray) -> np.ndarray:
    darkness = paper[:, None] - grey.mean(axis=2, dtype=np.float32)
    return np.maximum(darkness - GRAIN_LEVELS, 0) / INK_UNIT_LEVELS
