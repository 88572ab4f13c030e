"""The cheap evidence for a seam between two assemblies: what the join classifier reads."""

from __future__ import annotations

import numpy as np
from numba import njit

from archive_restore.geometry.ribbon import POINT_STEP_PX, POINTS_PER_NODE
from archive_restore.matching.contacts import along, similarity
from archive_restore.matching.fitting import worth
from archive_restore.matching.outlines import Layout, Outlines

BEVEL_PX = 4.0  # paper tears on a slant, so true neighbours overlap by up to this much


@njit(cache=True)
def overlap(contacts: np.ndarray, reverse: np.ndarray) -> tuple[float, float, float]:
    """Summed depths of overlap, shallow and beyond a bevel, and the greatest depth; from both sides' contacts."""
    shallow = deep = deepest = 0.0
    for side in (contacts, reverse):
        for contact in side:
            shallow += min(max(contact.depth - 1, 0.0), BEVEL_PX)
            deep += max(contact.depth - BEVEL_PX, 0.0)
            deepest = max(deepest, contact.depth)
    return shallow, deep, deepest


@njit(cache=True, fastmath=True)
def _shape_and_colour(outlines: Outlines, pairs: np.ndarray, contacts: np.ndarray) -> tuple[float, ...]:
    """How alike the two sides of a seam are, and how little that says where the edge is plain and straight."""
    starts, points, colours = outlines.starts, outlines.points, outlines.colours
    count, normal = 1e-9, 0j
    wiggle = straight = shape = slid = itself = edge = inner = agreement = contrast = red = green = blue = 0.0
    slope_a = slope_b = slopes_alike = slopes = 0.0
    for contact in contacts:
        if not contact.seam:
            continue
        a, b = pairs[contact.pair, 0], pairs[contact.pair, 1]
        i, j = contact.point, POINTS_PER_NODE * contact.node
        i0 = along(i, -3, POINTS_PER_NODE * starts[a], POINTS_PER_NODE * starts[a + 1])
        i1 = along(i, 3, POINTS_PER_NODE * starts[a], POINTS_PER_NODE * starts[a + 1])
        j0 = along(j, 3, POINTS_PER_NODE * starts[b], POINTS_PER_NODE * starts[b + 1])
        j1 = along(j, -3, POINTS_PER_NODE * starts[b], POINTS_PER_NODE * starts[b + 1])
        bulge_a = ((points[i] - points[i0]) * (points[i1] - points[i]).conjugate()).imag / 36
        bulge_b = ((points[j] - points[j0]) * (points[j1] - points[j]).conjugate()).imag / 36
        count, normal = count + 1, normal + contact.normal
        wiggle += (bulge_a**2 + bulge_b**2) / 2
        shape += bulge_a * bulge_b
        straight += abs(bulge_a) + abs(bulge_b) < 0.15
        for steps in (-4, 4):
            other = along(contact.partner, steps, starts[a], starts[a + 1])
            slid += similarity(outlines.descriptors, outlines.signs, contact.node, other) / 2
        itself += similarity(outlines.descriptors, outlines.signs, contact.node, contact.node)
        for c in range(3):
            edge += np.log1p(abs(float(colours[i, c]) - float(colours[j, c]))) / 3
            inner += np.log1p(abs(float(colours[i, c + 3]) - float(colours[j, c + 3]))) / 3
            rise_a, rise_b = (
                float(colours[i1, c]) - float(colours[i0, c]),
                float(colours[j1, c]) - float(colours[j0, c]),
            )
            rise_a, rise_b = rise_a / np.sqrt(abs(rise_a) + 4), rise_b / np.sqrt(abs(rise_b) + 4)
            agreement, contrast = agreement + rise_a * rise_b, contrast + (rise_a**2 + rise_b**2) / 2
        # A picture that goes on across the seam slopes the same way on both sides. Two mirror images, such as a print
        # and its offset, match as well along their borders, but slope towards the seam alike.
        rise_a, rise_b = float(colours[i, 1]) - float(colours[i, 4]), float(colours[j, 1]) - float(colours[j, 4])
        rise_a, rise_b = rise_a / np.sqrt(abs(rise_a) + 4), rise_b / np.sqrt(abs(rise_b) + 4)
        slope_a, slope_b = slope_a + rise_a, slope_b + rise_b
        slopes_alike, slopes = slopes_alike + rise_a * rise_b, slopes + (rise_a**2 + rise_b**2) / 2
        red += min(max(float(colours[i, 3]) - float(colours[j, 3]), -30.0), 30.0)
        green += min(max(float(colours[i, 4]) - float(colours[j, 4]), -30.0), 30.0)
        blue += min(max(float(colours[i, 5]) - float(colours[j, 5]), -30.0), 30.0)
    return (
        1 - abs(normal) / count, wiggle / count, straight / count, shape / (wiggle + 1e-3), slid / count,
        itself / count, edge / count, inner / count, (abs(red) + abs(green) + abs(blue)) / count,
        agreement / (contrast + 1), contrast / count,
        (slopes_alike - slope_a * slope_b / count) / (slopes - (slope_a**2 + slope_b**2) / (2 * count) + 0.5),
    )  # fmt: skip


