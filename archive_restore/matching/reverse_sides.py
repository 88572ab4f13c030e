"""Two-sided pieces. The reverse sides of an assembly's fragments form an assembly too: its mirror image."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archive_restore.geometry.poses import IDENTITY, Pose, compose, invert
from archive_restore.matching.outlines import Layout, Outlines


class MaskSides(NamedTuple):
    """What this module reads of `Outlines`, for fragments that may have none."""

    reverse_sides: np.ndarray
    mirrors: np.ndarray
    centres: np.ndarray


Sides = Outlines | MaskSides


def two_sided_anchors(sides: Sides, layout: Layout) -> np.ndarray:
    """For each fragment: itself if it has a reverse side, else one of its assembly that has, else -1."""
    is_two_sided = sides.reverse_sides >= 0
    fragments = np.arange(len(is_two_sided))
    anchor_of_assembly = np.full(len(fragments), -1)
    anchor_of_assembly[layout.assembly_of[is_two_sided]] = fragments[is_two_sided]
    return np.where(is_two_sided, fragments, anchor_of_assembly[layout.assembly_of])


def joins_own_back(sides: Sides, layout: Layout, a: int, b: int) -> bool:
    """Whether the assembly of `b` is the back of the assembly of `a`, which it cannot also lie beside."""
    return layout.assembly_of[sides.reverse_sides[a]] == layout.assembly_of[b]


def _conjugate(pose: Pose) -> Pose:
    rotation, translation = pose
    return rotation.conjugate(), translation.conjugate()


def _reflection(sides: Sides, layout: Layout, fragment: int) -> Pose:
    """The pose that takes the complex conjugate of a fragment's assembly onto the assembly of its reverse side."""
    back = sides.reverse_sides[fragment]
    front_pose = (layout.rotations[fragment], layout.translations[fragment])
    back_pose = (layout.rotations[back], layout.translations[back])
    rotation, translation = sides.mirrors[fragment]
    return compose(back_pose, compose((rotation, translation), invert(_conjugate(front_pose))))


def mirrored_pose(sides: Sides, layout: Layout, a: int, b: int, pose: Pose) -> Pose:
    """Given the pose that takes `b`'s assembly into `a`'s, the one that does so for their reverse sides."""
    from_back_of_b = invert(_reflection(sides, layout, b))
    to_back_of_a = _reflection(sides, layout, a)
    scaled_rotation, translation = compose(to_back_of_a, compose(_conjugate(pose), from_back_of_b))

    # Two sides are never quite one size. Drop the scale, and keep the place of b's centre.
    rotation = scaled_rotation / abs(scaled_rotation)
    back = sides.reverse_sides[b]
    centre = layout.rotations[back] * sides.centres[back] + layout.translations[back]
    return rotation, translation + (scaled_rotation - rotation) * centre


def gather_backs(sides: Sides, layout: Layout) -> None:
    """Brings together the reverse sides of each assembly, which can be apart after an ingest or a removal."""
    assembly_of = layout.assembly_of
    anchor_of_assembly: dict[int, int] = {}
    for fragment in np.flatnonzero(sides.reverse_sides >= 0).tolist():
        anchor = anchor_of_assembly.setdefault(assembly_of[fragment], fragment)
        back = sides.reverse_sides[fragment]
        anchor_back = sides.reverse_sides[anchor]
        all_apart = len({assembly_of[fragment], assembly_of[back], assembly_of[anchor_back]}) == 3
        if all_apart:
            layout.move(layout.members(back), anchor_back, mirrored_pose(sides, layout, anchor, fragment, IDENTITY))
