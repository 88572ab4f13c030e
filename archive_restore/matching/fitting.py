"""Pose fitting: robust point-to-line ICP grows a rough pose along the seam."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from archive_restore.geometry.poses import Pose, compose
from archive_restore.matching.contacts import find_contacts
from archive_restore.matching.outlines import Layout, Outlines

# A seam's score.
NEUTRAL_SIMILARITY = 0.2  # a node that is less like its partner than this counts against the seam
HALVING_MISFIT_PX = 2.0  # a node that misses by this much counts half
HARMLESS_OVERLAP_PX = 2.0
OVERLAP_COST_PER_PX = 0.2  # for a node outside the seam that lies deeper than that
MOST_COUNTED_OVERLAP_PX = 6.0
LEAST_SCORE = 0.6  # a fit that scores less is no seam

# How hard a contact pulls.
OVERLAP_LENIENCE = 1.3  # edges lose more than they gain, so a gap is taken for an outlier sooner than an overlap
LEAST_PULL = 0.05  # so that shape alone can close a seam
LEAST_LENGTHWISE_SHARE = 0.002  # of the pull across the seam
LENGTHWISE_SHARE = 0.06  # more, for sharp and similar descriptors

# The iteration.
ROBUST_SCALES_PX = (2.5, 1.3)  # the misfit at which a contact starts to count as an outlier: first wide, then narrow
STEPS_PER_SCALE = 4
CONVERGED_PX = 0.4
LEVER_PX = 30.0  # a rotation is measured by how far it moves a point at this distance
DAMPING = 1e-3  # keeps the equations solvable where a seam leaves the pose free
UNKNOWNS = 4
X, Y, ROTATION, GAP, RIGHT_HAND_SIDE = range(UNKNOWNS + 1)  # the columns of the normal equations


class GrownSeam(NamedTuple):
    pose: Pose
    gap_px: float  # beyond the wear of the two sides
    contacts: np.ndarray
    score: float


class _Step(NamedTuple):
    pose: Pose
    widening_px: float  # what it adds to the gap
    moved_px: float  # roughly


@njit(cache=True, inline="always")
def contact_score(contact: np.record) -> float:
    """What one contact adds to a seam's score."""
    if contact.seam:
        return (contact.similarity - NEUTRAL_SIMILARITY) / (1 + (contact.depth / HALVING_MISFIT_PX) ** 2)
    if contact.depth > HARMLESS_OVERLAP_PX:
        return -OVERLAP_COST_PER_PX * min(contact.depth - HARMLESS_OVERLAP_PX, MOST_COUNTED_OVERLAP_PX)
    return 0.0


@njit(cache=True, inline="always")
def robust_weights(contact: np.record, scale_px: float) -> tuple[float, float]:
    """How hard a contact of a seam pulls across the seam, and along it. The weighting is Geman and McClure's."""
    misfit = contact.depth / (scale_px if contact.depth < 0 else OVERLAP_LENIENCE * scale_px)
    likeness = max(contact.similarity, 0.0)
    across = (LEAST_PULL + likeness) / (1 + misfit * misfit) ** 2
    lengthwise = across * (LEAST_LENGTHWISE_SHARE + LENGTHWISE_SHARE * contact.sharpness * likeness)
    return across, lengthwise


@njit(cache=True, inline="always")
def lever(arm: complex, direction: complex) -> float:
    """How far in `direction` the end of `arm` moves, for each unit of rotation about its start."""
    return (arm.conjugate() * direction).imag / LEVER_PX


@njit(cache=True, fastmath=True)
def _seam_centre(contacts: np.ndarray) -> complex:
    total = 0j
    count = 1e-9
    for contact in contacts:
        if contact.seam:
            total += contact.place
            count += 1
    return total / count


@njit(cache=True, fastmath=True)
def _normal_equations(
    contacts: np.ndarray, centre: complex, scale_px: float, gap_px: float, gap_spread_px: float
) -> np.ndarray:
    """Each contact asks to close its depth across the seam and its slip along it. A prior draws the gap to nothing."""
    system = np.zeros((UNKNOWNS, UNKNOWNS + 1))
    system[X, X] = system[Y, Y] = system[ROTATION, ROTATION] = DAMPING
    system[GAP, GAP] = 1 / (gap_spread_px**2 + 1e-12)
    system[GAP, RIGHT_HAND_SIDE] = -gap_px * system[GAP, GAP]
    for contact in contacts:
        if not contact.seam:
            continue
        across, lengthwise = robust_weights(contact, scale_px)
        for direction, weight, gap_share, wanted_px in (
            (contact.normal, across, 1.0, -contact.depth),
            (-1j * contact.normal, lengthwise, 0.0, contact.slip),
        ):
            equation = (direction.real, direction.imag, lever(contact.place - centre, direction), gap_share, wanted_px)
            for i in range(UNKNOWNS):
                for j in range(UNKNOWNS + 1):
                    system[i, j] += weight * equation[i] * equation[j]
    return system


@njit(cache=True, fastmath=True)
def _eliminate(system: np.ndarray) -> None:
    """Gauss-Jordan elimination down to the diagonal. The system is positive definite, so it needs no pivoting."""
    for i in range(UNKNOWNS):
        for other in range(UNKNOWNS):
            if other != i:
                share = system[other, i] / system[i, i]
                for j in range(UNKNOWNS + 1):
                    system[other, j] -= share * system[i, j]


@njit(cache=True, fastmath=True)
def _closing_step(contacts: np.ndarray, scale_px: float, gap_px: float, gap_spread_px: float) -> _Step:
    """One Gauss-Newton step that closes the seam, turning about its centre."""
    centre = _seam_centre(contacts)
    system = _normal_equations(contacts, centre, scale_px, gap_px, gap_spread_px)
    _eliminate(system)
    x = system[X, RIGHT_HAND_SIDE] / system[X, X]
    y = system[Y, RIGHT_HAND_SIDE] / system[Y, Y]
    rotation_px = system[ROTATION, RIGHT_HAND_SIDE] / system[ROTATION, ROTATION]
    widening_px = system[GAP, RIGHT_HAND_SIDE] / system[GAP, GAP]
    rotation = np.exp(1j * rotation_px / LEVER_PX)
    translation = centre - rotation * centre + complex(x, y)
    return _Step((rotation, translation), widening_px, abs(x) + abs(y) + 2 * abs(rotation_px))


@njit(cache=True)
def grow_seam(outlines: Outlines, layout: Layout, pairs: np.ndarray, pose: Pose, contacts: np.ndarray) -> GrownSeam:
    """Refits `pose`, which takes the assembly of each b of `pairs` into that of its a, along their free outlines.

    `contacts` are the free ones in that pose, with no gap.
    """
    gap_px = 0.0
    for scale_px in ROBUST_SCALES_PX:
        for _ in range(STEPS_PER_SCALE):
            step = _closing_step(contacts, scale_px, gap_px, outlines.gap_spread_px)
            pose = compose(step.pose, pose)
            gap_px += step.widening_px
            contacts = find_contacts(outlines, layout, pairs, pose, gap_px, True)
            if step.moved_px < CONVERGED_PX:
                break
    score = 0.0
    for contact in contacts:
        score += contact_score(contact)
    return GrownSeam(pose, gap_px, contacts, score)