@njit(cache=True)
def measure_seam(
    outlines: Outlines, layout: Layout, pairs: np.ndarray, contacts: np.ndarray, reverse: np.ndarray
) -> list[float]:
    """The values of `SEAM_FEATURES`, in their order."""
    scores, lengths = np.zeros(len(pairs)), np.zeros(len(pairs))
    n, last_node, last_depth = 1e-9, -9, 0.0
    alike = squares = strong = weak = tight = close = misfit = change = gaps = sharpness = slip = 0.0
    for contact in contacts:
        scores[contact.pair] += worth(contact)
        gaps += contact.facing and contact.depth < -2.5
        if contact.seam:
            n += 1
            lengths[contact.pair] += 1
            alike, squares = alike + contact.similarity, squares + contact.similarity**2
            strong, weak = strong + (contact.similarity > 0.65), weak + (contact.similarity < 0.25)
            tight, close = tight + (abs(contact.depth) < 0.4), close + (abs(contact.depth) < 1.2)
            misfit += min(abs(contact.depth), 2.0)
            change += min(abs(contact.depth - last_depth), 1.5) if contact.node == last_node + 1 else 0
            sharpness, slip = sharpness + contact.sharpness, slip + contact.sharpness * contact.slip
            last_node, last_depth = contact.node, contact.depth
    touching = score = best = closed = usual_alike = usual_misfit = share = 0.0
    worst = np.inf
    for pair in range(len(pairs)):
        score += scores[pair]
        if lengths[pair] >= 3:
            touching, best, worst = touching + 1, max(best, scores[pair]), min(worst, scores[pair] / lengths[pair])
            for f in pairs[pair]:
                closed += layout.seam_quality[f, 0]
                usual_alike += layout.seam_quality[f, 1]
                usual_misfit += layout.seam_quality[f, 2]
                share = max(share, lengths[pair] / (outlines.starts[f + 1] - outlines.starts[f]))
    shallow, deep, deepest = overlap(contacts, reverse)
    bend, wiggle, straight, shape, slid, itself, edge, inner, bias, agreement, contrast, reflection = _shape_and_colour(
        outlines, pairs, contacts
    )
    return [
        score, n, score / n, alike / n, squares / n - (alike / n) ** 2, strong,
        weak / n, tight / n, close / n, misfit / n, change / n,
        gaps / (n + gaps), gaps, shallow / n, deep, deepest,
        bend, wiggle, straight, shape, sharpness / n, abs(slip) / (sharpness + 0.1),
        slid, itself, edge, inner, bias,
        agreement, contrast, reflection, touching, score - best, min(worst, 1.0),
        alike / n - usual_alike / closed if closed else np.nan,
        misfit / n - usual_misfit / closed if closed else np.nan,
        share,
    ]  # fmt: skip


@njit(cache=True, fastmath=True)
def _stroke(outlines: Outlines, fragment: int, point: int) -> tuple[float, float]:
    """How fast the brightness changes along an outline, and how far along it a line moves for each pixel out."""
    first, end = POINTS_PER_NODE * outlines.starts[fragment], POINTS_PER_NODE * outlines.starts[fragment + 1]
    product, square, rise_here = 0.0, 8.0, 0.0
    for step in range(-2, 3):
        here = outlines.colours[along(point, step, first, end)]
        behind = outlines.colours[along(point, step - 1, first, end)]
        ahead = outlines.colours[along(point, step + 1, first, end)]
        rise = (float(ahead[1]) + float(ahead[4]) - float(behind[1]) - float(behind[4])) / 8
        product, square = product + rise * (float(here[1]) - float(here[4])) / 2.4, square + rise * rise
        rise_here = rise if step == 0 else rise_here
    return rise_here / np.sqrt(abs(rise_here) + 1), min(max(-product / square, -2.0), 2.0)


@njit(cache=True, fastmath=True)
def measure_gap(
    outlines: Outlines, layout: Layout, pairs: np.ndarray, contacts: np.ndarray, gap_px: float
) -> list[float]:
    """The first of `GAP_FEATURES`: each painted line is carried across the gap in its own direction."""
    total = count = agreement = strength = 1e-9
    for contact in contacts:
        if contact.seam:
            a, b = pairs[contact.pair, 0], pairs[contact.pair, 1]
            width_px = gap_px + layout.wear_px[a] + layout.wear_px[b] - contact.depth
            rise, slant = _stroke(outlines, b, POINTS_PER_NODE * contact.node)
            first, end = POINTS_PER_NODE * outlines.starts[a], POINTS_PER_NODE * outlines.starts[a + 1]
            landing = along(contact.point, -round(slant * (max(width_px, 0) + 3.6) / POINT_STEP_PX), first, end)
            other = -_stroke(outlines, a, landing)[0]
            total, count = total + width_px, count + 1
            agreement, strength = agreement + rise * other, strength + (rise**2 + other**2) / 2
    return [total / count, agreement / (strength + 2), strength / count]
