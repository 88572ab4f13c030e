"""DeepRec-CL: a small CNN that sees both sides of a seam at once, sample by sample."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from archive_restore.materials.strips.nodes import INK_DEPTHS, SAMPLE_ROWS, Samples
from archive_restore.settings import NetworkSettings

STRIDE = 4  # of the two convolutions together
# The scales of the network's input and output. The weights were trained with these.
INK_UNIT_LEVELS = 100
LOGIT_DIVISOR = 4


class StripClassifier(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        channels = settings.scorer_width
        width = settings.descriptor_width
        cells = (SAMPLE_ROWS // STRIDE) * (2 * INK_DEPTHS // STRIDE)
        self.scorer = nn.Sequential(
            nn.Conv2d(1, channels, kernel_size=4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(channels, 2 * channels, kernel_size=3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(2 * channels * cells, width),
        )
        self.hint = nn.Linear(1, width)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, samples: Samples) -> Tensor:
        """(pairs,): the logit that each pair of edges follow each other."""
        device = self.hint.weight.device
        grey = torch.from_numpy(samples.grey).to(device).float()
        alike = torch.from_numpy(samples.alike).to(device).float()
        paper = grey.amax(dim=(1, 2, 3), keepdim=True)
        ink = (paper - grey).flatten(0, 1)[:, None] / INK_UNIT_LEVELS  # (pairs * samples, 1, rows, columns)
        sample_logits = self.head(self.scorer(ink) + self.hint(alike.reshape(-1, 1).asinh()))
        return sample_logits.view(len(grey), -1).float().sum(dim=1) / LOGIT_DIVISOR
