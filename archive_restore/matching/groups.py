"""Group matching: a posed pair is refitted and weighed against the whole free outline of both its assemblies."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from archive_restore.geometry.poses import Pose, flipped, invert
from archive_restore.matching.contacts import find_contacts, near_pairs
from archive_restore.matching.feature_schema import COLUMN, FRESCO_FEATURES, TORN_FEATURES
from archive_restore.matching.fitting import LEAST_SCORE, SEED, grow_seam
from archive_restore.matching.outlines import Layout, Outlines, assembly_pose, pair_pose
from archive_restore.matching.reverse_sides import anchors, mirrored_pose
from archive_restore.matching.seam_features import measure_gap, measure_seam, overlap

SAME_POSE_PX = 4.0
SAME_POSE_ROTATION = 0.06
_TORN, _FRESCO = len(TORN_FEATURES), len(FRESCO_FEATURES)
_BOTH_SIDES = ("score", "similarity", "colour_agreement")


class Seams(NamedTuple):
    """Weighed seams, each between two assemblies."""

    seeds: np.ndarray  # of `SEED`: the pair that each was grown from, with the refitted pose
    features: np.ndarray  # (seams, FEATURES)
    lengths: np.ndarray  # (seams,)
    nodes: np.ndarray  # (sum of lengths, 2): the nodes that face each other


def keep_seams(seams: Seams, kept: np.ndarray) -> Seams:
    return Seams(
        seams.seeds[kept], seams.features[kept], seams.lengths[kept], seams.nodes[np.repeat(kept, seams.lengths)]
    )


@njit(cache=True)
def fit_groups(
    outlines: Outlines, layout: Layout, fixed: np.ndarray, moving: np.ndarray, pose: Pose, veto: bool
) -> tuple[Pose, float, np.ndarray, np.ndarray, np.ndarray, float]:
    """The refitted pose and gap, the near pairs, the contacts from both sides, and the score: -inf for a veto."""
    pairs = near_pairs(outlines, layout, fixed, moving, pose)
    contacts = find_contacts(outlines, layout, pairs, pose, 0.0, True)
    _, deep, _ = overlap(contacts, contacts[:0])
    if veto and deep > 150 + 3 * len(contacts):  # far past what refitting can mend
        return pose, 0.0, pairs, contacts, contacts, -np.inf
    pose, gap_px, contacts, score = grow_seam(outlines, layout, pairs, pose)
    reverse = find_contacts(outlines, layout, pairs[:, ::-1].copy(), invert(pose), gap_px, True)
    _, deep, _ = overlap(contacts, reverse)
    return pose, gap_px, pairs, contacts, reverse, -np.inf if veto and deep > 30 + 2 * max(score, 0.0) else score


@njit(cache=True)
def _weigh(
    outlines: Outlines, layout: Layout, seeds: np.ndarray, members: np.ndarray, bounds: np.ndarray, veto: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`seeds` come sorted by pair of assemblies, best first; `bounds` gives each one's two spans of `members`."""
    eroded, lengths = outlines.gap_spread_px > 0, np.zeros(len(seeds), np.int64)
    features = np.full((len(seeds), _FRESCO if eroded else _TORN), np.nan, np.float32)
    fitted, poses, nodes = seeds.copy(), [(0j, 0j, 0)][:0], [0][:0]
    for k in range(len(seeds)):
        seed = fitted[k]
        a, b, pose = seed.a, seed.b, assembly_pose(layout, seed.a, seed.b, (seed.rotation, seed.translation))
        if k and (
            layout.assembly_of[a] != layout.assembly_of[seeds[k - 1].a]
            or layout.assembly_of[b] != layout.assembly_of[seeds[k - 1].b]
        ):
            poses.clear()
        frame_b, repeated = (layout.rotations[b], layout.translations[b]), False
        place = frame_b[0] * seed.place + frame_b[1]
        for attempt in range(2):  # the same seam, reached from another pair, shows before refitting or after it
            for rotation, translation, first in poses:
                miss = abs((rotation - pose[0]) * place + translation - pose[1])
                if not repeated and abs(rotation - pose[0]) < SAME_POSE_ROTATION and miss < SAME_POSE_PX:
                    repeated, fitted[first].votes = True, fitted[first].votes + seed.votes
            if attempt or repeated:
                break
            fixed, moving = members[bounds[k, 0] : bounds[k, 1]], members[bounds[k, 2] : bounds[k, 3]]
            pose, gap_px, pairs, contacts, reverse, score = fit_groups(outlines, layout, fixed, moving, pose, veto)
        if not repeated and score >= LEAST_SCORE:
            poses.append((pose[0], pose[1], k))
            seed.rotation, seed.translation = pair_pose(layout, a, b, pose)
            seed.score = score
            for column, value in enumerate(measure_seam(outlines, layout, pairs, contacts, reverse)):
                features[k, column] = value
            if eroded:
                for column, value in enumerate(measure_gap(outlines, layout, pairs, contacts, gap_px)):
                    features[k, _TORN + column] = value
            for contact in contacts:
                if contact.seam:
                    nodes.append(contact.partner)
                    nodes.append(contact.node)
                    lengths[k] += 1
    return fitted, features, lengths, np.array(nodes).reshape(-1, 2)


