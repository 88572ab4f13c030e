"""A small U-Net that says how much of each pixel lies on the backing: shadows, writing and tape do not count."""

from __future__ import annotations

from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from archive_restore.models.precision import mixed_precision
from archive_restore.models.weights import SEGMENTER, Weights
from archive_restore.settings import NetworkSettings

LEVELS = (1, 2, 3, 4, 4)  # each level's width, in units of `segmenter_width`; each halves the size
STRIDE = 2 ** len(LEVELS)
TILE_PX, TILE_MARGIN_PX = 1280, 96
_OPPONENTS = torch.tensor([[0.3, 0.59, 0.11], [0.5, -0.5, 0.0], [0.25, 0.25, -0.5]]).T


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)
    )


class Segmenter(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        widths = [settings.segmenter_width * level for level in LEVELS]
        self.down = nn.ModuleList(
            nn.Sequential(_layer(a, b, 4 if a == 5 else 3, 2), _layer(b, b)) for a, b in pairwise([5, *widths])
        )
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(_layer(width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 4, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pixels: Tensor, backing: Tensor) -> Tensor:
        """Both (batch, height, width, 3), with sides that are multiples of `STRIDE`. Returns a logit for each pixel."""
        x = pixels.new_empty(*pixels.shape[:3], 5)
        with torch.autocast(pixels.device.type, enabled=False):
            departure = (pixels - backing) @ _OPPONENTS.to(pixels.device)
        x[..., :3] = departure.abs().div_(3).add_(1).log_().copysign_(departure)
        x[..., 3], x[..., 4] = departure[..., 0] / 40, backing[..., 1] / 100 - 1.3
        features, skips = x.permute(0, 3, 1, 2), []
        for layer in self.down:
            skips.append(features := layer(features))
        for narrow, up, skip in zip(self.narrow[::-1], self.up[::-1], skips[-2::-1], strict=True):
            features = up(nn.functional.interpolate(narrow(features), scale_factor=2) + skip)
        return nn.functional.pixel_shuffle(self.head(features), 2)[:, 0].float()

    @torch.inference_mode()
    def cover(self, pixels: np.ndarray, backing: np.ndarray) -> np.ndarray:
        """(height, width), from 0 for bare backing to 255."""
        cover = np.empty(pixels.shape[:2], np.uint8)
        for top in range(0, pixels.shape[0], TILE_PX):
            for left in range(0, pixels.shape[1], TILE_PX):
                y, x = max(top - TILE_MARGIN_PX, 0), max(left - TILE_MARGIN_PX, 0)
                box = np.s_[y : top + TILE_PX + TILE_MARGIN_PX, x : left + TILE_PX + TILE_MARGIN_PX]
                margins = [(0, -side % STRIDE) for side in cover[box].shape]
                padded = (np.pad(picture[box], [*margins, (0, 0)], "edge") for picture in (pixels, backing))
                with mixed_precision(torch.device("cpu")):
                    logits = self(*(torch.from_numpy(picture)[None].float() for picture in padded))
                tile = cover[top : top + TILE_PX, left : left + TILE_PX]
                tile[:] = (
                    logits[0, top - y :, left - x :][: tile.shape[0], : tile.shape[1]].sigmoid() * 255 + 0.5
                ).numpy()
        return cover


@lru_cache(maxsize=1)  # a worker keeps it between tasks
def load_segmenter(weights: Weights) -> Segmenter:
    segmenter = weights.load(Segmenter(weights.networks), SEGMENTER)
    for block in [module for module in segmenter.modules() if isinstance(module, nn.Sequential)]:
        if isinstance(block[0], nn.Conv2d) and isinstance(block[1], nn.BatchNorm2d):
            block[0], block[1] = nn.utils.fuse_conv_bn_eval(block[0], block[1]), nn.Identity()
    return segmenter
