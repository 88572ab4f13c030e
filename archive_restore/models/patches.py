"""The encoder's input: a texture patch and a contour patch at each node, both rotated to follow the outline.

The gains and units here only bring the inputs to a like size. The weights were trained with them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from archive_restore.geometry.ribbon import DEPTHS_PX, POINT_STEP_PX, POINTS_PER_NODE, Ribbon

PATCH_POINTS = (-1, 0, 1)  # the points of a patch, counted along the outline from its node

COLOUR_MEAN_POINTS = range(-4, 5)
BASE_DEPTH = 2  # the one of `DEPTHS_PX` whose colour is given as it is, and not as a difference
MID_GREY = (128, 0, 0)  # in opponent colours: luma, red against green, yellow against blue
COLOUR_UNITS = (40, 15, 15)
COLOUR_STEP_UNIT = 2
_OPPONENT_COLOURS = torch.tensor([[0.3, 0.59, 0.11], [1.0, -1.0, 0.0], [0.5, 0.5, -1.0]]).T

CHORDS = (1, 2, 3, 4, 6, 8, 12, 16)  # their lengths, in points
HEADING_CHORD = 2  # the one of `CHORDS` that says which way the outline runs
CONTOUR_GAIN = 8

RELIEF_ROWS = [1, 2, 4, 5, 6, 7, 9, 11, 13, 15, 18]  # those of `Ribbon.relief` that are read
RELIEF_MEAN_POINTS = range(-3, 4)
RELIEF_SLOPE_GAIN = 3
RELIEF_DETAIL_GAIN = 4

TEXTURE_WIDTH = (len(PATCH_POINTS) + 1) * len(DEPTHS_PX) * 3
CONTOUR_WIDTH = 5 * len(CHORDS)
RELIEF_WIDTH = (len(PATCH_POINTS) + 2) * len(RELIEF_ROWS)


class Rings:
    """The graph over a batch of closed outlines laid end to end. Each tensor has a row for each of its vertices."""

    def __init__(self, lengths: Tensor) -> None:
        starts = lengths.cumsum(0) - lengths
        self.length = lengths.repeat_interleave(lengths)[:, None]
        self.start = starts.repeat_interleave(lengths)[:, None]
        self.index = torch.arange(len(self.start), device=lengths.device)[:, None]

    def neighbours(self, offsets: Sequence[int], every: int = 1) -> Tensor:
        """(vertices / every, offsets): the vertex that lies each offset further along the same outline."""
        start = self.start[::every]
        along = self.index[::every] - start + torch.tensor(offsets, device=start.device)
        return start + along % self.length[::every]


@dataclass(frozen=True)
class Patches:
    texture: Tensor  # (nodes, TEXTURE_WIDTH)
    contour: Tensor  # (nodes, CONTOUR_WIDTH)
    relief: Tensor | None  # (nodes, RELIEF_WIDTH), all zero for a picture; None if the batch holds no slab
    rings: Rings  # of nodes


def cut_patches(ribbons: Sequence[Ribbon], device: torch.device) -> Patches:
    lengths = torch.tensor([len(ribbon.points) for ribbon in ribbons], device=device)
    points = torch.from_numpy(np.concatenate([ribbon.points for ribbon in ribbons])).to(device)
    colours = torch.from_numpy(np.concatenate([ribbon.colours for ribbon in ribbons])).to(device)
    point_rings = Rings(lengths)
    relief = None
    if any(ribbon.relief is not None for ribbon in ribbons):
        offsets_px = np.concatenate([_fracture_face(ribbon) for ribbon in ribbons], dtype=np.float32)
        relief = _relief(torch.from_numpy(offsets_px).to(device), point_rings)
    return Patches(
        texture=_texture(colours, point_rings),
        contour=_contour(points, point_rings),
        relief=relief,
        rings=Rings(lengths // POINTS_PER_NODE),
    )


def _around_nodes(point_rings: Rings, offsets: Sequence[int]) -> Tensor:
    """(nodes, offsets): the points at these offsets from each node."""
    return point_rings.neighbours(offsets, every=POINTS_PER_NODE)


def compressed(values: Tensor) -> Tensor:
    """A signed logarithm, so that faint paper grain and black ink both register."""
    return values.sign() * (values.abs() + 1).log()


def opponent_colours(rgb: Tensor) -> Tensor:
    return rgb.float() @ _OPPONENT_COLOURS.to(rgb.device)


def _texture(rgb: Tensor, point_rings: Rings) -> Tensor:
    """The mean colour at one depth, its steps from depth to depth, and each sample's departure from the mean."""
    colours = opponent_colours(rgb).flatten(1)  # (points, depths * 3)
    mean = torch.nn.functional.embedding_bag(_around_nodes(point_rings, COLOUR_MEAN_POINTS), colours, mode="mean")
    departures = colours[_around_nodes(point_rings, PATCH_POINTS)] - mean[:, None]
    mean_by_depth = mean.view(len(mean), -1, 3)
    level = (mean_by_depth[:, BASE_DEPTH] - mean.new_tensor(MID_GREY)) / mean.new_tensor(COLOUR_UNITS)
    slopes = compressed(mean_by_depth.diff(dim=1) / COLOUR_STEP_UNIT)
    detail = compressed(departures / COLOUR_STEP_UNIT)
    return torch.cat([level, slopes.flatten(1), detail.flatten(1)], dim=1)


def _contour(points: Tensor, point_rings: Rings) -> Tensor:
    """Where the points ahead and behind lie as seen along the outline, and how sharply it bends between them."""
    here = points[::POINTS_PER_NODE, None]
    lengths_px = torch.tensor(CHORDS, device=points.device) * POINT_STEP_PX
    ahead = (points[_around_nodes(point_rings, CHORDS)] - here) / lengths_px
    behind = (here - points[_around_nodes(point_rings, [-chord for chord in CHORDS])]) / lengths_px
    bend = (ahead * behind.conj()).angle()
    heading = (ahead[:, HEADING_CHORD, None] + behind[:, HEADING_CHORD, None]).sgn()
    ahead = ahead * heading.conj()
    behind = behind * heading.conj()
    shape = torch.cat([bend, ahead.imag, behind.imag, 1 - ahead.real, 1 - behind.real], dim=1)  # zero if straight
    return compressed(CONTOUR_GAIN * shape)


def _fracture_face(ribbon: Ribbon) -> np.ndarray:
    """(points, RELIEF_ROWS): offsets in pixels, or NaN where there is no face, as all round a picture."""
    if ribbon.relief is None:
        return np.full((len(ribbon.points), len(RELIEF_ROWS)), np.nan)
    return ribbon.relief[:, RELIEF_ROWS]


def _relief(offsets_px: Tensor, point_rings: Rings) -> Tensor:
    """Which rows the slab has, the face's slope down to each, and each sample's departure from that."""
    present = offsets_px[::POINTS_PER_NODE].isfinite()
    mean = offsets_px[_around_nodes(point_rings, RELIEF_MEAN_POINTS)].nanmean(dim=1)
    departures = offsets_px[_around_nodes(point_rings, PATCH_POINTS)] - mean[:, None]
    slopes = compressed(RELIEF_SLOPE_GAIN * mean.diff(dim=1, prepend=torch.zeros_like(mean[:, :1])))
    detail = compressed(RELIEF_DETAIL_GAIN * departures)
    return torch.cat([present, slopes, detail.flatten(1)], dim=1).nan_to_num()
