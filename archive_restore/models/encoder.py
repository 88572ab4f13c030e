"""ShreddingNet's coarse stage: a ResGCN for texture, one for contour, and their cross-attention fusion."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import DeepGCNLayer, MessagePassing

from archive_restore.geometry.ribbon import POINTS_PER_NODE, Ribbon
from archive_restore.models.batching import Batcher
from archive_restore.models.patches import CONTOUR_WIDTH, RELIEF_WIDTH, TEXTURE_WIDTH, Patches, Rings, cut_patches
from archive_restore.models.precision import mixed_precision
from archive_restore.settings import NetworkSettings

BRANCH_REACHES = (1, 2, 1)  # how many nodes away each layer looks; deeper networks repeat the pattern
TRUNK_REACHES = (1, 2, 4, 6, 1)
FUSION_WINDOW = (-1, 0, 1)


class DirectedConv(MessagePassing):
    """A graph convolution with weights of its own for each kind of edge: from behind, from itself, from ahead.

    A plain sum over neighbours could not tell a stretch of edge from its mirror image.
    """

    def __init__(self, width: int) -> None:
        super().__init__(aggr=None)
        self.linear = nn.Linear(3 * width, width)

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        return self.linear(self.propagate(edges, x=x))

    def aggregate(self, inputs: Tensor) -> Tensor:
        return inputs.view(-1, self.linear.in_features)


class ResGCN(nn.Module):
    def __init__(self, inputs: int, width: int, layers: int, reaches: Sequence[int]) -> None:
        super().__init__()
        self.reaches = [reaches[i % len(reaches)] for i in range(layers)]
        self.stem = nn.Linear(inputs, width)
        self.layers = nn.ModuleList(
            DeepGCNLayer(DirectedConv(width), nn.LayerNorm(width), nn.ReLU(), block="res+") for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, rings: Rings) -> Tensor:
        edges = {reach: rings.edges((-reach, 0, reach)) for reach in set(self.reaches)}
        x = self.stem(x)
        for layer, reach in zip(self.layers, self.reaches, strict=True):
            x = layer(x, edges[reach])
        return self.norm(x)


class WindowAttention(nn.Module):
    """Each node of one branch attends to the nearby nodes of the other."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        self.heads: Tensor
        self.register_buffer("heads", torch.eye(heads).repeat_interleave(width // heads, 0), persistent=False)

    def forward(self, x: Tensor, other: Tensor, window: Tensor) -> Tensor:
        """`x`, `other`: (nodes, width); `window`: (offsets, nodes)."""
        keys, values = (
            project(other).index_select(0, window.flatten()).view(len(window), *x.shape)
            for project in (self.key, self.value)
        )
        logits = (self.query(x) * keys) @ self.heads / (len(self.heads) / self.heads.shape[1]) ** 0.5
        return x + ((logits.softmax(0) @ self.heads.T) * values).sum(0)


class Encoder(nn.Module):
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
        self.width, self.batcher = settings.descriptor_width, Batcher()

    def forward(self, patches: Patches) -> Tensor:
        """(nodes, descriptor_width): a unit descriptor for each node."""
        rings = patches.rings
        texture, contour = self.texture(patches.texture, rings), self.contour(patches.contour, rings)
        if self.relief and patches.relief is not None:  # a slab has its first row everywhere, and a picture nowhere
            contour = contour + self.relief(patches.relief, rings) * patches.relief[:, :1]
        window = rings.neighbours(FUSION_WINDOW).T
        fused = [self.texture_attention(texture, contour, window), self.contour_attention(contour, texture, window)]
        return nn.functional.normalize(self.head(self.trunk(torch.cat(fused, dim=1), rings)).float(), dim=1)

    def describe(self, ribbons: Sequence[Ribbon]) -> list[np.ndarray]:
        """Each ribbon's descriptors, (nodes, descriptor_width)."""
        device, nodes = self.head.weight.device, [len(ribbon.points) // POINTS_PER_NODE for ribbon in ribbons]

        def run(batch: list[int]) -> list[np.ndarray]:
            patches = cut_patches([ribbons[i] for i in batch], device)
            with mixed_precision(device):
                descriptors = self(patches)
            return np.split(descriptors.cpu().numpy(), np.cumsum([nodes[i] for i in batch])[:-1])

        return self.batcher(run, nodes, device)
