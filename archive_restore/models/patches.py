"""The encoder's input: a texture patch and a contour patch at each node, both turned to the outline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from archive_restore.geometry.ribbon import DEPTHS_PX, POINT_STEP_PX, POINTS_PER_NODE, Ribbon

PATCH_POINTS = (-1, 0, 1)
CHORDS = (1, 2, 3, 4, 6, 8, 12, 16)
TEXTURE_WIDTH = (len(PATCH_POINTS) + 1) * len(DEPTHS_PX) * 3
CONTOUR_WIDTH = 5 * len(CHORDS)
RELIEF_ROWS = [1, 2, 4, 5, 6, 7, 9, 11, 13, 15, 18]
RELIEF_WIDTH = (len(PATCH_POINTS) + 2) * len(RELIEF_ROWS)
_OPPONENT_COLOURS = torch.tensor([[0.3, 0.59, 0.11], [1.0, -1.0, 0.0], [0.5, 0.5, -1.0]]).T


class Rings:
    """The graph over a batch of closed outlines laid end to end."""

    def __init__(self, lengths: Tensor) -> None:
        self.length = lengths.repeat_interleave(lengths)[:, None]
        self.start = (lengths.cumsum(0) - lengths).repeat_interleave(lengths)[:, None]
        self.index = torch.arange(len(self.start), device=lengths.device)[:, None]

    def neighbours(self, offsets: Sequence[int], every: int = 1) -> Tensor:
        """(nodes / every, offsets): the node that lies each offset further along the same outline."""
        start = self.start[::every]
        steps = torch.tensor(offsets, device=start.device)
        return start + (self.index[::every] - start + steps) % self.length[::every]

    def edges(self, offsets: Sequence[int]) -> Tensor:
        """(2, nodes * offsets): an edge into each node from each of its neighbours, in that order."""
        sources = self.neighbours(offsets)
        return torch.stack([sources.flatten(), self.index.expand_as(sources).flatten()])


@dataclass(frozen=True)
class Patches:
    texture: Tensor  # (nodes, TEXTURE_WIDTH)
    contour: Tensor  # (nodes, CONTOUR_WIDTH)
    relief: Tensor | None  # (nodes, RELIEF_WIDTH), all zero for a picture; None if the batch holds no slab
    rings: Rings


def _compressed(values: Tensor) -> Tensor:
    """A signed logarithm, so that faint paper grain and black ink both register."""
    return values.sign() * (values.abs() + 1).log()


def _texture(colours: Tensor, rings: Rings) -> Tensor:
    """The mean colour at each depth, and each sample's departure from it."""
    colours = (colours.float() @ _OPPONENT_COLOURS.to(colours.device)).flatten(1)
    mean = torch.nn.functional.embedding_bag(rings.neighbours(range(-4, 5), POINTS_PER_NODE), colours, mode="mean")
    detail = _compressed((colours[rings.neighbours(PATCH_POINTS, POINTS_PER_NODE)] - mean[:, None]) / 2)
    mean = mean.view(len(mean), -1, 3)
    base = mean[:, 2:3]
    level = (base - base.new_tensor([128, 0, 0])) / base.new_tensor([40, 15, 15])
    slopes = _compressed((mean[:, 1:] - mean[:, :-1]) / 2)
    return torch.cat([level.flatten(1), slopes.flatten(1), detail.flatten(1)], dim=1)


def _contour(points: Tensor, rings: Rings) -> Tensor:
    """Where the points ahead and behind lie as seen along the outline, and how sharply it turns between them."""
    here = points[::POINTS_PER_NODE, None]
    lengths = torch.tensor(CHORDS, device=points.device) * POINT_STEP_PX
    ahead = (points[rings.neighbours(CHORDS, POINTS_PER_NODE)] - here) / lengths
    behind = (here - points[rings.neighbours([-chord for chord in CHORDS], POINTS_PER_NODE)]) / lengths
    heading = (ahead[:, 2:3] + behind[:, 2:3]).sgn().conj()
    turn, ahead, behind = (ahead * behind.conj()).angle(), ahead * heading, behind * heading
    return _compressed(8 * torch.cat([turn, ahead.imag, behind.imag, 1 - ahead.real, 1 - behind.real], dim=1))


def _relief(offsets_px: Tensor, rings: Rings) -> Tensor:
    """Which rows the slab has, the face's slope down to each, and each sample's departure from that."""
    present = offsets_px[::POINTS_PER_NODE].isfinite()
    mean = offsets_px[rings.neighbours(range(-3, 4), POINTS_PER_NODE)].nanmean(1)
    detail = offsets_px[rings.neighbours(PATCH_POINTS, POINTS_PER_NODE)] - mean[:, None]
    slopes = mean.diff(dim=1, prepend=torch.zeros_like(mean[:, :1]))
    return torch.cat([present, _compressed(3 * slopes), _compressed(4 * detail).flatten(1)], dim=1).nan_to_num()


def cut_patches(ribbons: Sequence[Ribbon], device: torch.device) -> Patches:
    lengths = torch.tensor([len(ribbon.points) for ribbon in ribbons], device=device)
    points = torch.from_numpy(np.concatenate([ribbon.points for ribbon in ribbons])).to(device)
    colours = torch.from_numpy(np.concatenate([ribbon.colours for ribbon in ribbons])).to(device)
    rings, relief = Rings(lengths), None
    if any(ribbon.relief is not None for ribbon in ribbons):
        faces = [
            np.full((len(r.points), len(RELIEF_ROWS)), np.nan) if r.relief is None else r.relief[:, RELIEF_ROWS]
            for r in ribbons
        ]
        relief = _relief(torch.from_numpy(np.concatenate(faces, dtype=np.float32)).to(device), rings)
    return Patches(_texture(colours, rings), _contour(points, rings), relief, Rings(lengths // POINTS_PER_NODE))
