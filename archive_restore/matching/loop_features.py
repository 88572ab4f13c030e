"""Measures `LOOP_FEATURES`: whether a third piece bears a doubtful seam out.

Two open seams of one assembly, the hub, each lay a piece against it. If both are true and those pieces then meet, they
must fit each other too. Two false seams hardly ever make a third that fits, however worn the edges are.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from archive_restore.geometry.poses import compose, flipped, invert
from archive_restore.matching.contacts import find_contacts
from archive_restore.matching.feature_schema import LOOP_FEATURES
from archive_restore.matching.feature_table import record_type
from archive_restore.matching.fitting import contact_score, grow_seam
from archive_restore.matching.group_fitting import measure_overlap
from archive_restore.matching.outlines import Layout, Outlines, assembly_pose
from archive_restore.matching.seams import SHORTEST_SEAM_NODES

LOOP_RECORD = record_type(LOOP_FEATURES)
NO_SUPPORT = -8.0  # of a seam that has been looked at, and lies on no loop
LEAST_JOINT_LOG_ODDS = -9.0  # two seams that are less likely together are not tried
MOST_PARTNER_LOG_ODDS = 3.0
MOST_ROUGH_OVERLAP_PX = 60.0  # beyond a bevel, summed over nodes: more, and the two pieces claim one place
TELLING_GAIN = 2.0  # a loop that adds this much is counted

# An open seam as one of its two assemblies sees it.
_SPOKE = np.dtype(
    [
        ("row", "i8"),
        ("hub", "i8"),
        ("a", "i8"),  # the fragment of the hub
        ("b", "i8"),  # the one that is laid against it
        ("rotation", "c16"),  # with the translation, takes b's assembly into the hub's frame
        ("translation", "c16"),
        ("centre", "c16"),  # of b, in that frame
        ("log_odds", "f8"),
        ("is_new", "?"),
    ],
    align=True,
)


def _spokes(
    outlines: Outlines, layout: Layout, hypotheses: np.ndarray, log_odds: np.ndarray, is_new: np.ndarray
) -> np.ndarray:
    """Of `_SPOKE`, two for each seam, sorted by hub and then the likeliest first."""
    both = np.concatenate([hypotheses, flipped(hypotheses)])
    a = both["a"]
    b = both["b"]
    spokes = np.empty(len(both), _SPOKE)
    spokes["row"] = np.tile(np.arange(len(hypotheses)), 2)
    spokes["hub"] = layout.assembly_of[a]
    spokes["a"] = a
    spokes["b"] = b
    spokes["rotation"], spokes["translation"] = assembly_pose(layout, a, b, (both["rotation"], both["translation"]))
    centres = layout.rotations[b] * outlines.centres[b] + layout.translations[b]
    spokes["centre"] = spokes["rotation"] * centres + spokes["translation"]
    spokes["log_odds"] = log_odds[spokes["row"]]
    spokes["is_new"] = is_new[spokes["row"]]
    return spokes[np.lexsort((-spokes["log_odds"], spokes["hub"]))]


@njit(cache=True)
def _lie_side_by_side(outlines: Outlines, layout: Layout, first: np.record, second: np.record) -> bool:
    """Whether the pieces that two spokes lay against the hub face each other, and do not claim one place."""
    if abs(first.centre - second.centre) > outlines.radii[first.b] + outlines.radii[second.b]:
        return False
    pose = compose(invert((first.rotation, first.translation)), (second.rotation, second.translation))
    contacts = find_contacts(outlines, layout, np.array([[first.b, second.b]]), pose, 0.0, True)
    facing = 0
    for contact in contacts:
        facing += contact.facing
    return facing >= SHORTEST_SEAM_NODES and measure_overlap(contacts, contacts[:0]).deep_px < MOST_ROUGH_OVERLAP_PX


@njit(cache=True)
def _fitted(outlines: Outlines, layout: Layout, pairs: np.ndarray, spoke: np.record) -> np.ndarray:
    """The contacts of a spoke's piece, once it has been refitted along these pairs."""
    pose = (spoke.rotation, spoke.translation)
    return grow_seam(outlines, layout, pairs, pose, find_contacts(outlines, layout, pairs, pose, 0.0, True)).contacts


@njit(cache=True)
def _total_score(contacts: np.ndarray) -> float:
    score = 0.0
    for contact in contacts:
        score += contact_score(contact)
    return score


@njit(cache=True)
def _fitted_into_corner(outlines: Outlines, layout: Layout, first: np.record, second: np.record) -> np.ndarray:
    """The contacts of the second piece with the hub (pair 0) and the first piece (pair 1), laid there for now."""
    before = (layout.rotations[first.b], layout.translations[first.b])
    layout.rotations[first.b], layout.translations[first.b] = compose((first.rotation, first.translation), before)
    contacts = _fitted(outlines, layout, np.array([[second.a, second.b], [first.b, second.b]]), second)
    layout.rotations[first.b], layout.translations[first.b] = before
    return contacts


@njit(cache=True)
def _credit(features: np.record, partner: np.record, gain: float, contacts: np.ndarray) -> None:
    """Notes a loop in the features of one of its two open seams."""
    if gain >= TELLING_GAIN:
        features.loop_count += 1
    support = gain + min(partner.log_odds, MOST_PARTNER_LOG_ODDS)
    if gain <= 0 or support <= features.loop_support:
        return
    length = total_similarity = 1e-9
    for contact in contacts:
        if contact.seam and contact.pair == 1:
            length += 1
            total_similarity += contact.similarity
    features.loop_support = support
    features.loop_gain = gain
    features.loop_similarity = total_similarity / length


@njit(cache=True)
def _try_corners(outlines: Outlines, layout: Layout, spokes: np.ndarray, features: np.ndarray) -> None:
    """Of each two spokes of a hub, the likelier stays as it lies and the other is refitted."""
    hub_start = 0
    for later in range(len(spokes)):
        second = spokes[later]
        if second.hub != spokes[hub_start].hub:
            hub_start = later
        score_alone = np.nan
        for earlier in range(hub_start, later):
            first = spokes[earlier]
            if first.log_odds + second.log_odds < LEAST_JOINT_LOG_ODDS:
                break
            is_due = (first.is_new or second.is_new) and layout.assembly_of[first.b] != layout.assembly_of[second.b]
            if not (is_due and _lie_side_by_side(outlines, layout, first, second)):
                continue
            if np.isnan(score_alone):
                score_alone = _total_score(_fitted(outlines, layout, np.array([[second.a, second.b]]), second))
            contacts = _fitted_into_corner(outlines, layout, first, second)
            gain = _total_score(contacts) - score_alone
            _credit(features[first.row], second, gain, contacts)
            _credit(features[second.row], first, gain, contacts)


def measure_loops(
    outlines: Outlines, layout: Layout, hypotheses: np.ndarray, log_odds: np.ndarray, features: np.ndarray
) -> None:
    """Updates `features`, a `LOOP_RECORD` for each seam. They are NaN if it is new; two old seams are not tried again.

    `log_odds` are of each seam by itself.
    """
    is_new = np.isnan(features["loop_support"])
    features[is_new] = 0
    features["loop_support"][is_new] = NO_SUPPORT
    _try_corners(outlines, layout, _spokes(outlines, layout, hypotheses, log_odds, is_new), features)
