"""Torn training pictures. Each follows from its seed alone, so a resumed run sees what an unbroken one would."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree

from archive_restore.geometry.curves import as_xy, inward_normals
from archive_restore.geometry.ribbon import POINTS_PER_NODE, Ribbon, trace_ribbon
from archive_restore.materials.fresco.details import front_colours
from archive_restore.materials.fresco.walls import draw_wall
from archive_restore.settings import MaterialName
from archive_restore.simulation.conditions import Condition, draw_condition
from archive_restore.simulation.pieces import tear_picture
from archive_restore.simulation.variations import draw_picture

PIECE_SIDES_PX = (60, 130)  # the working scale brings the root of a typical fragment's area into this range
PARTNER_REACH_PX = 6.5
SLAB_SHARE = 0.4  # of the frescoes


@dataclass(frozen=True)
class Example:
    ribbons: list[Ribbon]
    poses: np.ndarray  # (fragments, 2): each ribbon's true pose in the picture
    fronts: list[np.ndarray]  # each piece's colours, as `front_colours` gives them
    width_px: int
    versos: Example | None = None


def varied_condition(rng: np.random.Generator, material: MaterialName) -> Condition:
    return draw_condition(rng, "varied", material, material == "fresco" and rng.random() < SLAB_SHARE)


def draw_source(
    rng: np.random.Generator, pictures: Sequence[np.ndarray], count: int, condition: Condition
) -> np.ndarray:
    """A picture of a size to tear into `count` pieces."""
    area_px = count * rng.uniform(*PIECE_SIDES_PX) ** 2
    if condition.plain_share and rng.random() < condition.plain_share:
        return draw_wall(rng, int(area_px**0.5), int(area_px**0.5))
    return draw_picture(rng, pictures, area_px)


def tear_example(
    rng: np.random.Generator, picture: np.ndarray, count: int, condition: Condition, back: np.ndarray | None = None
) -> Example:
    pieces = tear_picture(rng, picture, count, condition, back)
    traced = [
        [(trace_ribbon(s.rgba, 1.0, s.slab.relief() if s.slab else None), s) for s in (piece, piece.verso) if s]
        for piece in pieces
    ]
    sides = [
        zip(*side, strict=True)
        for side in zip(*(faces for faces in traced if all(ribbon for ribbon, _ in faces)), strict=True)
    ]
    if not sides:  # every piece was lost or too small
        return tear_example(rng, picture, count + 1, condition, back)
    recto, *verso = (
        Example(
            list(ribbons), np.array([f.pose for f in faces]), [front_colours(f.rgba) for f in faces], picture.shape[1]
        )
        for ribbons, faces in sides
    )
    return replace(recto, versos=verso[0]) if verso else recto


def true_partners(example: Example, gap_px: float = 0) -> np.ndarray:
    """For each node of the example, the node that faces it across a seam, or -1."""
    outlines = [
        rotation * ribbon.points + translation
        for ribbon, (rotation, translation) in zip(example.ribbons, example.poses, strict=True)
    ]
    places = as_xy(np.concatenate([outline[::POINTS_PER_NODE] for outline in outlines]))
    normals = np.concatenate([inward_normals(outline, 3)[::POINTS_PER_NODE] for outline in outlines])
    owners = np.repeat(np.arange(len(outlines)), [len(outline) // POINTS_PER_NODE for outline in outlines])
    distances, near = cKDTree(places).query(places, 6 + int(gap_px), distance_upper_bound=PARTNER_REACH_PX + gap_px)
    near = np.minimum(near, len(places) - 1)
    facing = np.isfinite(distances) & (owners[near] != owners[:, None])
    facing &= (normals[near] * normals[:, None].conj()).real < -0.4
    return np.where(facing.any(1), near[np.arange(len(near)), facing.argmax(1)], -1)
