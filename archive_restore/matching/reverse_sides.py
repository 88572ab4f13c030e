"""Two-sided pieces. The other sides of an assembly's fragments form an assembly too: its mirror image."""

from __future__ import annotations

import numpy as np

from archive_restore.geometry.poses import Pose, compose, invert
from archive_restore.matching.outlines import Layout, Outlines


def anchors(outlines: Outlines, layout: Layout) -> np.ndarray:
    """For each fragment: itself if it has another side, else one of its assembly that has, else -1."""
    paired, chosen = np.flatnonzero(outlines.reverse_sides >= 0), np.full(len(layout.assembly_of), -1)
    chosen[layout.assembly_of[paired]] = paired
    return np.where(outlines.reverse_sides >= 0, np.arange(len(chosen)), chosen[layout.assembly_of])


def _reflection(outlines: Outlines, layout: Layout, f: int) -> Pose:
    """The pose that takes the complex conjugate of `f`'s assembly onto the assembly of its other side."""
    reverse_side, (rotation, translation) = outlines.reverse_sides[f], outlines.mirrors[f]
    unframe = invert((layout.rotations[f].conjugate(), layout.translations[f].conjugate()))
    return compose(
        (layout.rotations[reverse_side], layout.translations[reverse_side]), compose((rotation, translation), unframe)
    )


def mirrored_pose(outlines: Outlines, layout: Layout, a: int, b: int, pose: Pose) -> Pose:
    """Given the pose that takes `b`'s assembly into `a`'s, the one that does so for their other sides."""
    conjugate = pose[0].conjugate(), pose[1].conjugate()
    rotation, translation = compose(
        _reflection(outlines, layout, a), compose(conjugate, invert(_reflection(outlines, layout, b)))
    )
    reverse_side = outlines.reverse_sides[
        b
    ]  # two sides are never quite one size: keep the turn, and the place of b's centre
    centre = layout.rotations[reverse_side] * outlines.centres[reverse_side] + layout.translations[reverse_side]
    return rotation / abs(rotation), translation + (rotation - rotation / abs(rotation)) * centre
