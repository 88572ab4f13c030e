"""Measures those of `SEAM_FEATURES` that compare the picture on the two sides of a seam."""

from __future__ import annotations

import numpy as np
from numba import njit

from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.outlines import BLUE, CHANNELS, EDGE, GREEN, INNER, RED, Outlines, along

# These numbers define the features, so trained trees hold only for the values that they were trained with.
CHORD_POINTS = 3  # changes along an outline are taken over this many points either way
FAINT_LEVELS = 4  # a change well under this counts in proportion, and one well over it by its root
MOST_BIAS_LEVELS = 30.0  # so that one bold stroke does not pass for a difference in tone
# Added to denominators, so that a plain seam gives 0.
LEAST_CONTRAST = 1
LEAST_SLOPE_VARIANCE = 0.5


@njit(cache=True, inline="always")
def _difference(level: int, other: int) -> float:
    """Levels are unsigned bytes, which must not be subtracted as they are."""
    return float(level) - float(other)


@njit(cache=True, inline="always")
def _compressed(change: float) -> float:
    return change / np.sqrt(abs(change) + FAINT_LEVELS)


@njit(cache=True, inline="always")
def _limited(step: float) -> float:
    return min(max(step, -MOST_BIAS_LEVELS), MOST_BIAS_LEVELS)


@njit(cache=True, fastmath=True)
def _measure_steps(colours: np.ndarray, contacts: np.ndarray, length: float, features: np.record) -> None:
    """How much the colour jumps across the seam."""
    edge = inner = red = green = blue = 0.0
    for contact in contacts:
        if not contact.seam:
            continue
        a = contact.point
        b = POINTS_PER_NODE * contact.node
        for channel in range(CHANNELS):
            edge += np.log1p(abs(_difference(colours[a, EDGE + channel], colours[b, EDGE + channel]))) / CHANNELS
            inner += np.log1p(abs(_difference(colours[a, INNER + channel], colours[b, INNER + channel]))) / CHANNELS
        red += _limited(_difference(colours[a, INNER + RED], colours[b, INNER + RED]))
        green += _limited(_difference(colours[a, INNER + GREEN], colours[b, INNER + GREEN]))
        blue += _limited(_difference(colours[a, INNER + BLUE], colours[b, INNER + BLUE]))
    features.edge_colour_step = edge / length
    features.inner_colour_step = inner / length
    features.colour_bias = (abs(red) + abs(green) + abs(blue)) / length


@njit(cache=True, inline="always")
def _chord(point: int, first_node: int, end_node: int) -> tuple[int, int]:
    """The points `CHORD_POINTS` behind and ahead."""
    first = POINTS_PER_NODE * first_node
    end = POINTS_PER_NODE * end_node
    return along(point, -CHORD_POINTS, first, end), along(point, CHORD_POINTS, first, end)


@njit(cache=True, fastmath=True)
def _measure_changes(
    starts: np.ndarray, colours: np.ndarray, contacts: np.ndarray, length: float, features: np.record
) -> None:
    """Whether the colour changes alike along the two sides."""
    agreement = contrast = 0.0
    for contact in contacts:
        if not contact.seam:
            continue
        behind_a, ahead_a = _chord(contact.point, starts[contact.a], starts[contact.a + 1])
        ahead_b, behind_b = _chord(POINTS_PER_NODE * contact.node, starts[contact.b], starts[contact.b + 1])
        for channel in range(EDGE, EDGE + CHANNELS):  # b runs the other way, so its ends were swapped
            change_a = _compressed(_difference(colours[ahead_a, channel], colours[behind_a, channel]))
            change_b = _compressed(_difference(colours[ahead_b, channel], colours[behind_b, channel]))
            agreement += change_a * change_b
            contrast += (change_a**2 + change_b**2) / 2
    features.colour_agreement = agreement / (contrast + LEAST_CONTRAST)
    features.colour_contrast = contrast / length


@njit(cache=True, fastmath=True)
def _measure_reflection(colours: np.ndarray, contacts: np.ndarray, length: float, features: np.record) -> None:
    """The correlation between the two sides' slopes of brightness towards the seam.

    A picture that goes on across the seam rises towards it on one side as it falls on the other. Two mirror images,
    such as a print and its offset, match as well along their borders, but slope towards the seam alike.
    """
    sum_a = sum_b = products = squares = 0.0
    for contact in contacts:
        if not contact.seam:
            continue
        a = contact.point
        b = POINTS_PER_NODE * contact.node
        slope_a = _compressed(_difference(colours[a, EDGE + GREEN], colours[a, INNER + GREEN]))
        slope_b = _compressed(_difference(colours[b, EDGE + GREEN], colours[b, INNER + GREEN]))
        sum_a += slope_a
        sum_b += slope_b
        products += slope_a * slope_b
        squares += (slope_a**2 + slope_b**2) / 2
    covariance = products - sum_a * sum_b / length
    variance = squares - (sum_a**2 + sum_b**2) / (2 * length)
    features.reflection = covariance / (variance + LEAST_SLOPE_VARIANCE)


@njit(cache=True)
def measure_colours(outlines: Outlines, contacts: np.ndarray, length: float, features: np.record) -> None:
    """`length` is the seam's number of nodes, and `features` its record."""
    _measure_steps(outlines.colours, contacts, length, features)
    _measure_changes(outlines.starts, outlines.colours, contacts, length, features)
    _measure_reflection(outlines.colours, contacts, length, features)
