"""ShreddingNet's fine stage: a cross-attention decoder, the matching matrix, and a CNN that scores it."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from archive_restore.models.descriptors import QUANTUM
from archive_restore.models.windows import WINDOW_NODES, Windows
from archive_restore.settings import NetworkSettings

_HINTS = 12


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm, self.project, self.merge = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mix = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, x: Tensor, nearness: Tensor) -> Tensor:
        """`x`: (pairs, 2, nodes, width). Each side attends to the other, most to what the pose lays next to it."""
        query, key, value = self.project(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(3, 0, 1, 4, 2, 5)
        logits = query @ key.flip(1).mT / key.shape[-1] ** 0.5 + nearness[:, :, None].to(query.dtype)
        x = x + self.merge((logits.softmax(-1) @ value.flip(1)).transpose(2, 3).flatten(3))
        return x + self.mix(x)


def _hints(places: Tensor, normals: Tensor, colours: Tensor, descriptors: Tensor, distances: Tensor) -> Tensor:
    """(pairs, 2, nodes, _HINTS): how each node compares with the nearest node across the seam."""
    distance, nearest = distances.min(-1)

    def across(values: Tensor) -> Tensor:
        return values.flip(1).take_along_dim(nearest.view(*nearest.shape, *[1] * (values.ndim - 3)), 2)

    depth = ((places - across(places)) * (across(normals) - normals).sgn().conj()).real
    turn = -normals * across(normals).conj()
    alike = (descriptors * across(descriptors)).sum(-1)
    near = (distance < 8).float()
    scalars = torch.stack([depth.asinh(), distance.log1p() - 2, 2 * turn.real, 3 * turn.imag, 4 * alike, near], -1)
    return torch.cat([scalars, ((colours - across(colours)) / 4).asinh() * near[..., None]], -1)


class PairNetwork(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width, channels = settings.descriptor_width, settings.scorer_width
        self.dropout = nn.Dropout(0.4)  # or it learns the training pictures by heart
        self.stem = nn.Linear(width + _HINTS, width)
        self.decoder = nn.ModuleList(
            DecoderLayer(width, settings.decoder_heads) for _ in range(settings.decoder_layers)
        )
        self.norm = nn.LayerNorm(width)
        self.scorer = nn.Sequential(
            *(nn.Conv2d(3, channels, 3, 2, 1), nn.ReLU()),
            *(nn.Conv2d(channels, 2 * channels, 3, 2, 1), nn.ReLU()),
            *(nn.Conv2d(2 * channels, 2 * channels, 3, 2, 1), nn.ReLU()),
            nn.Flatten(),
        )
        pooled = 2 * channels * (WINDOW_NODES // 8) ** 2 + width
        self.head = nn.Sequential(nn.Linear(pooled, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, windows: Windows) -> Tensor:
        """(pairs,): the logit that each pair is a true join in its pose."""
        codes, places, normals, colours = (torch.from_numpy(part).to(self.stem.weight.device) for part in windows)
        descriptors = codes.float() * QUANTUM
        distances = torch.view_as_real(places[:, 0, :, None] - places[:, 1, None]).square().sum(-1).sqrt()
        distances = torch.stack([distances, distances.mT], 1)
        x = self.stem(
            torch.cat(
                [self.dropout(8 * descriptors), _hints(places, normals, colours.float(), descriptors, distances)], -1
            )
        )
        nearness = -(distances / 6).square().log1p()
        for layer in self.decoder:
            x = layer(x, nearness)
        x = self.norm(x)
        matrices = [x[:, 0] @ x[:, 1].mT / 32, 3 * descriptors[:, 0] @ descriptors[:, 1].mT, 3 * nearness[:, 0].exp()]
        image = torch.stack([matrix.float() for matrix in matrices], -1).permute(0, 3, 1, 2)
        return self.head(torch.cat([self.scorer(image), x.mean((1, 2))], 1))[:, 0].float()
