"""A fresco's scales and rounds are a torn piece's. Only a 3D scan is known for a fresco without being told."""

from __future__ import annotations

import numpy as np

from archive_restore.materials.planning import Claim, Shapes
from archive_restore.materials.torn.rules import TornRules


class FrescoRules(TornRules):
    seams_show_perspective = False  # eroded edges do not close, and a leaning camera sees their thickness

    def claim(self, shapes: Shapes) -> np.ndarray:
        return np.where(shapes.is_slab, Claim.CERTAIN, Claim.NONE)
