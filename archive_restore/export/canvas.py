"""Any part of an assembly at any zoom, straight from its scans. Nothing is filled in, and its size is no limit."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.export.fragment_cache import fragment_pixels, shrunk
from archive_restore.export.image_files import fitted
from archive_restore.export.warping import corners_of, warped
from archive_restore.geometry.poses import Pose, compose
from archive_restore.materials.drawing import Drawer
from archive_restore.results.assembly_list import Assembly
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.result import Result

MARGIN_PX = 3  # around each fragment's box, for the pixels that resampling spreads it to
NEAR_ORIGIN_PX = 4 * MARGIN_PX  # fragments that begin this near keep the coordinates of placements.csv
HALF_OPAQUE = 127


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


class Canvas:
    """Fragments in given poses, all moved together if that is needed to bring them onto the canvas.

    A fragment's *place* is its position in `numbers`.
    """

    def __init__(
        self,
        reader: FragmentReader,
        numbers: np.ndarray,
        rotations: np.ndarray,
        translations: np.ndarray,
        drawer: Drawer,
        apart: np.ndarray | complex = 0,
    ) -> None:
        """`apart` moves each fragment further, after the drawer has laid them out."""
        self.reader = reader
        self.numbers = numbers
        self.drawer = drawer
        hulls = reader.hulls(numbers)
        given_centre = _centre(_posed(hulls, rotations, translations))
        reshaped = drawer.reshape(self._plain_pixels, list(zip(rotations, translations, strict=True)))
        self._reshaped = reshaped.pixels if reshaped else None
        if reshaped:
            hulls = [corners_of(rgba.shape[1], len(rgba)) for rgba in reshaped.pixels]
            rotations, translations = np.array(reshaped.poses).T
        translations = translations + apart
        hulls = _posed(hulls, rotations, translations)
        boxes = np.array([(hull.real.min(), hull.imag.min(), hull.real.max(), hull.imag.max()) for hull in hulls])
        corner = _corner(boxes)
        margins = MARGIN_PX * np.array([-1, -1, 1, 1])
        self.boxes = np.maximum(boxes - np.tile(corner, 2) + margins, 0)  # left, top, right and bottom
        self.rotations = rotations
        self.translations = translations - complex(*corner)
        self.offset = _centre(hulls) - complex(*corner) - given_centre  # from the poses as given
        self.width, self.height = (math.ceil(side) for side in self.boxes[:, 2:].max(0))

    def box_of(self, place: int) -> Box:
        """The whole pixels that a fragment lies in."""
        left, top, right, bottom = self.boxes[place]
        return Box(int(left), int(top), math.ceil(right) - int(left), math.ceil(bottom) - int(top))

    def render(
        self, left: int, top: int, width: int, height: int, shrink: int = 1, only: int | None = None
    ) -> np.ndarray:
        """RGBA. The box is in pixels that are each `shrink` of the canvas's across. `only` picks one fragment."""
        boxes = self.boxes / shrink - [left, top, left, top]
        in_view = (boxes[:, :2] < (width, height)).all(1) & (boxes[:, 2:] > 0).all(1)
        places = np.flatnonzero(in_view) if only is None else np.array([only])
        sums = np.zeros((height, width, 4), np.uint8)
        top_ranks = np.zeros((height, width), np.int64)
        for place, rgba in self._pixels(places, shrink):
            x0, y0 = np.maximum(np.floor(boxes[place, :2]) - 1, 0).astype(int)
            x1, y1 = np.minimum(np.ceil(boxes[place, 2:]) + 1, (width, height)).astype(int)
            rotation, translation = self._shrunk_pose(place, shrink)
            layer = warped(rgba, (rotation, translation - complex(left + x0, top + y0)), x1 - x0, y1 - y0)
            ranks = layer[..., 3].astype(np.int64) * len(self.numbers) + place
            _add_layer(sums[y0:y1, x0:x1], top_ranks[y0:y1, x0:x1], layer, ranks)
        return cv2.cvtColor(sums, cv2.COLOR_mRGBA2RGBA)

    def overview(self, side_px: int) -> np.ndarray:
        """The whole, at most this large."""
        shrink = 2 ** max(math.floor(math.log2(max(self.width, self.height) / side_px)), 0)
        whole = self.render(0, 0, math.ceil(self.width / shrink), math.ceil(self.height / shrink), shrink)
        return fitted(whole, side_px)

    @cached_property
    def outlines(self) -> list[np.ndarray]:
        """Each fragment's, on the canvas, in some hundred points."""
        outlines = [_outline(mask, self.drawer.outline_points) for mask in self._masks()]
        return _posed(outlines, self.rotations, self.translations)

    def _masks(self) -> Iterator[np.ndarray]:
        if self._reshaped:
            return (rgba[..., 3] for rgba in self._reshaped)
        return self.reader.masks(self.numbers)

    def _plain_pixels(self) -> list[np.ndarray]:
        """Of every fragment as it was scanned, not premultiplied."""
        pixels = dict(fragment_pixels(self.reader, self.numbers))
        return [cv2.cvtColor(pixels[place], cv2.COLOR_mRGBA2RGBA) for place in range(len(self.numbers))]

    def _pixels(self, places: np.ndarray, shrink: int) -> Iterator[tuple[int, np.ndarray]]:
        """Premultiplied, each with its place, in any order."""
        if self._reshaped:
            yield from ((place, shrunk(self._reshaped[place], shrink)) for place in places.tolist())
            return
        for position, rgba in fragment_pixels(self.reader, self.numbers[places], shrink):
            yield places[position], rgba

    def _shrunk_pose(self, place: int, shrink: int) -> Pose:
        """From the fragment's shrunk pixels to the shrunk canvas."""
        first_centre = (shrink - 1) / 2 * (1 + 1j)  # of the first shrunk pixel, in whole ones
        pose = self.rotations[place], self.translations[place] - first_centre
        rotation, translation = compose(pose, (shrink, first_centre))
        return rotation / shrink, translation / shrink


