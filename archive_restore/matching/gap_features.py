"""Measures `GAP_FEATURES`: how wide a worn seam is, and whether painted or written lines carry on across it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from archive_restore.geometry.ribbon import POINT_STEP_PX, POINTS_PER_NODE
from archive_restore.matching.feature_schema import GAP_FEATURES
from archive_restore.matching.feature_table import blank_records, record_type
from archive_restore.matching.outlines import EDGE, EDGE_DEPTH_PX, GREEN, INNER, INNER_DEPTH_PX, Layout, Outlines, along
from archive_restore.matching.verification import Verified

GAP_RECORD = record_type(GAP_FEATURES)

# Green stands for brightness. A line is seen halfway between the two depths at which it is sampled.
AT_EDGE = EDGE + GREEN
FURTHER_IN = INNER + GREEN
BETWEEN_DEPTHS_PX = INNER_DEPTH_PX - EDGE_DEPTH_PX
LINE_DEPTH_PX = (EDGE_DEPTH_PX + INNER_DEPTH_PX) / 2

# These numbers define the features, so trained trees hold only for the values that they were trained with.
SLANT_REACH_POINTS = 2
SLANT_DAMPING = 8.0  # draws the slant of a faint line to nothing
MOST_SLANT = 2.0
LEAST_STRENGTH = 2  # added to a denominator, so that a plain seam gives 0


class _Line(NamedTuple):
    rise: float  # how fast the brightness changes along the outline, with strong changes counted by their root
    slant: float  # how far along the outline the line moves for each pixel out


@njit(cache=True, fastmath=True)
def _line_at(colours: np.ndarray, point: int, first_node: int, end_node: int) -> _Line:
    """The slant is a least-squares fit of the change outwards to the change along the outline."""
    first = POINTS_PER_NODE * first_node
    end = POINTS_PER_NODE * end_node
    products = rise_here = 0.0
    squares = SLANT_DAMPING
    for step in range(-SLANT_REACH_POINTS, SLANT_REACH_POINTS + 1):
        behind = along(point, step - 1, first, end)
        here = along(point, step, first, end)
        ahead = along(point, step + 1, first, end)
        brightness_behind = (float(colours[behind, AT_EDGE]) + float(colours[behind, FURTHER_IN])) / 2
        brightness_ahead = (float(colours[ahead, AT_EDGE]) + float(colours[ahead, FURTHER_IN])) / 2
        rise = (brightness_ahead - brightness_behind) / (2 * POINT_STEP_PX)
        change_outwards = float(colours[here, AT_EDGE]) - float(colours[here, FURTHER_IN])
        products += rise * change_outwards / BETWEEN_DEPTHS_PX
        squares += rise * rise
        if step == 0:
            rise_here = rise
    slant = min(max(-products / squares, -MOST_SLANT), MOST_SLANT)
    return _Line(rise_here / np.sqrt(abs(rise_here) + 1), slant)


@njit(cache=True, fastmath=True)
def _measure_gap(outlines: Outlines, layout: Layout, contacts: np.ndarray, gap_px: float, features: np.record) -> None:
    """Each line on b's side is carried across the gap in its own direction, and compared with a's side there."""
    starts = outlines.starts
    colours = outlines.colours
    total_width_px = count = agreement = strength = 1e-9
    for contact in contacts:
        a = contact.a
        b = contact.b
        width_px = gap_px + layout.wear_px[a] + layout.wear_px[b] - contact.depth
        line = _line_at(colours, POINTS_PER_NODE * contact.node, starts[b], starts[b + 1])
        crossing_px = max(width_px, 0) + 2 * LINE_DEPTH_PX
        points_along_b = round(line.slant * crossing_px / POINT_STEP_PX)
        # The two outlines run opposite ways.
        landing = along(contact.point, -points_along_b, POINTS_PER_NODE * starts[a], POINTS_PER_NODE * starts[a + 1])
        rise_there = -_line_at(colours, landing, starts[a], starts[a + 1]).rise
        total_width_px += width_px
        count += 1
        agreement += line.rise * rise_there
        strength += (line.rise**2 + rise_there**2) / 2
    features.gap_px = total_width_px / count
    features.unexplained_gap_px = gap_px
    features.painted_lines = agreement / (strength + LEAST_STRENGTH)
    features.painted_line_strength = strength / count


@njit(cache=True)
def _measure_each(
    outlines: Outlines,
    layout: Layout,
    contacts: np.ndarray,
    lengths: np.ndarray,
    gaps_px: np.ndarray,
    features: np.ndarray,
) -> None:
    first = 0
    for seam in range(len(lengths)):
        _measure_gap(outlines, layout, contacts[first : first + lengths[seam]], gaps_px[seam], features[seam])
        first += lengths[seam]


def measure_gaps(outlines: Outlines, layout: Layout, verified: Verified) -> np.ndarray:
    """Of `GAP_RECORD`, one for each seam."""
    lengths = verified.seams.lengths
    features = blank_records(len(lengths), GAP_RECORD)
    _measure_each(outlines, layout, verified.contacts, lengths, verified.gaps_px, features)
    return features
