"""What is found in a scan."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from archive_restore.errors import ScanError

MAX_PIECES = 5000
Cover = Callable[[np.ndarray, np.ndarray], np.ndarray]  # a scan and its bare backing -> how much covers each pixel
Survey = Callable[[np.ndarray], np.ndarray]  # a view of a plate -> what each place shows, at half the size


class PlateNetworks(NamedTuple):
    cover: Cover
    survey: Survey


class Box(NamedTuple):
    """In pixels."""

    left: int
    top: int
    width: int
    height: int

    def within(self, picture: np.ndarray) -> np.ndarray:
        """That part of the picture, as a view."""
        return picture[self.top : self.top + self.height, self.left : self.left + self.width]


@dataclass(frozen=True)
class Cutout:
    alpha: np.ndarray  # its bounding box in the scan
    left: int
    top: int
    fringe_px: float = 0  # how deep the backing's colour has bled into its edge
    is_doubtful: bool = False  # it may be equipment

    @property
    def box(self) -> Box:
        height, width = self.alpha.shape
        return Box(self.left, self.top, width, height)


@dataclass(frozen=True)
class Note:
    """Something set aside, or worth a look."""

    what: str
    box: Box  # in the scan
    set_aside: bool


@dataclass
class Detections:
    cutouts: list[Cutout] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    preview: bytes = b""  # a small JPEG with the outlines drawn in; none for a scan that is one cut-out

    def note_whole(self, what: str, pixels: np.ndarray) -> None:
        height, width = pixels.shape[:2]
        self.notes.append(Note(what, Box(0, 0, width, height), set_aside=True))


def whole_scan(pixels: np.ndarray) -> Cutout:
    return Cutout(np.full(pixels.shape[:2], 255, np.uint8), 0, 0)


def check_count(pieces: int) -> None:
    if pieces > MAX_PIECES:
        raise ScanError(f"it shows {pieces:,} separate pieces, over the limit of {MAX_PIECES:,} for one scan")
