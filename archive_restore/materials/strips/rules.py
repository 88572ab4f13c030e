"""Detection, scales and rounds."""

from __future__ import annotations

import numpy as np

from archive_restore.geometry.scale import are_strips
from archive_restore.materials.rules import Claim, Shapes


class StripsRules:
    def claim(self, shapes: Shapes) -> np.ndarray:
        return np.where(are_strips(shapes.length_px, shapes.area_px), Claim.BY_SHAPE, Claim.NONE)
