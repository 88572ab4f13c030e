"""How strips are drawn: straightened and laid edge to edge, as the pages of a booklet."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from archive_restore.materials.drawing import Reshaped

if TYPE_CHECKING:
    from archive_restore.geometry.poses import Pose

CLOSE_UP_SIDES = 2  # a seam is as long as the page, so a close-up shows only a few lines of it
PARTING_SHARE = 1 / 2  # of the usual step, since strips are narrow


class StripsDrawer:
    noun = "strip"
    outline_points = 600

    def reshape(self, read_pixels: Callable[[], Sequence[np.ndarray]], poses: Sequence[Pose]) -> Reshaped:
        from archive_restore.materials.strips.page_layout import lay_strips  # it imports OpenCV

        return lay_strips(read_pixels(), poses)

    def is_page(self, fragment_count: int) -> bool:
        return fragment_count > 1

    def close_up_px(self, seam_reach_px: float, side_px: float) -> float:
        return CLOSE_UP_SIDES * side_px

    def parting(self, direction: complex) -> complex:
        """Along the nearest axis, so that the lines of text stay level."""
        quarter_turns = np.rint(np.angle(direction) / np.pi * 2)
        return complex(1j**quarter_turns * PARTING_SHARE)
