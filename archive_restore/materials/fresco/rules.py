"""Detection, scales and rounds."""

from __future__ import annotations

import numpy as np

from archive_restore.materials.rules import Claim, Shapes


class FrescoRules:
    def claim(self, shapes: Shapes) -> np.ndarray:
        return np.where(shapes.is_slab, Claim.CERTAIN, Claim.NONE)
