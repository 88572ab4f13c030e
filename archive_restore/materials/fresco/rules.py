"""A fresco's rounds are a torn piece's, and so are its scales, but for slabs. Only a 3D scan is known for a fresco."""

from __future__ import annotations

import numpy as np

from archive_restore.geometry.scale import MM_PER_INCH
from archive_restore.materials.planning import Claim, KnownZooms, Shapes, Sizes
from archive_restore.materials.torn.rules import TornRules

LEAST_SLAB_PX_PER_MM = 1.5  # the bumps of a fracture face are a few millimetres wide, however large the slab
ZOOM_DIGITS = 4  # a stored resolution is rounded, and that must not give a new zoom


class FrescoRules(TornRules):
    seams_show_perspective = False  # eroded edges do not close, and a leaning camera sees their thickness

    def claim(self, shapes: Shapes) -> np.ndarray:
        return np.where(shapes.is_slab, Claim.CERTAIN, Claim.NONE)

    def working_zoom(self, sizes: Sizes, known: KnownZooms) -> float:
        """Where most fragments are slabs, it is fine enough to show their faces."""
        zoom = super().working_zoom(sizes, known)
        mostly_slabs = sizes.is_slab[sizes.is_live].mean() > 0.5
        if known.stated or not mostly_slabs:
            return zoom
        return max(zoom, round(LEAST_SLAB_PX_PER_MM * MM_PER_INCH / sizes.dpi, ZOOM_DIGITS))
