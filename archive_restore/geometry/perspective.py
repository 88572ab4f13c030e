"""How a photograph shows a flat table, and the maps that undo that. It needs nothing heavier than NumPy."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

CLEAR_MARGIN_PX = 2  # round a straightened fragment, for the pixels that resampling spreads it to


class Perspective(NamedTuple):
    """Of one photograph, or of several if the fields are arrays.

    With `u` a pixel's offset from the `centre` in units of `reach_px`, it shows the place on the table
    `reach_px * zoom * (u + stretch * conj(u)) / (1 + dot(lean, u))`. Up to a turn and a shift, that is any homography.
    """

    centre: np.ndarray  # about the middle of the photograph
    reach_px: np.ndarray  # about half its diagonal
    zoom: np.ndarray  # more for a camera that was further away
    stretch: np.ndarray  # undoes the foreshortening
    lean: np.ndarray  # points to the side of the table that was nearer the camera

    def take(self, rows: np.ndarray | int) -> Perspective:
        return Perspective._make(field[rows] for field in self)

    def offsets(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels - self.centre) / self.reach_px

    def nearness(self, pixels: np.ndarray) -> np.ndarray:
        """To the camera, where that of the centre is 1."""
        return 1 + (self.lean.conj() * self.offsets(pixels)).real

    def on_table(self, pixels: np.ndarray) -> np.ndarray:
        offsets = self.offsets(pixels)
        return self.reach_px * self.zoom * (offsets + self.stretch * offsets.conj()) / self.nearness(pixels)

    def in_photograph(self, places: np.ndarray) -> np.ndarray:
        stretched = places / (self.reach_px * self.zoom)
        shrunk = (stretched - self.stretch * stretched.conj()) / (1 - np.abs(self.stretch) ** 2)
        return self.centre + self.reach_px * shrunk / (1 - (self.lean.conj() * shrunk).real)

    def rotations_at(self, pixels: np.ndarray) -> np.ndarray:
        """The turn and zoom that come nearest to `on_table` round each pixel."""
        along_x = self.on_table(pixels + 0.5) - self.on_table(pixels - 0.5)
        along_y = self.on_table(pixels + 0.5j) - self.on_table(pixels - 0.5j)
        return (along_x - 1j * along_y) / 2

    def matrix(self) -> np.ndarray:
        """`on_table` of one photograph, as a 3 x 3."""
        stretch = self.stretch
        of_offsets = np.array(
            [
                [1 + stretch.real, stretch.imag, 0],
                [stretch.imag, 1 - stretch.real, 0],
                [self.lean.real, self.lean.imag, 1],
            ]
        )
        to_offsets = homography_of(1 / self.reach_px, -self.centre / self.reach_px)
        return homography_of(self.reach_px * self.zoom, 0) @ of_offsets @ to_offsets


def homography_of(rotation: complex | np.ndarray, translation: complex | np.ndarray) -> np.ndarray:
    """A pose as a 3 x 3."""
    return np.array(
        [
            [rotation.real, -rotation.imag, translation.real],
            [rotation.imag, rotation.real, translation.imag],
            [0, 0, 1],
        ]
    )


def projected(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    x, y, depth = (row[0] * points.real + row[1] * points.imag + row[2] for row in matrix)
    return (x + 1j * y) / depth


class Straightening(NamedTuple):
    """Gives one fragment its true shape. It keeps its size and its angle, so that little detail is lost."""

    matrix: np.ndarray  # 3 x 3: from its mask as it was photographed to its straightened mask
    shift: complex  # of its centre, which is the pose that comes nearest to the matrix
    zoom: float  # pixels on the table to each of its own


def straightening(perspective: Perspective, origin: complex, centre: complex, length_px: float) -> Straightening:
    """Of a fragment whose mask begins at `origin` in the photograph, and has no side longer than `length_px`."""
    in_photograph = np.array(centre)
    rotation = perspective.rotations_at(in_photograph)
    back_to_mask = homography_of(1 / rotation, centre - origin - perspective.on_table(in_photograph) / rotation)
    about_centre = back_to_mask @ perspective.matrix() @ homography_of(1, origin)
    corners = projected(about_centre, length_px * np.array([0, 1, 1j, 1 + 1j]))
    shift = complex(np.ceil(CLEAR_MARGIN_PX - corners.real.min()), np.ceil(CLEAR_MARGIN_PX - corners.imag.min()))
    return Straightening(homography_of(1, shift) @ about_centre, shift, float(abs(rotation)))


def straightened(pixels: np.ndarray, straightening: Straightening | None) -> np.ndarray:
    """A mask, or RGBA that is zero where it is transparent."""
    if not straightening:
        return pixels
    import cv2

    matrix = straightening.matrix
    height, width = pixels.shape[:2]
    corners = projected(matrix, np.array([0, width, 1j * height, width + 1j * height]))
    size = int(corners.real.max()) + CLEAR_MARGIN_PX, int(corners.imag.max()) + CLEAR_MARGIN_PX
    if pixels.ndim == 2:
        return cv2.warpPerspective(pixels, matrix, size, flags=cv2.INTER_LINEAR)
    alpha = np.ascontiguousarray(pixels[..., 3])
    # Each transparent pixel takes the nearest colour, or its black would darken the edge.
    is_clear = (alpha == 0).view(np.uint8)
    _, nearest = cv2.distanceTransformWithLabels(is_clear, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    filled = pixels[alpha > 0][nearest - 1]
    rgba = cv2.warpPerspective(filled, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    alpha = straightened(alpha, straightening)
    rgba[..., 3] = alpha
    return cv2.copyTo(rgba, alpha)
