"""A plate while it is being laid out: its picture, and what each pixel of that shows."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.models.plate_kinds import Kind

VIEW_PX = 256
SHADOW_MARGIN_PX = 4
SOLID = 100  # a greater alpha is the thing itself
FAINT = 12  # and for what is translucent


class Shadow(NamedTuple):
    depth: float  # how much light it takes away
    blur_px: float
    cast_px: complex


def turned(thing: np.ndarray, degrees: float) -> np.ndarray:
    """Premultiplied, with room for its shadow."""
    height, width = thing.shape[:2]
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    size = (np.abs(turn[:, :2]) @ [width, height]).astype(int) + 2 * SHADOW_MARGIN_PX
    turn[:, 2] += (size - [width, height]) / 2
    opacity = thing[..., 3] * np.float32(1 / 255)
    premultiplied = cv2.multiply(thing, cv2.merge([opacity, opacity, opacity, np.ones_like(opacity)]))
    return cv2.warpAffine(premultiplied, turn, size.tolist())


def _windows(thing: np.ndarray, centre: complex) -> tuple[tuple[slice, slice], tuple[slice, slice]] | None:
    """The part of the plate that it lies on, and the part of it that lies on the plate."""
    height, width = thing.shape[:2]
    top = int(centre.imag - height / 2)
    left = int(centre.real - width / 2)
    rows = slice(max(top, 0), min(top + height, VIEW_PX))
    columns = slice(max(left, 0), min(left + width, VIEW_PX))
    if rows.stop <= rows.start or columns.stop <= columns.start:
        return None
    return (rows, columns), np.s_[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]


class Table:
    def __init__(self, ground: np.ndarray, shadow: Shadow) -> None:
        self.picture = np.ascontiguousarray(ground, np.float32)
        self.shadow = shadow
        self.kinds = np.full((VIEW_PX, VIEW_PX), Kind.BACKING, np.uint8)
        self.numbers = np.zeros((VIEW_PX, VIEW_PX), np.uint8)  # of the pieces, from 1
        self.taken = np.zeros((VIEW_PX, VIEW_PX), bool)
        self.pieces = 0

    def overlap_px(self, thing: np.ndarray, centre: complex) -> int:
        """How much of it would lie on other things."""
        windows = _windows(thing, centre)
        if not windows:
            return VIEW_PX**2
        on_plate, own = windows
        return int(np.count_nonzero(self.taken[on_plate] & (thing[own][..., 3] > FAINT)))

    def slid_up_to_others(self, thing: np.ndarray, centre: complex, step: complex) -> complex:
        """Where it comes to touch another thing, if it does so soon."""
        for count in range(1, 25):
            if self.overlap_px(thing, centre + count * step):
                return centre + count * step
        return centre

    def lay(self, thing: np.ndarray, centre: complex, kind: Kind) -> None:
        """`thing` is as `turned` gives it."""
        windows = _windows(thing, centre)
        if not windows:
            return
        on_plate, own = windows
        is_flat = kind in (Kind.TAB, Kind.CAPTION)
        opacity = thing[own][..., 3] * np.float32(1 / 255)
        light = 1 - opacity
        if self.shadow.depth and not is_flat:
            light *= 1 - self._shadow_of(opacity)
        self.picture[on_plate] = self.picture[on_plate] * cv2.merge([light] * 3) + thing[own][..., :3]
        shows = (thing[own][..., 3] > (FAINT if is_flat else SOLID)).view(np.uint8)
        if kind == Kind.CAPTION:
            shows = cv2.morphologyEx(shows, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
        self.pieces += kind == Kind.PIECE
        self.kinds[on_plate][shows > 0] = kind
        self.numbers[on_plate][shows > 0] = self.pieces % 255 + 1 if kind == Kind.PIECE else 0
        self.taken[on_plate] |= shows > 0

    def _shadow_of(self, opacity: np.ndarray) -> np.ndarray:
        cast = np.array([[1, 0, self.shadow.cast_px.real], [0, 1, self.shadow.cast_px.imag]])
        moved = cv2.warpAffine(opacity, cast, opacity.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        return np.float32(self.shadow.depth) * cv2.GaussianBlur(moved, (0, 0), self.shadow.blur_px)

    def contacts(self) -> np.ndarray:
        """Where two pieces touch, or all but touch."""
        reach = np.ones((4, 4), np.uint8)
        highest = cv2.dilate(self.numbers, reach)
        lowest = cv2.erode(np.where(self.numbers > 0, self.numbers, 255).astype(np.uint8), reach)
        return (highest > lowest) & (highest > 0)
