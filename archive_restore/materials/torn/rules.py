"""Detection, scales and rounds."""

from __future__ import annotations

import numpy as np

from archive_restore.materials.rules import Claim, Shapes


class TornRules:
    def claim(self, shapes: Shapes) -> np.ndarray:
        return np.full(len(shapes.area_px), Claim.FALLBACK)
