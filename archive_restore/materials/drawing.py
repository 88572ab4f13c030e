"""The part of a material that lays an assembly out in a picture. Importing it needs nothing heavier than NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    from archive_restore.geometry.poses import Pose

CLOSE_UP = 2.6  # times the seam's reach from its focus: the whole seam, with a margin


class Reshaped(NamedTuple):
    """What to draw in place of some fragments."""

    pixels: list[np.ndarray]  # RGBA
    poses: list[Pose]  # from those pixels to the canvas


class Drawer(Protocol):
    noun: str  # what the outputs call one fragment
    outline_points: int  # at most, in an outline that is drawn over a picture

    def reshape(self, read_pixels: Callable[[], Sequence[np.ndarray]], poses: Sequence[Pose]) -> Reshaped | None:
        """None if the fragments are drawn as they were scanned. `read_pixels` decodes them, which is costly."""

    def is_page(self, fragment_count: int) -> bool:
        """Whether an assembly of this size is bound into `pages.pdf`."""

    def close_up_px(self, seam_reach_px: float, side_px: float) -> float:
        """How much to show of a seam that reaches this far from its focus, on a fragment with this typical side."""

    def parting(self, direction: complex) -> complex:
        """The step that pulls two fragments apart for a look at their edges. `direction` is a unit, between centres."""


class RigidDrawer:
    """For fragments that keep their shape: each is drawn as it was scanned, in its pose."""

    noun = "piece"
    outline_points = 160

    def reshape(self, read_pixels: Callable[[], Sequence[np.ndarray]], poses: Sequence[Pose]) -> Reshaped | None:
        return None

    def is_page(self, fragment_count: int) -> bool:
        return False

    def close_up_px(self, seam_reach_px: float, side_px: float) -> float:
        return max(CLOSE_UP * seam_reach_px, side_px)

    def parting(self, direction: complex) -> complex:
        return direction
