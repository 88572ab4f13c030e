"""A torn piece is described by the ribbon along its outline."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from archive_restore.geometry.close_up import pack_close_up
from archive_restore.geometry.relief import Relief
from archive_restore.geometry.ribbon import trace_ribbon
from archive_restore.materials.describing import MAX_OUTLINE_POINTS, Traced
from archive_restore.models.descriptors import pack_nodes
from archive_restore.settings import NetworkSettings

if TYPE_CHECKING:
    from torch import nn


class TornDescriber:
    def new_encoder(self, settings: NetworkSettings) -> nn.Module:
        from archive_restore.models.encoder import Encoder

        return Encoder(settings)

    def trace(self, rgba: np.ndarray, zoom: float, relief: Relief | None = None) -> Traced:
        ribbon = trace_ribbon(rgba, zoom, relief)
        if ribbon is None or len(ribbon.points) > MAX_OUTLINE_POINTS:
            return Traced(None)
        return Traced(ribbon)

    def pack(self, traced: Traced, encoded: Any) -> tuple[np.ndarray, np.ndarray]:
        ribbon = traced.outline
        return pack_nodes(ribbon, encoded), pack_close_up(ribbon.fine, ribbon.colours)
