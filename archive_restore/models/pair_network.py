"""ShreddingNet's fine stage: a cross-attention decoder, the matching matrix, and a CNN that scores it.

Beside them, a `CloseReader` looks at the pixels.

The bare factors here only bring inputs to a like size. The weights were trained with them.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from archive_restore.models.close_reader import CloseReader
from archive_restore.models.descriptors import QUANTUM
from archive_restore.models.windows import WINDOW_NODES, PairInput
from archive_restore.settings import NetworkSettings

HINTS = 12  # six of shape and likeness, and six of colour
NEAR_PX = 8  # colours are compared only across a narrower gap
ATTENTION_REACH_PX = 6  # at this distance the pose halves a node's attention to another
DROPOUT = 0.4  # of the descriptors, or the network learns the training pictures by heart
SCORER_STRIDE = 8  # of its three convolutions together


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)
        self.mix = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, x: Tensor, log_nearness: Tensor) -> Tensor:
        """`x`: (pairs, 2, nodes, width). Each side attends to the other, most to what the pose lays next to it."""
        projected = self.project(self.norm(x)).unflatten(-1, (3, self.heads, -1))
        query, key, value = projected.permute(3, 0, 1, 4, 2, 5)  # each (pairs, 2, heads, nodes, width / heads)
        logits = query @ _other_side(key).mT / key.shape[-1] ** 0.5
        logits = logits + log_nearness[:, :, None].to(query.dtype)
        messages = logits.softmax(dim=-1) @ _other_side(value)
        x = x + self.merge(messages.transpose(2, 3).flatten(3))
        return x + self.mix(x)


class PairNetwork(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width = settings.descriptor_width
        channels = settings.scorer_width
        self.dropout = nn.Dropout(DROPOUT)
        self.stem = nn.Linear(width + HINTS, width)
        self.decoder = nn.ModuleList(
            DecoderLayer(width, settings.decoder_heads) for _ in range(settings.decoder_layers)
        )
        self.norm = nn.LayerNorm(width)
        self.scorer = nn.Sequential(
            nn.Conv2d(3, channels, kernel_size=3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(channels, 2 * channels, kernel_size=3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(2 * channels, 2 * channels, kernel_size=3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
        )
        scorer_outputs = 2 * channels * (WINDOW_NODES // SCORER_STRIDE) ** 2
        self.close_reader = CloseReader(settings.close_look_width)
        findings = scorer_outputs + width + self.close_reader.outputs
        self.head = nn.Sequential(nn.Linear(findings, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, inputs: PairInput) -> Tensor:
        """(pairs,): the logit that each pair is a true join in its pose."""
        device = self.stem.weight.device
        windows = inputs.windows
        descriptors = torch.from_numpy(windows.codes).to(device).float() * QUANTUM
        places = torch.from_numpy(windows.places).to(device)
        normals = torch.from_numpy(windows.normals).to(device)
        colours = torch.from_numpy(windows.colours).to(device).float()

        distances_px = _distances_px(places)
        log_nearness = -(distances_px / ATTENTION_REACH_PX).square().log1p()
        hints = _hints(places, normals, colours, descriptors, distances_px)
        x = self.stem(torch.cat([self.dropout(8 * descriptors), hints], dim=-1))
        for layer in self.decoder:
            x = layer(x, log_nearness)
        x = self.norm(x)

        scored = self.scorer(_matching_matrices(x, descriptors, log_nearness))
        pooled = x.mean(dim=(1, 2))
        seen_closely = self.close_reader(inputs.close_look)
        return self.head(torch.cat([scored, pooled, seen_closely], dim=1))[:, 0].float()


def _other_side(values: Tensor) -> Tensor:
    """(pairs, 2, ...), with the two sides of each seam exchanged."""
    return values.flip(1)


def _distances_px(places: Tensor) -> Tensor:
    """(pairs, 2, nodes, nodes): from each node of each side to each node of the other."""
    steps = places[:, 0, :, None] - places[:, 1, None]
    distances_px = torch.view_as_real(steps).square().sum(dim=-1).sqrt()
    return torch.stack([distances_px, distances_px.mT], dim=1)


def _hints(places: Tensor, normals: Tensor, colours: Tensor, descriptors: Tensor, distances_px: Tensor) -> Tensor:
    """(pairs, 2, nodes, HINTS): how each node compares with the nearest node across the seam."""
    gap_px, nearest = distances_px.min(dim=-1)

    def across(values: Tensor) -> Tensor:
        index = nearest if values.ndim == nearest.ndim else nearest[..., None]
        return _other_side(values).take_along_dim(index, dim=2)

    into_other = (across(normals) - normals).sgn()
    overlap_px = ((places - across(places)) * into_other.conj()).real
    facing = -normals * across(normals).conj()  # 1 if the two outlines run parallel
    alike = (descriptors * across(descriptors)).sum(dim=-1)
    near = (gap_px < NEAR_PX).float()
    shape = [overlap_px.asinh(), gap_px.log1p() - 2, 2 * facing.real, 3 * facing.imag, 4 * alike, near]
    colour_steps = ((colours - across(colours)) / 4).asinh() * near[..., None]
    return torch.cat([torch.stack(shape, dim=-1), colour_steps], dim=-1)


def _matching_matrices(decoded: Tensor, descriptors: Tensor, log_nearness: Tensor) -> Tensor:
    """(pairs, 3, nodes, nodes): one side's nodes against the other's, by the decoder, the encoder and the pose."""
    by_decoder = decoded[:, 0] @ decoded[:, 1].mT / 32
    by_encoder = 3 * descriptors[:, 0] @ descriptors[:, 1].mT
    by_pose = 3 * log_nearness[:, 0].exp()
    channels_last = torch.stack([by_decoder.float(), by_encoder.float(), by_pose.float()], dim=-1)
    return channels_last.permute(0, 3, 1, 2)
