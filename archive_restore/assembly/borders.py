"""Keeps whole sheets apart. Their borders are straight, so any two fit, and look-alikes or mirror images match too."""

from __future__ import annotations

import numpy as np

from archive_restore.geometry.curves import unit
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.outlines import Layout, Outlines
from archive_restore.matching.seams import Seams

STRAIGHT_BEND = 0.035  # a seam whose `bend` is under this is straight
LEAST_REFLECTION = 0.05  # a picture that goes on across the seam gives less than 0, and mirror images more
CHORD_NODES = 6  # an outline's heading is taken over this many
ASKEW_RADIANS = np.radians(3)  # a chord that is further off than this does not run along an axis
SHEET_SQUARENESS = 0.88  # the share of a whole sheet's free outline that runs along its axes
BORDER_PROBABILITY = 0.45  # the most that two whole sheets are given: too little even for a trial
SIDES = 4


def may_be_borders(seams: Seams) -> np.ndarray:
    """These seams wait until the others are joined, when it shows whether they are borders."""
    return (seams.features["bend"] < STRAIGHT_BEND) & (seams.features["reflection"] > LEAST_REFLECTION)


def _free_chords(outlines: Outlines, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """The assembly of each chord between two free nodes, and its direction in that assembly's frame."""
    fragment_of_node = np.repeat(np.arange(len(layout.assembly_of)), np.diff(outlines.starts))
    both_free = layout.free[:-CHORD_NODES] & layout.free[CHORD_NODES:]
    on_one_outline = fragment_of_node[:-CHORD_NODES] == fragment_of_node[CHORD_NODES:]
    nodes = np.flatnonzero(both_free & on_one_outline)
    fragments = fragment_of_node[nodes]
    chords = outlines.points[POINTS_PER_NODE * (nodes + CHORD_NODES)] - outlines.points[POINTS_PER_NODE * nodes]
    return layout.assembly_of[fragments], unit(layout.rotations[fragments] * chords)


def in_whole_sheet(outlines: Outlines, layout: Layout) -> np.ndarray:
    """Whether each fragment is one of several in an assembly whose free outline runs straight along two axes."""
    count = len(layout.assembly_of)
    assemblies, directions = _free_chords(outlines, layout)
    headings = directions**SIDES  # which is the same for all the sides of a rectangle
    axes = np.zeros(count, complex)
    np.add.at(axes, assemblies, headings)
    along_axes = np.abs(np.angle(headings * axes[assemblies].conj())) < SIDES * ASKEW_RADIANS
    chords_along_axes = np.bincount(assemblies, along_axes, count)
    is_square = chords_along_axes > SHEET_SQUARENESS * np.bincount(assemblies, minlength=count)
    return is_square[layout.assembly_of] & (layout.assembly_sizes() > 1)


def between_whole_sheets(outlines: Outlines, layout: Layout, seams: Seams) -> np.ndarray:
    whole = in_whole_sheet(outlines, layout)
    return whole[seams.hypotheses["a"]] & whole[seams.hypotheses["b"]]
