"""A strip is straightened, and described by its two cut edges."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from archive_restore.geometry.relief import Relief
from archive_restore.materials.describing import MAX_OUTLINE_POINTS, Traced
from archive_restore.materials.strips.nodes import pack_strip
from archive_restore.materials.strips.straightening import is_blank, straighten, trace_edges
from archive_restore.settings import NetworkSettings

if TYPE_CHECKING:
    from torch import nn


class StripsDescriber:
    has_details = True

    def new_encoder(self, settings: NetworkSettings) -> nn.Module:
        from archive_restore.materials.strips.edge_encoder import StripEncoder

        return StripEncoder(settings)

    def trace(self, rgba: np.ndarray, zoom: float, relief: Relief | None = None) -> Traced:
        straight = straighten(rgba, zoom)
        if not straight or len(straight.spine) > MAX_OUTLINE_POINTS:
            return Traced(None)
        return Traced(None, blank=True) if is_blank(straight) else Traced(trace_edges(straight))

    def pack(self, traced: Traced, encoded: Any) -> tuple[np.ndarray, np.ndarray]:
        return pack_strip(traced.outline, *encoded)
