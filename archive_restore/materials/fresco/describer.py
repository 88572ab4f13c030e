"""A fresco piece is described like a torn one, with its front's colours and a slab's fracture face besides."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from archive_restore.geometry.relief import Relief
from archive_restore.materials.describing import Traced
from archive_restore.materials.fresco.details import front_colours, pack_detail
from archive_restore.materials.torn.describer import TornDescriber
from archive_restore.settings import NetworkSettings

if TYPE_CHECKING:
    from torch import nn


class FrescoDescriber(TornDescriber):
    def new_encoder(self, settings: NetworkSettings) -> nn.Module:
        from archive_restore.models.encoder import Encoder

        return Encoder(settings, reliefs=True)

    def trace(self, rgba: np.ndarray, zoom: float, relief: Relief | None = None) -> Traced:
        traced = super().trace(rgba, zoom, relief)
        if traced.outline is None:
            return traced
        return Traced(traced.outline, colours=front_colours(rgba))

    def pack(self, traced: Traced, encoded: Any) -> tuple[np.ndarray, np.ndarray]:
        assert traced.colours is not None
        nodes, close_up = super().pack(traced, encoded)
        return nodes, np.concatenate([close_up, pack_detail(traced.outline, traced.colours)])
