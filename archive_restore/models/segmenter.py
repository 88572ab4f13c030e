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
INPUT_CHANNELS = 5
TILE_PX = 1280  # a large picture is covered tile by tile,
TILE_MARGIN_PX = 96  # and each tile is seen with this much of its surroundings
OPPONENT_COLOURS = torch.tensor([[0.3, 0.59, 0.11], [0.5, -0.5, 0.0], [0.25, 0.25, -0.5]]).T


def _conv_block(inputs: int, outputs: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel_size, stride, padding=1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _halving_level(inputs: int, outputs: int) -> nn.Sequential:
    kernel_size = 4 if inputs == INPUT_CHANNELS else 3
    return nn.Sequential(_conv_block(inputs, outputs, kernel_size, stride=2), _conv_block(outputs, outputs))


def _input_channels(pixels: Tensor, backing: Tensor) -> Tensor:
    """(batch, INPUT_CHANNELS, height, width). The weights were trained with these scales.

    They are the signed logarithm of the departure from the backing in three opponent colours, the plain departure in
    brightness, and the backing's own green.
    """
    with torch.autocast(pixels.device.type, enabled=False):
        departure = (pixels - backing) @ OPPONENT_COLOURS.to(pixels.device)
    channels = pixels.new_empty(*pixels.shape[:3], INPUT_CHANNELS)
    channels[..., :3] = departure.abs().div_(3).add_(1).log_().copysign_(departure)
    channels[..., 3] = departure[..., 0] / 40
    channels[..., 4] = backing[..., 1] / 100 - 1.3
    return channels.permute(0, 3, 1, 2)


class Segmenter(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        widths = [settings.segmenter_width * level for level in LEVELS]
        self.down = nn.ModuleList(_halving_level(finer, own) for finer, own in pairwise([INPUT_CHANNELS, *widths]))
        self.narrow = nn.ModuleList(nn.Conv2d(coarser, own, kernel_size=1) for own, coarser in pairwise(widths))
        self.up = nn.ModuleList(_conv_block(width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 2 * 2, kernel_size=1)  # it works at half size, and answers for 2 x 2 pixels
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pixels: Tensor, backing: Tensor) -> Tensor:
        """Both (batch, height, width, 3), with sides that are multiples of `STRIDE`. Returns a logit for each pixel."""
        features = _input_channels(pixels, backing)
        skips = []
        for level in self.down:
            features = level(features)
            skips.append(features)
        for number in reversed(range(len(self.up))):
            doubled = nn.functional.interpolate(self.narrow[number](features), scale_factor=2)
            features = self.up[number](doubled + skips[number])
        return nn.functional.pixel_shuffle(self.head(features), 2)[:, 0].float()

    @torch.inference_mode()
    def cover(self, pixels: np.ndarray, backing: np.ndarray) -> np.ndarray:
        """(height, width), from 0 for bare backing to 255."""
        height, width = pixels.shape[:2]
        cover = np.empty((height, width), np.uint8)
        for top in range(0, height, TILE_PX):
            for left in range(0, width, TILE_PX):
                rows = _with_margins(top)
                columns = _with_margins(left)
                logits = self._logits(pixels[rows, columns], backing[rows, columns])
                tile_logits = logits[top - rows.start :, left - columns.start :][:TILE_PX, :TILE_PX]
                cover[top : top + TILE_PX, left : left + TILE_PX] = (tile_logits.sigmoid() * 255 + 0.5).numpy()
        return cover

    def _logits(self, pixels: np.ndarray, backing: np.ndarray) -> Tensor:
        """(height, width), for one picture of any size."""
        with mixed_precision(torch.device("cpu")):
            logits = self(_padded_batch(pixels), _padded_batch(backing))
        return logits[0, : pixels.shape[0], : pixels.shape[1]]


def _with_margins(tile_start: int) -> slice:
    return slice(max(tile_start - TILE_MARGIN_PX, 0), tile_start + TILE_PX + TILE_MARGIN_PX)


def _padded_batch(picture: np.ndarray) -> Tensor:
    """A batch of one picture, whose last row and column are repeated up to a multiple of `STRIDE`."""
    height, width = picture.shape[:2]
    padded = np.pad(picture, [(0, -height % STRIDE), (0, -width % STRIDE), (0, 0)], "edge")
    return torch.from_numpy(padded)[None].float()


@lru_cache(maxsize=1)  # a worker keeps it between tasks
def load_segmenter(weights: Weights) -> Segmenter:
    """For inference only: each batch norm is folded into its convolution."""
    segmenter = weights.load(Segmenter(weights.networks), SEGMENTER)
    blocks = [module for module in segmenter.modules() if isinstance(module, nn.Sequential)]
    for block in blocks:
        conv, norm, *_ = block
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            block[0] = nn.utils.fuse_conv_bn_eval(conv, norm)
            block[1] = nn.Identity()
    return segmenter
