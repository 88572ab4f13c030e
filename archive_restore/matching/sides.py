"""Two-sided pieces. The other sides of an assembly's fragments form an assembly too: its mirror image."""

from __future__ import annotations

import numpy as np

from archive_restore.geometry.poses import Pose, compose, invert
from archive_restore.matching.outlines import Layout, Outlines


def anchors(outlines: Outlines, layout: Layout) -> np.ndarray:
    """For each fragment: itself if it has another side, else one of its assembly that has, else -1."""
    paired, chosen = np.flatnonzero(outlines.twins >= 0), np.full(len(layout.owners), -1)
    chosen[layout.owners[paired]] = paired
    return np.where(outlines.twins >= 0, np.arange(len(chosen)), chosen[layout.owners])


def _reflection(outlines: Outlines, layout: Layout, f: int) -> Pose:
    """The pose that takes the complex conjugate of `f`'s assembly onto the assembly of its other side."""
    twin, (turn, shift) = outlines.twins[f], outlines.mirrors[f]
    unframe = invert((layout.turns[f].conjugate(), layout.shifts[f].conjugate()))
    return compose((layout.turns[twin], layout.shifts[twin]), compose((turn, shift), unframe))


def mirrored_pose(outlines: Outlines, layout: Layout, a: int, b: int, pose: Pose) -> Pose:
    """Given the pose that takes `b`'s assembly into `a`'s, the one that does so for their other sides."""
    conjugate = pose[0].conjugate(), pose[1].conjugate()
    turn, shift = compose(
        _reflection(outlines, layout, a), compose(conjugate, invert(_reflection(outlines, layout, b)))
    )
    twin = outlines.twins[b]  # two sides are never quite one size: keep the turn, and the place of b's centre
    centre = layout.turns[twin] * outlines.centres[twin] + layout.shifts[twin]
    return turn / abs(turn), shift + (turn - turn / abs(turn)) * centre
