"""ShreddingNet's coarse stage: a ResGCN for texture, one for contour, and their cross-attention fusion."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor, nn

from archive_restore.geometry.ribbon import POINTS_PER_NODE, Ribbon
from archive_restore.models.batching import Batcher
from archive_restore.models.patches import CONTOUR_WIDTH, RELIEF_WIDTH, TEXTURE_WIDTH, Patches, Rings, cut_patches
from archive_restore.models.precision import mixed_precision
from archive_restore.settings import NetworkSettings

BRANCH_REACHES = (1, 2, 1)  # how many nodes away each layer looks; deeper networks repeat the pattern
TRUNK_REACHES = (1, 2, 4, 6, 1)
FUSION_WINDOW = (-1, 0, 1)  # the nodes of the other branch that a node attends to


class DirectedConv(nn.Module):
    """A graph convolution with weights of its own for each kind of edge: from behind, from itself, from ahead.

    A plain sum over neighbours could not tell a stretch of outline from its mirror image.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(3 * width, width)

    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:
        """`x`: (nodes, width); `neighbours`: (nodes, 3), the node behind, the node itself and the node ahead."""
        side_by_side = x.index_select(0, neighbours.flatten()).view(-1, self.linear.in_features)
        return self.linear(side_by_side)


class ResidualLayer(nn.Module):
    """DeeperGCN's pre-activation block, "res+": normalise, activate, convolve, and add the input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = DirectedConv(width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:
        return x + self.conv(self.norm(x).relu(), neighbours)


class ResGCN(nn.Module):
    def __init__(self, inputs: int, width: int, layers: int, reaches: Sequence[int]) -> None:
        super().__init__()
        self.reaches = list(islice(cycle(reaches), layers))
        self.stem = nn.Linear(inputs, width)
        self.layers = nn.ModuleList(ResidualLayer(width) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, rings: Rings) -> Tensor:
        """(nodes, inputs) -> (nodes, width)."""
        neighbours = {reach: rings.neighbours((-reach, 0, reach)) for reach in set(self.reaches)}
        x = self.stem(x)
        for layer, reach in zip(self.layers, self.reaches, strict=True):
            x = layer(x, neighbours[reach])
        return self.norm(x)


class WindowAttention(nn.Module):
    """Each node of one branch attends to the nearby nodes of the other."""

    head_of_channel: Tensor  # (width, heads), one-hot: a product with it sums each head's channels

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.head_width = width // heads
        head_of_channel = torch.eye(heads).repeat_interleave(self.head_width, dim=0)
        self.register_buffer("head_of_channel", head_of_channel, persistent=False)

    def forward(self, x: Tensor, other: Tensor, window: Tensor) -> Tensor:
        """`x`, `other`: (nodes, width); `window`: (offsets, nodes)."""
        keys = _in_window(self.key(other), window)
        values = _in_window(self.value(other), window)
        logits = (self.query(x) * keys) @ self.head_of_channel / self.head_width**0.5  # (offsets, nodes, heads)
        attention = logits.softmax(dim=0) @ self.head_of_channel.T
        return x + (attention * values).sum(dim=0)


def _in_window(x: Tensor, window: Tensor) -> Tensor:
    """(nodes, width) -> (offsets, nodes, width)."""
    return x.index_select(0, window.flatten()).view(len(window), *x.shape)


class Encoder(nn.Module):
    """With `reliefs`, it has a third branch for the fracture faces of slabs."""

    def __init__(self, settings: NetworkSettings, reliefs: bool = False) -> None:
        super().__init__()
        width = settings.branch_width
        self.texture = ResGCN(TEXTURE_WIDTH, width, settings.branch_layers, BRANCH_REACHES)
        self.contour = ResGCN(CONTOUR_WIDTH, width, settings.branch_layers, BRANCH_REACHES)
        self.relief = ResGCN(RELIEF_WIDTH, width, settings.relief_layers, BRANCH_REACHES) if reliefs else None
        self.texture_attention = WindowAttention(width, settings.fusion_heads)
        self.contour_attention = WindowAttention(width, settings.fusion_heads)
        self.trunk = ResGCN(2 * width, settings.trunk_width, settings.trunk_layers, TRUNK_REACHES)
        self.head = nn.Linear(settings.trunk_width, settings.descriptor_width)
        self.width = settings.descriptor_width
        self.batcher = Batcher()

    def forward(self, patches: Patches) -> Tensor:
        """(nodes, descriptor_width): a unit descriptor for each node."""
        rings = patches.rings
        texture = self.texture(patches.texture, rings)
        contour = self.contour(patches.contour, rings)
        if self.relief is not None and patches.relief is not None:
            on_slab = patches.relief[:, :1]  # a slab has its first row everywhere, and a picture nowhere
            contour = contour + self.relief(patches.relief, rings) * on_slab
        window = rings.neighbours(FUSION_WINDOW).T
        fused_texture = self.texture_attention(texture, contour, window)
        fused_contour = self.contour_attention(contour, texture, window)
        features = self.trunk(torch.cat([fused_texture, fused_contour], dim=1), rings)
        return nn.functional.normalize(self.head(features).float(), dim=1)

    def describe(self, ribbons: Sequence[Ribbon]) -> list[np.ndarray]:
        """Each ribbon's descriptors, (nodes, descriptor_width)."""
        device = self.head.weight.device
        return self.batcher(lambda batch: self._describe_batch([ribbons[i] for i in batch]), _nodes(ribbons), device)

    def _describe_batch(self, ribbons: Sequence[Ribbon]) -> list[np.ndarray]:
        device = self.head.weight.device
        patches = cut_patches(ribbons, device)
        with mixed_precision(device):
            descriptors = self(patches)
        return np.split(descriptors.cpu().numpy(), np.cumsum(_nodes(ribbons))[:-1])


def _nodes(ribbons: Sequence[Ribbon]) -> list[int]:
    return [len(ribbon.points) // POINTS_PER_NODE for ribbon in ribbons]
