"""Torn training pictures, traced as a run would trace them, with their truth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from archive_restore.geometry.facing import facing_nodes
from archive_restore.geometry.ribbon import Ribbon
from archive_restore.materials.describing import Describer, Traced
from archive_restore.simulation.conditions import Condition
from archive_restore.simulation.pieces import Piece, tear_picture

PIECE_SIDES_PX = (60, 130)  # the working scale brings the root of a typical fragment's area into this range


@dataclass(frozen=True)
class Example:
    """One side of the pieces of one picture."""

    traced: list[Traced]
    poses: np.ndarray  # (fragments, 2): each one's true rotation and translation in the picture
    last_column_px: float  # of the picture
    versos: Example | None = None

    @property
    def ribbons(self) -> list[Ribbon]:
        return [traced.outline for traced in self.traced]


def draw_original(
    rng: np.random.Generator, pictures: Sequence[np.ndarray], count: int, condition: Condition
) -> np.ndarray:
    """A picture of a size to tear into `count` pieces."""
    return condition.draw_original(
        rng, pictures, area_px=count * (rng.uniform(*PIECE_SIDES_PX) * condition.scan_scale) ** 2
    )


def _trace(rng: np.random.Generator, describer: Describer, piece: Piece, zoom: float) -> Traced:
    return describer.trace(piece.rgba, zoom, piece.body.relief(rng) if piece.body else None)


def tear_example(
    rng: np.random.Generator,
    describer: Describer,
    picture: np.ndarray,
    count: int,
    condition: Condition,
    back: np.ndarray | None = None,
) -> Example:
    """A piece is kept only if each of its sides has an outline."""
    zoom = 1 / condition.scan_scale
    kept = []
    for piece in tear_picture(rng, picture, count, condition, back):
        traced_sides = [_trace(rng, describer, side, zoom) for side in piece.sides]
        if all(traced.outline for traced in traced_sides):
            kept.append((piece, traced_sides))
    if not kept:  # every piece was lost or too small
        return tear_example(rng, describer, picture, count + 1, condition, back)

    def example_of(side: int) -> Example:
        traced = [traced_sides[side] for _, traced_sides in kept]
        poses = np.array([piece.sides[side].pose for piece, _ in kept]) * [1, zoom]
        return Example(traced, poses, last_column_px=(picture.shape[1] - 1) * zoom)

    rectos = example_of(0)
    return rectos if back is None else replace(rectos, versos=example_of(1))


def true_partners(example: Example, gap_px: float) -> np.ndarray:
    """For each node of the example, the nearest node that faces it across a seam, or -1."""
    outlines = [
        rotation * ribbon.points + translation
        for ribbon, (rotation, translation) in zip(example.ribbons, example.poses, strict=True)
    ]
    return facing_nodes(outlines, gap_px)
