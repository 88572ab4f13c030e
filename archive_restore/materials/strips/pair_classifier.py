"""DeepRec-CL: a small CNN that sees both sides of a seam at once, sample by sample."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from archive_restore.materials.strips.nodes import INK_DEPTHS, SAMPLE_ROWS, Samples
from archive_restore.settings import NetworkSettings


class StripClassifier(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        channels, width = settings.scorer_width, settings.descriptor_width
        self.scorer = nn.Sequential(
            *(nn.Conv2d(1, channels, 4, 2, 1), nn.ReLU()),
            *(nn.Conv2d(channels, 2 * channels, 3, 2, 1), nn.ReLU()),
            nn.Flatten(),
            nn.Linear(2 * channels * (SAMPLE_ROWS // 4) * (2 * INK_DEPTHS // 4), width),
        )
        self.hint = nn.Linear(1, width)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, samples: Samples) -> Tensor:
        """(pairs,): the logit that each pair of edges follow each other."""
        grey, alike = (torch.from_numpy(part).to(self.hint.weight.device).float() for part in samples)
        ink = (grey.amax((1, 2, 3), keepdim=True) - grey).flatten(0, 1)[:, None] / 100
        each = self.head(self.scorer(ink) + self.hint(alike.reshape(-1, 1).asinh()))
        return each.view(len(grey), -1).float().sum(1) / 4
