"""What is found in a scan."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from archive_restore.errors import ScanError

MAX_PIECES = 5000
Cover = Callable[[np.ndarray, np.ndarray], np.ndarray]  # a scan and its bare backing -> how much covers each pixel


@dataclass(frozen=True)
class Cutout:
    alpha: np.ndarray  # its bounding box in the scan
    left: int
    top: int
    fringe_px: float = 0  # how deep the backing's colour has bled into its edge


@dataclass(frozen=True)
class Note:
    """Something set aside, or worth a look. The box is left, top, width and height in the scan."""

    what: str
    box: tuple[int, int, int, int]
    set_aside: bool


@dataclass
class Detections:
    cutouts: list[Cutout] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    preview: bytes = b""  # a small JPEG with the outlines drawn in; none for a scan that is one cut-out

    def note_whole(self, what: str, pixels: np.ndarray) -> None:
        self.notes.append(Note(what, (0, 0, pixels.shape[1], pixels.shape[0]), set_aside=True))


def check_count(pieces: int) -> None:
    if pieces > MAX_PIECES:
        raise ScanError(f"it shows {pieces:,} separate pieces, over the limit of {MAX_PIECES:,} for one scan")
