"""DeepRec-ML: one inference for each edge of a strip, so that comparing two edges is a sum of products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from archive_restore.materials.strips.nodes import HEIGHT_WAVES_PX, LOCAL_WIDTH
from archive_restore.materials.strips.straightening import DEPTHS_PX, ROWS_PER_NODE, Edges
from archive_restore.models.batching import Batcher
from archive_restore.models.precision import mixed_precision
from archive_restore.settings import NetworkSettings

SHAPE_SIGMAS_PX = (1, 3, 8, 24)
HUE_DEPTHS = [1, 3, 6, 10, 15]
ROW_WIDTH = len(DEPTHS_PX) + 2 * len(HUE_DEPTHS) + len(SHAPE_SIGMAS_PX)
LOCAL_REACHES = (1, 1, 2, 1)  # in nodes
WIDE_REACHES = (3, 9, 15)


class Described(NamedTuple):
    """Each is (edges, nodes, ...)."""

    local: Tensor  # the product of two is a log-likelihood ratio, so blank paper can have a short one
    wide: Tensor  # unit vectors of about ten lines of text, for the index
    upright: Tensor  # logits for the quarter turns, clockwise, that would stand the page upright


def edge_rows(reach_px: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """(edges, rows, ROW_WIDTH): ink and hue at each depth, and the edge's own waves in four octaves."""
    red, green, blue = (colours[..., channel].astype(np.float32) for channel in range(3))
    ink = (225 - 0.3 * red - 0.59 * green - 0.11 * blue) / 80
    hues = [np.arcsinh(hue[..., HUE_DEPTHS] / 30) for hue in (red - green, (red + green) / 2 - blue)]
    blurs = [reach_px, *(gaussian_filter1d(reach_px, sigma, axis=1, mode="nearest") for sigma in SHAPE_SIGMAS_PX)]
    return np.concatenate([ink, *hues, np.arcsinh(-3 * np.diff(np.stack(blurs, -1)))], -1, dtype=np.float32)


def node_windows(rows: Tensor) -> Tensor:
    """(edges, nodes, 2 * ROWS_PER_NODE * width): each node's rows, and half of each neighbour's."""
    padded = nn.functional.pad(rows, (0, 0, ROWS_PER_NODE // 2, ROWS_PER_NODE // 2))
    halves = padded.reshape(len(rows), -1, ROWS_PER_NODE * rows.shape[2])
    return torch.cat([halves[:, :-1], halves[:, 1:]], 2)


class Along(nn.Module):
    """Residual, dilated convolutions along an edge. As plain matrices they train faster, under Muon."""

    def __init__(self, inputs: int, width: int, layers: int, reaches: Sequence[int]) -> None:
        super().__init__()
        self.reaches = [reaches[i % len(reaches)] for i in range(layers)]
        self.stem = nn.Linear(inputs, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers + 1))
        self.layers = nn.ModuleList(nn.Linear(3 * width, width) for _ in range(layers))

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        for norm, layer, reach in zip(self.norms, self.layers, self.reaches, strict=False):
            here = norm(x).relu().to(x.dtype)
            padded = nn.functional.pad(here, (0, 0, reach, reach))
            x = x + layer(torch.cat([padded[:, : -2 * reach], here, padded[:, 2 * reach :]], 2))
        return self.norms[-1](x).relu()


class StripEncoder(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width, wide = settings.trunk_width, 3 * settings.trunk_width // 4
        self.trunk = Along(2 * ROWS_PER_NODE * ROW_WIDTH, width, settings.trunk_layers - 1, LOCAL_REACHES)
        self.context = Along(width, wide, len(WIDE_REACHES), WIDE_REACHES)
        self.local = nn.Linear(width, LOCAL_WIDTH)
        self.head = nn.Linear(wide, settings.descriptor_width - 2 * len(HEIGHT_WAVES_PX))
        self.upright = nn.Linear(wide, 4)
        self.width, self.batcher = settings.descriptor_width, Batcher()

    def forward(self, rows: Tensor) -> Described:
        near = self.trunk(node_windows(rows))
        far = self.context(near)
        wide = nn.functional.normalize(self.head(far).float(), dim=2)
        return Described(0.3 * self.local(near).float(), wide, self.upright(far).float())

    def describe(self, strips: Sequence[Edges]) -> list[list[np.ndarray]]:
        """For each strip, the parts of `Described` for its two edges."""
        device, nodes = self.head.weight.device, [strip.reach_px.size // ROWS_PER_NODE for strip in strips]

        def run(batch: list[int]) -> list[list[np.ndarray]]:
            rows = [torch.from_numpy(edge) for i in batch for edge in edge_rows(strips[i].reach_px, strips[i].colours)]
            with mixed_precision(device):
                parts = [part.cpu().numpy() for part in self(pad_sequence(rows, batch_first=True).to(device))]
            return [[part[2 * k : 2 * k + 2, : nodes[i] // 2] for part in parts] for k, i in enumerate(batch)]

        return self.batcher(run, nodes, device)
