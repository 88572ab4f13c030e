"""Whether posed fragments touch or cover each other, told from their masks. It needs no descriptors.

Places are in each fragment's mask, and a layout's poses take masks into the assembly's frame.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from archive_restore.geometry.curves import as_xy, unit
from archive_restore.geometry.poses import IDENTITY
from archive_restore.matching.contacts import SEAM_PX
from archive_restore.matching.group_fitting import BEVEL_PX
from archive_restore.matching.outlines import Layout, pair_pose

HALF_OPAQUE = 127
MOST_PROBES = 2000  # of a fragment's inside: they tell a share of its area to well within a hundredth
SHORTEST_TOUCH_PX = 4 * SEAM_PX  # at a mere corner, about half as much outline is near the other fragment


class Silhouette(NamedTuple):
    inside: np.ndarray  # the mask, of every `step`th pixel
    step: int
    outline: np.ndarray  # points about a step apart
    probes: np.ndarray  # points spread evenly over the inside
    depths_px: np.ndarray  # how far inside each of those lies

    def holds(self, points: np.ndarray) -> np.ndarray:
        columns = np.rint(points.real / self.step).astype(int)
        rows = np.rint(points.imag / self.step).astype(int)
        height, width = self.inside.shape
        on_mask = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        return on_mask & self.inside[rows.clip(0, height - 1), columns.clip(0, width - 1)]


def trace_silhouette(alpha: np.ndarray, step: int) -> Silhouette:
    inside = alpha[::step, ::step] > HALF_OPAQUE
    framed = np.pad(inside, 1).view(np.uint8)
    depths = cv2.distanceTransform(framed, cv2.DIST_L2, 3)[1:-1, 1:-1]
    contours, _ = cv2.findContours(framed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=(-1, -1))
    outline = max(contours, key=len, default=np.zeros((1, 2))).reshape(-1, 2) @ [1, 1j]
    rows, columns = np.nonzero(inside)
    spread = np.linspace(0, len(rows) - 1, min(len(rows), MOST_PROBES)).astype(int)
    probes = columns[spread] + 1j * rows[spread]
    return Silhouette(inside, step, step * outline, step * probes, step * depths[rows[spread], columns[spread]])


class Silhouettes:
    """A mask is read only once another fragment comes near it."""

    def __init__(
        self,
        hulls: Sequence[np.ndarray],
        read_mask: Callable[[int], np.ndarray],
        zooms: np.ndarray,
        most_covered: np.ndarray,
    ) -> None:
        """`zooms` has the working pixels to each of a mask's own, and `most_covered` each `most_covered_share`."""
        self.centres = np.array([hull.mean() for hull in hulls])
        self.radii = np.array([np.abs(hull - hull.mean()).max() for hull in hulls]) + SEAM_PX / zooms
        self._hulls = hulls
        self._read_mask = read_mask
        self._zooms = zooms
        self._most_covered = most_covered
        self._traced: dict[int, Silhouette] = {}

    def __getitem__(self, fragment: int) -> Silhouette:
        if fragment not in self._traced:
            step = max(int(1 / self._zooms[fragment]), 1)
            self._traced[fragment] = trace_silhouette(self._read_mask(fragment), step)
        return self._traced[fragment]

    def extent(self, fragment: int) -> tuple[complex, float]:
        """Its centre and its area."""
        silhouette = self[fragment]
        return self.centres[fragment], float(silhouette.inside.sum()) * silhouette.step**2

    def near_pairs(self, layout: Layout, some: np.ndarray, others: np.ndarray) -> list[tuple[int, int]]:
        """Those of one of `some` and one of `others` that may touch. All lie in one frame."""
        centres = layout.rotations * self.centres + layout.translations
        radii = np.abs(layout.rotations) * self.radii
        near = np.abs(centres[some, None] - centres[others]) < radii[some, None] + radii[others]
        rows, columns = np.nonzero(near)
        pairs = zip(some[rows].tolist(), others[columns].tolist(), strict=True)
        return [(a, b) for a, b in pairs if not self._lie_apart(layout, a, b)]

    def any_overlap(self, layout: Layout, pairs: Sequence[tuple[int, int]]) -> bool:
        """Whether either fragment of any pair lies on the other with more of its area than its material allows."""
        both_ways = [*pairs, *((b, a) for a, b in pairs)]
        return any(self._share_on(layout, under, over) > self._most_covered[over] for under, over in both_ways)

    def meeting_place(self, layout: Layout, a: int, b: int) -> complex | None:
        """A point of `b` in the middle of where it runs along `a`. None if they share no more than a corner."""
        rotation, translation = pair_pose(layout, b, a, IDENTITY)
        zoom = self._finer_zoom(layout, b, a)
        own = self[b]
        distances, _ = KDTree(as_xy(rotation * self[a].outline + translation)).query(as_xy(own.outline))
        touching = own.outline[distances * zoom < SEAM_PX]
        if len(touching) * own.step * zoom < SHORTEST_TOUCH_PX:
            return None
        return complex(touching[np.abs(touching - touching.mean()).argmin()])

    def _lie_apart(self, layout: Layout, a: int, b: int) -> bool:
        """Whether a line along `a` parts their hulls. The circles round long fragments are no guide to that."""
        rotation, translation = pair_pose(layout, a, b, IDENTITY)
        from_centre = self._hulls[a] - self.centres[a]
        lengthwise = unit(from_centre[np.abs(from_centre).argmax()])
        across_a = (self._hulls[a] / lengthwise).imag
        across_b = ((rotation * self._hulls[b] + translation) / lengthwise).imag
        gap_px = max(across_b.min() - across_a.max(), across_a.min() - across_b.max())
        return gap_px * self._zooms[a] > SEAM_PX

    def _finer_zoom(self, layout: Layout, own: int, other: int) -> float:
        """From the mask of `own` to the finer of the two fragments' working scales."""
        to_other = abs(layout.rotations[own] / layout.rotations[other])
        return max(self._zooms[own], to_other * self._zooms[other])

    def _share_on(self, layout: Layout, under: int, over: int) -> float:
        """The share of `over` that lies on `under`, leaving out a bevel all round it."""
        rotation, translation = pair_pose(layout, under, over, IDENTITY)
        own = self[over]
        past_bevel = own.probes[own.depths_px * self._finer_zoom(layout, over, under) > BEVEL_PX]
        return np.count_nonzero(self[under].holds(rotation * past_bevel + translation)) / max(len(past_bevel), 1)
