"""Measures `SEAM_FEATURES`. Each function here writes a few of them, by name, into the record of one seam."""

from __future__ import annotations

import numpy as np
from numba import njit

from archive_restore.geometry.ribbon import POINT_STEP_PX, POINTS_PER_NODE
from archive_restore.matching.colour_features import CHORD_POINTS, measure_colours
from archive_restore.matching.contacts import similarity
from archive_restore.matching.end_features import measure_ends
from archive_restore.matching.feature_schema import SEAM_FEATURES
from archive_restore.matching.feature_table import record_type
from archive_restore.matching.fitting import contact_score
from archive_restore.matching.group_fitting import GroupFit, measure_overlap
from archive_restore.matching.outlines import Layout, Outlines, along
from archive_restore.matching.seams import SHORTEST_SEAM_NODES

SEAM_RECORD = record_type(SEAM_FEATURES)

# These numbers define the features, so trained trees hold only for the values that they were trained with.
STRONG_SIMILARITY = 0.65
WEAK_SIMILARITY = 0.25
TIGHT_PX = 0.4
CLOSE_PX = 1.2
GAP_PX = 2.5
MOST_MISFIT_PX = 2.0  # so that one bite out of an edge does not swamp the mean
MOST_MISFIT_CHANGE_PX = 1.5
STRAIGHT_BULGE = 0.15  # of both sides together
SLID_NODES = 4
# Added to denominators, so that a seam with nothing to go by gives 0.
LEAST_WIGGLE = 1e-3
LEAST_SHARPNESS = 0.1


@njit(cache=True)
def _length(contacts: np.ndarray) -> float:
    """The seam's number of nodes, and a trace more, so that it can be divided by."""
    length = 1e-9
    for contact in contacts:
        if contact.seam:
            length += 1
    return length


@njit(cache=True)
def _measure_similarity(contacts: np.ndarray, length: float, features: np.record) -> float:
    """Returns the mean similarity."""
    total = squares = strong = weak = 0.0
    for contact in contacts:
        if contact.seam:
            total += contact.similarity
            squares += contact.similarity**2
            if contact.similarity > STRONG_SIMILARITY:
                strong += 1
            if contact.similarity < WEAK_SIMILARITY:
                weak += 1
    mean = total / length
    features.similarity = mean
    features.similarity_spread = squares / length - mean**2
    features.strong_nodes = strong
    features.weak_share = weak / length
    return mean


@njit(cache=True)
def _measure_misfit(contacts: np.ndarray, length: float, features: np.record) -> float:
    """Returns the mean misfit."""
    tight = close = total_px = change_px = last_depth = 0.0
    next_node = -1
    for contact in contacts:
        if not contact.seam:
            continue
        misfit_px = abs(contact.depth)
        total_px += min(misfit_px, MOST_MISFIT_PX)
        if misfit_px < TIGHT_PX:
            tight += 1
        if misfit_px < CLOSE_PX:
            close += 1
        if contact.node == next_node:
            change_px += min(abs(contact.depth - last_depth), MOST_MISFIT_CHANGE_PX)
        next_node = contact.node + 1
        last_depth = contact.depth
    features.tight_share = tight / length
    features.close_share = close / length
    features.misfit_px = total_px / length
    features.misfit_change_px = change_px / length
    return total_px / length


@njit(cache=True)
def _measure_gaps_and_overlap(fit: GroupFit, length: float, features: np.record) -> None:
    gap_nodes = 0.0
    for contact in fit.contacts:
        if contact.facing and contact.depth < -GAP_PX:
            gap_nodes += 1
    features.gap_share = gap_nodes / (length + gap_nodes)
    features.gap_nodes = gap_nodes
    overlap = measure_overlap(fit.contacts, fit.reverse_contacts)
    features.shallow_overlap = overlap.shallow_px / length
    features.deep_overlap = overlap.deep_px
    features.deepest_px = overlap.deepest_px


@njit(cache=True, inline="always")
def _bulge(points: np.ndarray, point: int, steps: int, first_node: int, end_node: int) -> float:
    """About the sine of the angle by which an outline turns at a point, going `steps` points at a time."""
    behind = along(point, -steps, POINTS_PER_NODE * first_node, POINTS_PER_NODE * end_node)
    ahead = along(point, steps, POINTS_PER_NODE * first_node, POINTS_PER_NODE * end_node)
    turn = (points[point] - points[behind]) * (points[ahead] - points[point]).conjugate()
    return turn.imag / (CHORD_POINTS * POINT_STEP_PX) ** 2


@njit(cache=True, fastmath=True)
def _measure_shape(outlines: Outlines, contacts: np.ndarray, length: float, features: np.record) -> None:
    starts = outlines.starts
    points = outlines.points
    normal_sum = 0j
    wiggle = agreement = straight = 0.0
    for contact in contacts:
        if not contact.seam:
            continue
        # The two outlines run opposite ways, so b's is walked backwards.
        point_b = POINTS_PER_NODE * contact.node
        bulge_a = _bulge(points, contact.point, CHORD_POINTS, starts[contact.a], starts[contact.a + 1])
        bulge_b = _bulge(points, point_b, -CHORD_POINTS, starts[contact.b], starts[contact.b + 1])
        normal_sum += contact.normal
        wiggle += (bulge_a**2 + bulge_b**2) / 2
        agreement += bulge_a * bulge_b
        if abs(bulge_a) + abs(bulge_b) < STRAIGHT_BULGE:
            straight += 1
    features.bend = 1 - abs(normal_sum) / length
    features.wiggle = wiggle / length
    features.straight_share = straight / length
    features.shape_agreement = agreement / (wiggle + LEAST_WIGGLE)