def canvas_of(result: Result, assembly: Assembly) -> Canvas:
    poses = result.fragments.poses(assembly.members)
    numbers = result.fragments.numbers[assembly.members]
    return Canvas(result.inventory.reader(), numbers, poses.rotations, poses.translations, assembly.drawer)


def _posed(curves: Sequence[np.ndarray], rotations: np.ndarray, translations: np.ndarray) -> list[np.ndarray]:
    poses = zip(curves, rotations, translations, strict=True)
    return [rotation * curve + translation for curve, rotation, translation in poses]


def _centre(curves: Sequence[np.ndarray]) -> complex:
    return np.mean([curve.mean() for curve in curves])


def _corner(boxes: np.ndarray) -> np.ndarray:
    """The point, in the poses' coordinates, that becomes the canvas's top left corner."""
    corner = boxes[:, :2].min(0)
    if corner.max() < NEAR_ORIGIN_PX:
        corner = np.minimum(corner, 0)
    return np.floor(corner)


def _add_layer(sums: np.ndarray, top_ranks: np.ndarray, layer: np.ndarray, ranks: np.ndarray) -> None:
    """Along a seam each side covers its share of a pixel. Where they overlap, the one of higher rank shows."""
    fits = sums[..., 3] <= 255 - layer[..., 3]
    np.copyto(sums, cv2.add(sums, layer), where=fits[..., None])
    np.copyto(sums, layer, where=(~fits & (ranks > top_ranks))[..., None])
    np.maximum(top_ranks, ranks, out=top_ranks)


def _outline(mask: np.ndarray, most_points: int) -> np.ndarray:
    contours, _ = cv2.findContours((mask > HALF_OPAQUE).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    contour = max(contours, key=len)
    step = len(contour) // most_points + 1
    return contour[::step, 0] @ np.array([1, 1j])
