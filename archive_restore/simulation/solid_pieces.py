"""What a material supplies if its pieces have a thickness."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from archive_restore.geometry.poses import Pose
from archive_restore.geometry.relief import Relief


class SolidScan(NamedTuple):
    suffix: str  # of its file
    data: bytes
    truth: Mapping[str, Any]  # what `truth.json` records of it, besides what it does of every piece


class Body(Protocol):
    """A piece below its surface."""

    def relief(self, rng: np.random.Generator) -> Relief:
        """Its fracture face, as ingest would measure it."""

    def scan(self, rng: np.random.Generator, rgba: np.ndarray, pose: Pose) -> SolidScan:
        """The piece as a 3D scanner delivers it, given its front and that front's pose in the picture."""


class Fracture(Protocol):
    """The breaks of one picture, which neighbouring pieces share."""

    def draw_body(self, rng: np.random.Generator, polygon: np.ndarray, contour: np.ndarray) -> Body:
        """`polygon` is the undamaged edge in the picture's pixels, and `contour` the worn one in the piece's."""