def seed_pose(layout: Layout, seed: np.void) -> Pose:
    return assembly_pose(layout, int(seed["a"]), int(seed["b"]), (seed["rotation"], seed["translation"]))


def _weigh_backs(outlines: Outlines, layout: Layout, seams: Seams, veto: bool) -> np.ndarray:
    """Adds what the same seams look like from the other side, and returns which of them that side allows."""
    assembly_of, allowed, chosen = layout.assembly_of, np.ones(len(seams.seeds), bool), anchors(outlines, layout)
    ends = chosen[np.stack([seams.seeds["a"], seams.seeds["b"]], axis=1)]
    for row in np.flatnonzero((ends >= 0).all(1)):
        a, b = ends[row]
        if assembly_of[outlines.reverse_sides[a]] == assembly_of[b]:  # a piece cannot join its own back
            allowed[row] = False
            continue
        pose = mirrored_pose(outlines, layout, a, b, seed_pose(layout, seams.seeds[row]))
        fixed, moving = (
            np.flatnonzero(assembly_of == assembly_of[reverse_side])
            for reverse_side in outlines.reverse_sides[ends[row]]
        )
        _, _, pairs, contacts, reverse, score = fit_groups(outlines, layout, fixed, moving, pose, veto)
        allowed[row] = score > -np.inf
        if allowed[row] and contacts["seam"].any():
            values = measure_seam(outlines, layout, pairs, contacts, reverse)
            seams.features[row, [COLUMN[f"back_{name}"] for name in _BOTH_SIDES]] = [
                values[COLUMN[name]] for name in _BOTH_SIDES
            ]
    return allowed


def weigh_seams(outlines: Outlines, layout: Layout, seeds: np.ndarray, whole_groups: bool, veto: bool) -> Seams:
    """The distinct seams that these seeds stand for, less those that overlap or have no support."""
    assembly_of = layout.assembly_of
    sizes = np.bincount(assembly_of, minlength=len(assembly_of))
    rank = sizes * len(assembly_of) + np.arange(len(assembly_of))
    seeds = np.where(rank[assembly_of[seeds["a"]]] < rank[assembly_of[seeds["b"]]], flipped(seeds), seeds).astype(SEED)
    seeds = seeds[np.lexsort((-seeds["score"], assembly_of[seeds["b"]], assembly_of[seeds["a"]]))]
    ends = np.stack([seeds["a"], seeds["b"]], axis=1)
    if whole_groups:
        exposed = np.flatnonzero(np.logical_or.reduceat(layout.free, outlines.starts[:-1]))
        members = exposed[np.argsort(assembly_of[exposed], kind="stable")]
        first, last = (np.searchsorted(assembly_of[members], assembly_of[ends], side) for side in ("left", "right"))
    else:
        members, first, last = np.arange(len(assembly_of)), ends, ends + 1
    seams = Seams(*_weigh(outlines, layout, seeds, members, np.stack([first, last], axis=2).reshape(-1, 4), veto))
    seams.features[:, [COLUMN["larger_size"], COLUMN["smaller_size"]]] = sizes[assembly_of[ends]]
    seams = keep_seams(seams, seams.lengths > 0)
    # Votes are margins over the whole archive's runners-up: they speak for the rivals that this cluster does not hold.
    seams.features[:, COLUMN["votes"]] = seams.seeds["votes"]
    seams.features[:, COLUMN["votes_per_node"]] = seams.seeds["votes"] / seams.lengths
    return (
        keep_seams(seams, _weigh_backs(outlines, layout, seams, veto)) if (outlines.reverse_sides >= 0).any() else seams
    )


@njit(cache=True)
def _rival_scores(scores: np.ndarray, lengths: np.ndarray, nodes: np.ndarray, node_count: int) -> np.ndarray:
    best, second, rivals = np.zeros(node_count), np.zeros(node_count), np.zeros((len(scores), 2))
    seams = np.repeat(np.arange(len(scores)), lengths)
    for k, side in np.ndindex(nodes.shape):
        node, score = nodes[k, side], scores[seams[k]]
        if score != best[node]:
            best[node], second[node] = max(best[node], score), max(second[node], min(best[node], score))
    for k, side in np.ndindex(nodes.shape):
        node, seam = nodes[k, side], seams[k]
        rivals[seam, side] += (second[node] if scores[seam] == best[node] else best[node]) / lengths[seam]
    return rivals


def rival_scores(seams: Seams, node_count: int) -> np.ndarray:
    """(seams, 2): how strongly other seams claim each side of the same edge."""
    return _rival_scores(seams.seeds["score"].copy(), seams.lengths, seams.nodes, node_count)


def rivalry(scores: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """(seams, 3): `rival_share`, `best_rival_share` and `lead`."""
    return np.stack([sides.mean(1) / scores, sides.max(1) / scores, scores - sides.max(1)], axis=1).astype(np.float32)
