"""Keeps whole sheets apart. Their borders are straight, so any two fit, and look-alikes or mirror images match too."""

from __future__ import annotations

import numpy as np

from archive_restore.geometry.curves import unit
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.feature_schema import COLUMN
from archive_restore.matching.groups import Seams
from archive_restore.matching.outlines import Layout, Outlines

STRAIGHT_BEND = 0.035
LEAST_REFLECTION = 0.2  # below this the picture plainly goes on across the seam
SHEET_SQUARENESS = 0.88  # the share of a whole sheet's free outline that runs along its axes
ASKEW = np.radians(3)
CHORD_NODES = 6
BORDER_PROBABILITY = 0.5  # the most that two whole sheets are given


def may_be_borders(seams: Seams) -> np.ndarray:
    """These seams wait until the torn ones are made, when it shows whether they are borders."""
    return (seams.features[:, COLUMN["bend"]] < STRAIGHT_BEND) & (
        seams.features[:, COLUMN["reflection"]] > LEAST_REFLECTION
    )


def between_whole_sheets(outlines: Outlines, layout: Layout, seams: Seams) -> np.ndarray:
    """Whether each seam is between two assemblies whose free outlines run straight along two axes."""
    count, assembly_of = len(layout.assembly_of), layout.assembly_of
    fragments = np.repeat(np.arange(count), np.diff(outlines.starts))[:-CHORD_NODES]
    nodes = np.flatnonzero(layout.free[:-CHORD_NODES] & layout.free[CHORD_NODES:])
    nodes = nodes[nodes + CHORD_NODES < outlines.starts[fragments[nodes] + 1]]
    chords = outlines.points[POINTS_PER_NODE * (nodes + CHORD_NODES)] - outlines.points[POINTS_PER_NODE * nodes]
    assemblies, headings = assembly_of[fragments[nodes]], unit(layout.rotations[fragments[nodes]] * chords) ** 4
    axes = np.zeros(count, complex)
    np.add.at(axes, assemblies, headings)
    along_axes = np.abs(np.angle(headings * axes[assemblies].conj())) < 4 * ASKEW
    square = np.bincount(assemblies, along_axes, count) > SHEET_SQUARENESS * np.bincount(assemblies, minlength=count)
    whole = square & (np.bincount(assembly_of, minlength=count) > 1)
    return whole[assembly_of[seams.seeds["a"]]] & whole[assembly_of[seams.seeds["b"]]]