@njit(cache=True)
def _measure_slip(contacts: np.ndarray, length: float, features: np.record) -> None:
    sharpness = weighted_slip_px = 0.0
    for contact in contacts:
        if contact.seam:
            sharpness += contact.sharpness
            weighted_slip_px += contact.sharpness * contact.slip
    features.sharpness = sharpness / length
    features.slip_px = abs(weighted_slip_px) / (sharpness + LEAST_SHARPNESS)


@njit(cache=True, fastmath=True)
def _measure_plainness(outlines: Outlines, contacts: np.ndarray, length: float, features: np.record) -> None:
    """How little the similarity says: a plain, straight edge is as like the wrong nodes as the right ones."""
    starts = outlines.starts
    descriptors = outlines.descriptors
    signs = outlines.signs
    slid = itself = 0.0
    for contact in contacts:
        if not contact.seam:
            continue
        for steps in (-SLID_NODES, SLID_NODES):
            other = along(contact.partner, steps, starts[contact.a], starts[contact.a + 1])
            slid += similarity(descriptors, signs, contact.node, other) / 2
        itself += similarity(descriptors, signs, contact.node, contact.node)
    features.slid_similarity = slid / length
    features.self_similarity = itself / length


@njit(cache=True)
def _totals_by_pair(fit: GroupFit) -> tuple[np.ndarray, np.ndarray]:
    """The score and the length of each pair's part of the seam."""
    scores = np.zeros(len(fit.pairs))
    lengths = np.zeros(len(fit.pairs))
    for contact in fit.contacts:
        scores[contact.pair] += contact_score(contact)
        if contact.seam:
            lengths[contact.pair] += 1
    return scores, lengths


@njit(cache=True)
def _measure_scores(scores: np.ndarray, lengths: np.ndarray, length: float, features: np.record) -> None:
    score = touching_pairs = best_score = 0.0
    worst_per_node = 1.0
    for pair in range(len(scores)):
        score += scores[pair]
        if lengths[pair] >= SHORTEST_SEAM_NODES:
            touching_pairs += 1
            best_score = max(best_score, scores[pair])
            worst_per_node = min(worst_per_node, scores[pair] / lengths[pair])
    features.score = score
    features.score_per_node = score / length
    features.pairs = touching_pairs
    features.other_pairs_score = score - best_score
    features.worst_pair_score = worst_per_node


@njit(cache=True)
def _measure_outline_share(starts: np.ndarray, pairs: np.ndarray, lengths: np.ndarray, features: np.record) -> None:
    share = 0.0
    for pair in range(len(pairs)):
        if lengths[pair] >= SHORTEST_SEAM_NODES:
            for fragment in pairs[pair]:
                share = max(share, lengths[pair] / (starts[fragment + 1] - starts[fragment]))
    features.outline_share = share


@njit(cache=True)
def _usual_quality(seam_quality: np.ndarray, pairs: np.ndarray, lengths: np.ndarray) -> tuple[float, float]:
    """The mean similarity and misfit in the closed seams of the fragments that touch; NaN if they have none."""
    nodes = total_similarity = total_misfit_px = 0.0
    for pair in range(len(pairs)):
        if lengths[pair] >= SHORTEST_SEAM_NODES:
            for fragment in pairs[pair]:
                nodes += seam_quality[fragment].nodes
                total_similarity += seam_quality[fragment].similarity
                total_misfit_px += seam_quality[fragment].misfit_px
    if nodes == 0:
        return np.nan, np.nan
    return total_similarity / nodes, total_misfit_px / nodes


@njit(cache=True)
def measure_seam(outlines: Outlines, layout: Layout, fit: GroupFit, features: np.record) -> None:
    """Fills in `features`, a `SEAM_RECORD`."""
    contacts = fit.contacts
    length = _length(contacts)
    features.length = length
    mean_similarity = _measure_similarity(contacts, length, features)
    mean_misfit_px = _measure_misfit(contacts, length, features)
    _measure_gaps_and_overlap(fit, length, features)
    _measure_shape(outlines, contacts, length, features)
    _measure_slip(contacts, length, features)
    _measure_plainness(outlines, contacts, length, features)
    measure_colours(outlines, contacts, length, features)

    pair_scores, pair_lengths = _totals_by_pair(fit)
    _measure_scores(pair_scores, pair_lengths, length, features)
    measure_ends(outlines, layout, fit, pair_lengths.argmax(), features)
    _measure_outline_share(outlines.starts, fit.pairs, pair_lengths, features)
    usual_similarity, usual_misfit_px = _usual_quality(layout.seam_quality, fit.pairs, pair_lengths)
    features.similarity_over_usual = mean_similarity - usual_similarity
    features.misfit_over_usual = mean_misfit_px - usual_misfit_px
