"""DeepRec-ML: one inference for each edge of a strip, so that comparing two edges is a sum of products."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle, islice, pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from archive_restore.materials.strips.nodes import HEIGHT_WAVES_PX, LOCAL_WIDTH, QUARTER_TURNS, EncodedStrip
from archive_restore.materials.strips.straightening import DEPTHS_PX, ROWS_PER_NODE, Edges
from archive_restore.models.batching import Batcher
from archive_restore.models.precision import mixed_precision
from archive_restore.settings import NetworkSettings

WAVE_SIGMAS_PX = (1, 3, 8, 24)  # an octave of the edge's waves is the difference of two such blurs
HUE_DEPTHS = [1, 3, 6, 10, 15]  # which of `DEPTHS_PX` give a hue
ROW_WIDTH = len(DEPTHS_PX) + 2 * len(HUE_DEPTHS) + len(WAVE_SIGMAS_PX)
LOCAL_REACHES = (1, 1, 2, 1)  # how many nodes away each layer looks; deeper networks repeat the pattern
WIDE_REACHES = (3, 9, 15)

# The scales of the network's inputs and outputs. The weights were trained with these.
PAPER_GREY = 225
INK_UNIT = 80
HUE_UNIT = 30
WAVE_GAIN = 3
LOCAL_GAIN = 0.3


class EncodedEdges(NamedTuple):
    """The fields of `EncodedStrip` for a batch of edges. Each is (edges, nodes, ...)."""

    local: Tensor
    wide: Tensor
    upright: Tensor


def edge_rows(reach_px: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """(edges, rows, ROW_WIDTH): ink and hue at each depth, and the edge's own waves in four octaves."""
    red, green, blue = (colours[..., channel].astype(np.float32) for channel in range(3))
    ink = (PAPER_GREY - 0.3 * red - 0.59 * green - 0.11 * blue) / INK_UNIT
    opponents = (red - green, (red + green) / 2 - blue)
    hues = [np.arcsinh(opponent[..., HUE_DEPTHS] / HUE_UNIT) for opponent in opponents]
    blurs = [gaussian_filter1d(reach_px, sigma, axis=1, mode="nearest") for sigma in WAVE_SIGMAS_PX]
    octaves = np.stack([finer - coarser for finer, coarser in pairwise([reach_px, *blurs])], axis=-1)
    return np.concatenate([ink, *hues, np.arcsinh(WAVE_GAIN * octaves)], axis=-1, dtype=np.float32)


def node_windows(rows: Tensor) -> Tensor:
    """(edges, nodes, 2 * ROWS_PER_NODE * width): each node's rows, and half of each neighbour's."""
    padded = nn.functional.pad(rows, (0, 0, ROWS_PER_NODE // 2, ROWS_PER_NODE // 2))
    halves = padded.reshape(len(rows), -1, ROWS_PER_NODE * rows.shape[2])
    return torch.cat([halves[:, :-1], halves[:, 1:]], dim=2)


class DilatedResNet(nn.Module):
    """Residual, dilated convolutions along an edge. As plain matrices they train faster, under Muon."""

    def __init__(self, inputs: int, width: int, layers: int, reaches: Sequence[int]) -> None:
        super().__init__()
        self.reaches = list(islice(cycle(reaches), layers))
        self.stem = nn.Linear(inputs, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers + 1))  # the last is for the output
        self.layers = nn.ModuleList(nn.Linear(3 * width, width) for _ in range(layers))

    def forward(self, x: Tensor) -> Tensor:
        """(edges, nodes, inputs) -> (edges, nodes, width)."""
        x = self.stem(x)
        for norm, layer, reach in zip(self.norms, self.layers, self.reaches, strict=False):
            here = norm(x).relu().to(x.dtype)
            padded = nn.functional.pad(here, (0, 0, reach, reach))
            behind = padded[:, : -2 * reach]
            ahead = padded[:, 2 * reach :]
            x = x + layer(torch.cat([behind, here, ahead], dim=2))
        return self.norms[-1](x).relu()


class StripEncoder(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        trunk_width = settings.trunk_width
        context_width = 3 * trunk_width // 4
        self.trunk = DilatedResNet(2 * ROWS_PER_NODE * ROW_WIDTH, trunk_width, settings.trunk_layers - 1, LOCAL_REACHES)
        self.context = DilatedResNet(trunk_width, context_width, len(WIDE_REACHES), WIDE_REACHES)
        self.local = nn.Linear(trunk_width, LOCAL_WIDTH)
        self.head = nn.Linear(context_width, settings.descriptor_width - 2 * len(HEIGHT_WAVES_PX))
        self.upright = nn.Linear(context_width, QUARTER_TURNS)
        self.width = settings.descriptor_width
        self.batcher = Batcher()

    def forward(self, rows: Tensor) -> EncodedEdges:
        """`rows`: (edges, rows, ROW_WIDTH), from `edge_rows`."""
        near = self.trunk(node_windows(rows))
        far = self.context(near)
        wide = nn.functional.normalize(self.head(far).float(), dim=2)
        local = LOCAL_GAIN * self.local(near).float()
        return EncodedEdges(local, wide, self.upright(far).float())

    def describe(self, strips: Sequence[Edges]) -> list[EncodedStrip]:
        node_counts = [strip.reach_px.size // ROWS_PER_NODE for strip in strips]
        device = self.head.weight.device
        return self.batcher(lambda batch: self._describe_batch([strips[i] for i in batch]), node_counts, device)

    def _describe_batch(self, strips: Sequence[Edges]) -> list[EncodedStrip]:
        device = self.head.weight.device
        edges = [torch.from_numpy(edge) for strip in strips for edge in edge_rows(strip.reach_px, strip.colours)]
        with mixed_precision(device):
            encoded = self(pad_sequence(edges, batch_first=True).to(device))
        local, wide, upright = (part.cpu().numpy() for part in encoded)
        described = []
        for number, strip in enumerate(strips):
            own = np.s_[2 * number : 2 * number + 2, : strip.reach_px.shape[1] // ROWS_PER_NODE]
            described.append(EncodedStrip(local[own], wide[own], upright[own]))
        return described
