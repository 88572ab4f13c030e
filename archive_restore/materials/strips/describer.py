"""A strip is straightened, and described by its two cut edges."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from archive_restore.geometry.relief import Relief
from archive_restore.materials.describing import MAX_OUTLINE_POINTS, Traced
from archive_restore.materials.strips.nodes import pack_strip
from archive_restore.materials.strips.straightening import Straight, inside_rim, is_blank, straighten, trace_edges
from archive_restore.settings import NetworkSettings

if TYPE_CHECKING:
    from torch import nn

LEGIBLE_WIDTH_PX = 20  # of a strip shrunk to less, the rim takes much, and thin strokes may have faded


class StripsDescriber:
    def new_encoder(self, settings: NetworkSettings) -> nn.Module:
        from archive_restore.materials.strips.edge_encoder import StripEncoder

        return StripEncoder(settings)

    def trace(self, rgba: np.ndarray, zoom: float, relief: Relief | None = None) -> Traced:
        straight = straighten(rgba, zoom)
        if straight is None or len(straight.spine) > MAX_OUTLINE_POINTS:
            return Traced(None)
        if is_blank(_legible(rgba, zoom, straight)):
            return Traced(None, blank=True)
        if not inside_rim(straight).any():  # at this zoom its edges would show nothing but each other
            return Traced(None)
        return Traced(trace_edges(straight))

    def pack(self, traced: Traced, encoded: Any) -> tuple[np.ndarray, np.ndarray]:
        return pack_strip(traced.outline, encoded)


def _legible(rgba: np.ndarray, zoom: float, straight: Straight) -> Straight:
    """The strip where its marks can be seen: as it is, or shrunk less if the working scale left it too narrow."""
    if zoom >= 1 or straight.width_px() >= LEGIBLE_WIDTH_PX:
        return straight
    finer_zoom = min(zoom * LEGIBLE_WIDTH_PX / max(straight.width_px(), 1), 1)
    return straighten(rgba, finer_zoom) or straight
