"""Group matching: a pose is refitted against the whole free outline of two assemblies, unless they overlap."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from archive_restore.geometry.poses import Pose, invert
from archive_restore.matching.contacts import find_contacts, near_pairs
from archive_restore.matching.fitting import grow_seam
from archive_restore.matching.outlines import Layout, Outlines

VETOED = -np.inf  # the score of a pose in which the two sides overlap
UNCOUNTED_OVERLAP_PX = 1.0
BEVEL_PX = 4.0  # paper tears on a slant, so true neighbours overlap by up to this much

# Overlap beyond a bevel is summed over nodes. Before refitting, the veto only spares the work on a pose that is far
# past what refitting can mend, so it allows much, and more where more nodes are in contact.
ROUGH_OVERLAP_ALLOWANCE_PX = 150
ROUGH_OVERLAP_PX_PER_CONTACT = 3
# After refitting it allows little, and more for a better seam.
OVERLAP_ALLOWANCE_PX = 30
OVERLAP_PX_PER_SCORE = 2


class Overlap(NamedTuple):
    shallow_px: float  # summed over nodes, up to a bevel
    deep_px: float  # summed over nodes, beyond a bevel
    deepest_px: float


class GroupFit(NamedTuple):
    pose: Pose  # takes the moving assembly into the fixed one
    gap_px: float
    pairs: np.ndarray  # (pairs, 2): each fixed fragment and moving fragment that are near each other
    contacts: np.ndarray  # of the moving nodes
    reverse_contacts: np.ndarray  # of the fixed nodes
    score: float  # or `VETOED`


@njit(cache=True)
def measure_overlap(contacts: np.ndarray, reverse_contacts: np.ndarray) -> Overlap:
    """From the contacts of both sides, since a spike of either may reach into the other."""
    shallow_px = deep_px = deepest_px = 0.0
    for side in (contacts, reverse_contacts):
        for contact in side:
            shallow_px += min(max(contact.depth - UNCOUNTED_OVERLAP_PX, 0.0), BEVEL_PX)
            deep_px += max(contact.depth - BEVEL_PX, 0.0)
            deepest_px = max(deepest_px, contact.depth)
    return Overlap(shallow_px, deep_px, deepest_px)


@njit(cache=True)
def _is_past_mending(contacts: np.ndarray) -> bool:
    allowed_px = ROUGH_OVERLAP_ALLOWANCE_PX + ROUGH_OVERLAP_PX_PER_CONTACT * len(contacts)
    return measure_overlap(contacts, contacts[:0]).deep_px > allowed_px


@njit(cache=True)
def _overlaps_too_much(contacts: np.ndarray, reverse_contacts: np.ndarray, score: float) -> bool:
    allowed_px = OVERLAP_ALLOWANCE_PX + OVERLAP_PX_PER_SCORE * max(score, 0.0)
    return measure_overlap(contacts, reverse_contacts).deep_px > allowed_px


@njit(cache=True)
def fit_groups(
    outlines: Outlines, layout: Layout, fixed: np.ndarray, moving: np.ndarray, pose: Pose, overlap_veto: bool
) -> GroupFit:
    """Refits `pose`, which takes the assembly of the `moving` fragments into that of the `fixed` ones."""
    pairs = near_pairs(outlines, layout, fixed, moving, pose)
    contacts = find_contacts(outlines, layout, pairs, pose, 0.0, True)
    if overlap_veto and _is_past_mending(contacts):
        return GroupFit(pose, 0.0, pairs, contacts, contacts, VETOED)
    seam = grow_seam(outlines, layout, pairs, pose, contacts)
    reverse_contacts = find_contacts(outlines, layout, pairs[:, ::-1].copy(), invert(seam.pose), seam.gap_px, True)
    is_vetoed = overlap_veto and _overlaps_too_much(seam.contacts, reverse_contacts, seam.score)
    score = VETOED if is_vetoed else seam.score
    return GroupFit(seam.pose, seam.gap_px, pairs, seam.contacts, reverse_contacts, score)
