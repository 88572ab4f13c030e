"""Measures those of `SEAM_FEATURES` that tell how a seam ends.

A break stops at an older one, or at the sheet's border, or crosses another. So where two true neighbours end together,
their outlines leave the seam along one line. On a straight, blank cut nothing else tells them from strangers.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from archive_restore.geometry.poses import Pose, compose
from archive_restore.geometry.ribbon import POINTS_PER_NODE
from archive_restore.matching.group_fitting import GroupFit
from archive_restore.matching.outlines import Layout, Outlines, along

# These numbers define the features, so trained trees hold only for the values that they were trained with.
CORNER_POINTS = 4  # past the seam's last node, the outline is still rounding the corner
HALF_LINE_POINTS = 5  # then twice this many give the line along which it leaves


class _Line(NamedTuple):
    middle: complex
    heading: complex  # the way that the outline runs there


class _End(NamedTuple):
    kink: float  # in radians, between the two lines
    step_px: float  # by which a's line lies further out than b's, at the seam's end


@njit(cache=True, fastmath=True)
def _leaving_line(outlines: Outlines, fragment: int, point: int, direction: int, pose: Pose) -> _Line:
    first = POINTS_PER_NODE * outlines.starts[fragment]
    end = POINTS_PER_NODE * outlines.starts[fragment + 1]
    near = far = 0j
    for step in range(CORNER_POINTS, CORNER_POINTS + HALF_LINE_POINTS):
        near += outlines.points[along(point, direction * step, first, end)] / HALF_LINE_POINTS
        far += outlines.points[along(point, direction * (step + HALF_LINE_POINTS), first, end)] / HALF_LINE_POINTS
    rotation, translation = pose
    heading = direction * rotation * (far - near)
    return _Line(rotation * (near + far) / 2 + translation, heading / (abs(heading) + 1e-9))


@njit(cache=True, fastmath=True)
def _measure_end(outlines: Outlines, layout: Layout, pose: Pose, contact: np.record, direction: int) -> _End:
    """`direction` is the way along b that leads out of the seam."""
    pose_a = (layout.rotations[contact.a], layout.translations[contact.a])
    pose_b = compose(pose, (layout.rotations[contact.b], layout.translations[contact.b]))
    on_a = _leaving_line(outlines, contact.a, contact.point, -direction, pose_a)
    on_b = _leaving_line(outlines, contact.b, POINTS_PER_NODE * contact.node, direction, pose_b)
    inside_a_px = ((contact.place - on_a.middle) * on_a.heading.conjugate()).imag
    inside_b_px = ((contact.place - on_b.middle) * on_b.heading.conjugate()).imag
    return _End(abs(np.angle(on_a.heading * on_b.heading.conjugate())), inside_a_px - inside_b_px)


@njit(cache=True)
def _outermost(starts: np.ndarray, contacts: np.ndarray, pair: int) -> tuple[int, int]:
    """The first and last contacts of one pair's seam: they border the longest stretch of b outside it."""
    rows = [row for row in range(len(contacts)) if contacts[row].seam and contacts[row].pair == pair]
    first = last = longest = -1
    for place, row in enumerate(rows):
        before = contacts[rows[place - 1]]
        skipped = (contacts[row].node - before.node) % (starts[before.b + 1] - starts[before.b])
        if skipped > longest:
            longest = skipped
            first = row
            last = rows[place - 1]
    return first, last


@njit(cache=True)
def measure_ends(outlines: Outlines, layout: Layout, fit: GroupFit, pair: int, features: np.record) -> None:
    """Of the part of the seam that lies between this one of the fit's pairs."""
    first, last = _outermost(outlines.starts, fit.contacts, pair)
    if first < 0:
        return
    straighter = _measure_end(outlines, layout, fit.pose, fit.contacts[first], -1)
    other = _measure_end(outlines, layout, fit.pose, fit.contacts[last], 1)
    if other.kink < straighter.kink:
        straighter, other = other, straighter
    features.straighter_end_kink = straighter.kink
    features.straighter_end_step_px = abs(straighter.step_px)
    features.other_end_kink = other.kink
    features.other_end_step_px = abs(other.step_px)
    features.ends_misfit_px = abs(straighter.step_px + other.step_px)
