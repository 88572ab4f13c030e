"""A small U-Net that sees a whole plate at a glance, and says what is piece, backing and equipment."""

from __future__ import annotations

from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from archive_restore.models.plate_kinds import CONTACT
from archive_restore.models.precision import mixed_precision
from archive_restore.models.segmenter import OPPONENT_COLOURS
from archive_restore.models.weights import SURVEYOR, Weights

WIDTHS = (16, 32, 64, 96, 96)  # of each level; each halves the size
EXTRA_BLOCKS = (0, 1, 1, 2, 2)  # at each level, after the one that halves
INPUT_CHANNELS = 10
MEDIAN_STEP = 4  # pixels between the samples of a view's median colour
BORDER_SAMPLES = 3  # the depth of its border


class _Block(nn.Module):
    """A convolution, a norm and a ReLU. Its weights are kept as a matrix, so that Muon trains them."""

    def __init__(self, inputs: int, outputs: int, kernel_size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = stride
        fan_in = kernel_size**2 * inputs
        self.weight = nn.Parameter(torch.randn(outputs, fan_in) / fan_in**0.5)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        kernel = self.weight.view(len(self.weight), self.kernel_size, self.kernel_size, -1).permute(0, 3, 1, 2)
        return self.norm(functional.conv2d(features, kernel, stride=self.stride, padding=1)).relu_()


def _halving_level(inputs: int, outputs: int, extra_blocks: int) -> nn.Sequential:
    kernel_size = 4 if inputs == INPUT_CHANNELS else 3
    halving = _Block(inputs, outputs, kernel_size, stride=2)
    return nn.Sequential(halving, *(_Block(outputs, outputs) for _ in range(extra_blocks)))


def _signed_log(levels: Tensor) -> Tensor:
    """Makes a difference of a few levels plain to see, as white paper under a white lid needs."""
    return levels.abs().div_(3).add_(1).log_().copysign_(levels)


def _median_near_border(samples: Tensor) -> Tensor:
    """(batch, 3) from (batch, height, width, 3). It is the backing's colour more often than not."""
    sides = [samples[:, :BORDER_SAMPLES], samples[:, -BORDER_SAMPLES:]]
    sides += [samples[:, :, :BORDER_SAMPLES], samples[:, :, -BORDER_SAMPLES:]]
    return torch.cat([side.flatten(1, 2) for side in sides], 1).median(1).values


def _input_channels(pixels: Tensor) -> Tensor:
    """(batch, INPUT_CHANNELS, height, width): the colours, their departures from two medians, and local contrast."""
    with torch.autocast(pixels.device.type, enabled=False):
        colours = pixels @ OPPONENT_COLOURS.to(pixels.device)
        samples = colours[:, ::MEDIAN_STEP, ::MEDIAN_STEP]
        median = samples.flatten(1, 2).median(1).values
        brightness = colours[:, None, :, :, 0].contiguous()
        coarse = functional.avg_pool2d(brightness, 4, ceil_mode=True)
        surroundings = functional.interpolate(coarse, brightness.shape[2:], mode="bilinear")
    channels = [
        colours / colours.new_tensor([64, 24, 24]) - colours.new_tensor([2, 0, 0]),
        _signed_log(colours - median[:, None, None]) / 2,
        _signed_log(colours - _median_near_border(samples)[:, None, None]),
        _signed_log(brightness - surroundings).permute(0, 2, 3, 1),
    ]
    return torch.cat(channels, 3).permute(0, 3, 1, 2)


class Surveyor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        steps = zip(pairwise([INPUT_CHANNELS, *WIDTHS]), EXTRA_BLOCKS, strict=True)
        self.down = nn.ModuleList(_halving_level(finer, own, extra) for (finer, own), extra in steps)
        self.summary = nn.Linear(2 * WIDTHS[-1], WIDTHS[-1])  # of the whole plate; every level on the way up is told
        self.told = nn.ModuleList(nn.Linear(WIDTHS[-1], width) for width in WIDTHS[:-1])
        self.narrow = nn.ModuleList(nn.Conv2d(coarser, own, kernel_size=1) for own, coarser in pairwise(WIDTHS))
        self.up = nn.ModuleList(_Block(width, width) for width in WIDTHS[:-1])
        self.head = nn.Conv2d(WIDTHS[0], CONTACT + 1, kernel_size=1)

    def forward(self, pixels: Tensor) -> Tensor:
        """From (batch, height, width, 3) to logits at half that size: one for each `Kind`, and one for `CONTACT`."""
        features = _input_channels(pixels)
        skips = []
        for level in self.down:
            features = level(features)
            skips.append(features)
        summary = self.summary(torch.cat([features.mean((2, 3)), features.amax((2, 3))], 1)).relu()
        for number in reversed(range(len(self.up))):
            narrowed = self.narrow[number](features) + self.told[number](summary)[:, :, None, None]
            doubled = functional.interpolate(narrowed, skips[number].shape[2:])
            features = self.up[number](doubled + skips[number])
        return self.head(features).float()

    @torch.inference_mode()
    def survey(self, view: np.ndarray) -> np.ndarray:
        """(height / 2, width / 2, channels): probabilities, averaged over the view and the view turned upside down."""
        upright = torch.from_numpy(view).float()
        with mixed_precision(torch.device("cpu")):
            logits = self(torch.stack([upright, upright.flip(0, 1)]))
        chances = torch.cat([logits[:, :CONTACT].softmax(1), logits[:, CONTACT:].sigmoid()], 1)
        return ((chances[0] + chances[1].flip(1, 2)) / 2).permute(1, 2, 0).contiguous().numpy()


@lru_cache(maxsize=1)  # a worker keeps it between tasks
def load_surveyor(weights: Weights) -> Surveyor:
    return weights.load(Surveyor(), SURVEYOR)
