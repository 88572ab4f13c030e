"""The part of the pair network that reads a seam's posed pixels: do strokes, lines, bands and teeth go on across it?

The bare factors here only bring inputs to a like size. The weights were trained with them.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from archive_restore.models.encoder import ResGCN
from archive_restore.models.patches import Rings, compressed, opponent_colours
from archive_restore.models.windows import FINE_PER_NODE, CloseLook

FINE_DEPTHS = 3
BAND_DEPTHS = 6
BAND_POINTS = 2
SIDE_INPUTS = FINE_PER_NODE * (FINE_DEPTHS + 1) + FINE_DEPTHS + BAND_POINTS * BAND_DEPTHS * 3
SEAM_INPUTS = 2 * FINE_PER_NODE + 3 * BAND_DEPTHS + 7
SIDE_REACHES = (1,)
SEAM_REACHES = (1, 2, 4)
TYPICAL_NODES = 20


def _seam_means(values: Tensor, seam_of_node: Tensor, lengths: Tensor) -> Tensor:
    """(nodes, ...) -> (seams, ...)."""
    totals = values.new_zeros((len(lengths), *values.shape[1:])).index_add(0, seam_of_node, values)
    return totals / lengths.view(-1, *[1] * (values.ndim - 1))


class CloseReader(nn.Module):
    """One small network reads each side. Another runs along the seam, over how the two compare."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.side = ResGCN(SIDE_INPUTS, width, len(SIDE_REACHES), SIDE_REACHES)
        self.along = ResGCN(2 * width + SEAM_INPUTS, width, len(SEAM_REACHES), SEAM_REACHES)
        self.outputs = 2 * width

    def forward(self, look: CloseLook) -> Tensor:
        """(pairs, outputs): what it finds along each seam, summed and averaged."""
        device = self.side.stem.weight.device
        lengths = torch.from_numpy(look.filled.sum(1)).to(device)
        seam_of_node = torch.repeat_interleave(lengths)
        similarities, gaps_px, juts, greys, bands = (
            torch.from_numpy(values[look.filled]).to(device).float() for values in look[1:]
        )

        def seam_mean(values: Tensor) -> Tensor:
            return _seam_means(values, seam_of_node, lengths)[seam_of_node]

        with torch.autocast(device.type, enabled=False):
            bands = opponent_colours(bands.unflatten(-1, (BAND_DEPTHS, 3)))  # (nodes, 2, points, depths, 3)
            sides = _side_inputs(juts, greys, bands, seam_mean(greys.mean(2)), seam_mean(bands.mean(2)))
            between = _seam_inputs(similarities, gaps_px, seam_mean(gaps_px.mean(1)), juts, greys, bands)
        read = self.side(sides.transpose(0, 1).flatten(0, 1), Rings(lengths.repeat(2)))
        on_a, on_b = read.chunk(2)
        found = self.along(torch.cat([on_a * on_b, on_a + on_b, between.to(read.dtype)], dim=1), Rings(lengths))
        means = _seam_means(found.float(), seam_of_node, lengths)
        return torch.cat([means, means * lengths[:, None] / TYPICAL_NODES], dim=1)


def _side_inputs(juts: Tensor, greys: Tensor, bands: Tensor, usual_greys: Tensor, usual_bands: Tensor) -> Tensor:
    """(nodes, 2, SIDE_INPUTS): how each side departs from its own mean along the seam, which uneven light leaves alone.

    The second side's teeth are turned over, so that both sides of a true seam read alike.
    """
    teeth = compressed(juts / 8) * juts.new_tensor([1, -1])[:, None]
    strokes = compressed((greys - usual_greys[:, :, None]) / 4) / 2
    rim = compressed((usual_greys - usual_bands[:, :, -3:, 0]) / 4) / 2
    picture = compressed((bands - usual_bands[:, :, None]) / 2) / 2
    return torch.cat([teeth, strokes.flatten(2), rim, picture.flatten(2)], dim=2)


def _seam_inputs(
    similarities: Tensor, gaps_px: Tensor, usual_gap_px: Tensor, juts: Tensor, greys: Tensor, bands: Tensor
) -> Tensor:
    """(nodes, SEAM_INPUTS): the gap, and the steps in colour across it. Neither side comes first in them."""
    gap_px = gaps_px.mean(1)
    ripples = (gaps_px - gap_px[:, None]).abs()
    ink_steps = (greys[:, 0, :, 0] - greys[:, 1, :, 0]).abs()
    colour_steps = (bands[:, 0] - bands[:, 1]).mean(1).abs()
    single = [
        5 * (similarities - 0.5),
        compressed(2 * gap_px),
        compressed(2 * usual_gap_px),
        compressed(10 * (gap_px - usual_gap_px)),
        compressed(10 * (gap_px - usual_gap_px).abs()) - 1,
        compressed(juts.sum(1).std(1) / 4) - 1,
        compressed(greys[..., 0].std(2).mean(1) / 2) - 1,
    ]
    several = [compressed(20 * ripples) - 1, compressed(ink_steps / 4) - 1, compressed(colour_steps / 2).flatten(1) - 1]
    return torch.cat([torch.stack(single, dim=1), *several], dim=1)
