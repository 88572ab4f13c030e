"""Verification: pose hypotheses are refitted between whole assemblies, and those that hold are measured as seams."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from archive_restore.geometry.poses import Pose, flipped
from archive_restore.matching.feature_schema import Schema
from archive_restore.matching.feature_table import FeatureTable, blank_records
from archive_restore.matching.fitting import LEAST_SCORE
from archive_restore.matching.group_fitting import VETOED, fit_groups
from archive_restore.matching.outlines import Layout, Outlines, assembly_pose, pair_pose
from archive_restore.matching.reverse_sides import joins_own_back, mirrored_pose, two_sided_anchors
from archive_restore.matching.seam_features import SEAM_RECORD, measure_seam
from archive_restore.matching.seams import POSE_HYPOTHESIS, Seams, fragment_pairs
from archive_restore.settings import AssemblySettings

# Two poses between the same assemblies are one seam if they differ by less than both of these.
SAME_POSE_PX = 4.0
SAME_POSE_RADIANS = 0.06

# What is kept of each `CONTACT` of a seam.
SEAM_CONTACT = np.dtype(
    [("a", "i4"), ("b", "i4"), ("node", "i4"), ("point", "i4"), ("partner", "i4"), ("depth", "f8")], align=True
)


class Verified(NamedTuple):
    """Seams, with what a material needs to measure more of them."""

    seams: Seams
    gaps_px: np.ndarray  # (seams,): beyond the wear of the two sides
    contacts: np.ndarray  # of `SEAM_CONTACT`: `seams.lengths` for each seam in turn


class _Groups(NamedTuple):
    """The fragments that are fitted together with a fragment f are `members[first[f] : end[f]]`."""

    members: np.ndarray
    first: np.ndarray
    end: np.ndarray


class _KnownPose(NamedTuple):
    rotation: complex
    translation: complex
    row: int


def hypothesis_pose(layout: Layout, hypothesis: np.void) -> Pose:
    """The pose that takes the assembly of a hypothesis's `b` into that of its `a`."""
    pose = (hypothesis["rotation"], hypothesis["translation"])
    return assembly_pose(layout, int(hypothesis["a"]), int(hypothesis["b"]), pose)


@njit(cache=True)
def _give_votes_to_same_pose(
    known: list[_KnownPose], pose: Pose, place: complex, hypotheses: np.ndarray, row: int
) -> bool:
    """If a known pose is the same as this one at `place`, adds this row's votes to it and returns true."""
    rotation, translation = pose
    for other in known:
        miss_px = abs((other.rotation - rotation) * place + other.translation - translation)
        if abs(other.rotation - rotation) < SAME_POSE_RADIANS and miss_px < SAME_POSE_PX:
            hypotheses[other.row].votes += hypotheses[row].votes
            return True
    return False


@njit(cache=True)
def _seam_contacts(contacts: np.ndarray) -> np.ndarray:
    kept = np.empty(len(contacts), SEAM_CONTACT)
    count = 0
    for contact in contacts:
        if contact.seam:
            kept[count].a = contact.a
            kept[count].b = contact.b
            kept[count].node = contact.node
            kept[count].point = contact.point
            kept[count].partner = contact.partner
            kept[count].depth = contact.depth
            count += 1
    return kept[:count]


@njit(cache=True)
def _concatenated(parts: list[np.ndarray], total: int) -> np.ndarray:
    contacts = np.empty(total, SEAM_CONTACT)
    count = 0
    for part in parts:
        for contact in part:
            contacts[count] = contact
            count += 1
    return contacts


@njit(cache=True)
def _refit_and_measure(
    outlines: Outlines, layout: Layout, hypotheses: np.ndarray, groups: _Groups, veto: bool, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Refits `hypotheses` in place and fills in `features`. Returns each one's length and gap, and the contacts.

    They come sorted by pair of assemblies, the best first. One that fails, or repeats a better one, has length 0.
    """
    lengths = np.zeros(len(hypotheses), np.int64)
    gaps_px = np.zeros(len(hypotheses))
    contacts = [np.empty(0, SEAM_CONTACT)]
    known = [_KnownPose(0j, 0j, 0) for _ in range(0)]  # empty, with a type that Numba can tell
    assemblies = (-1, -1)
    for row in range(len(hypotheses)):
        hypothesis = hypotheses[row]
        a = hypothesis.a
        b = hypothesis.b
        if (layout.assembly_of[a], layout.assembly_of[b]) != assemblies:
            assemblies = (layout.assembly_of[a], layout.assembly_of[b])
            known.clear()

        # The same seam, reached from another pair of fragments, shows before refitting or after it.
        place = layout.rotations[b] * hypothesis.place + layout.translations[b]
        pose = assembly_pose(layout, a, b, (hypothesis.rotation, hypothesis.translation))
        if _give_votes_to_same_pose(known, pose, place, hypotheses, row):
            continue
        fixed = groups.members[groups.first[a] : groups.end[a]]
        moving = groups.members[groups.first[b] : groups.end[b]]
        fit = fit_groups(outlines, layout, fixed, moving, pose, veto)
        if _give_votes_to_same_pose(known, fit.pose, place, hypotheses, row):
            continue

        if fit.score >= LEAST_SCORE:
            rotation, translation = fit.pose
            known.append(_KnownPose(rotation, translation, row))
            hypothesis.rotation, hypothesis.translation = pair_pose(layout, a, b, fit.pose)
            hypothesis.score = fit.score
            measure_seam(outlines, layout, fit, features[row])
            contacts.append(_seam_contacts(fit.contacts))
            lengths[row] = len(contacts[-1])
            gaps_px[row] = fit.gap_px
    return lengths, gaps_px, _concatenated(contacts, lengths.sum())


def in_fitting_order(layout: Layout, hypotheses: np.ndarray) -> np.ndarray:
    """A copy in which `a` is in the larger assembly, sorted by pair of assemblies and then by falling score."""
    assembly_of = layout.assembly_of
    precedence = layout.assembly_sizes() * len(assembly_of) + assembly_of
    is_backwards = precedence[hypotheses["a"]] < precedence[hypotheses["b"]]
    hypotheses = np.where(is_backwards, flipped(hypotheses), hypotheses).astype(POSE_HYPOTHESIS)
    order = np.lexsort((-hypotheses["score"], assembly_of[hypotheses["b"]], assembly_of[hypotheses["a"]]))
    return hypotheses[order]


def _whole_assemblies(outlines: Outlines, layout: Layout) -> _Groups:
    """Each fragment goes with all those of its assembly that have some free outline."""
    exposed = np.flatnonzero(np.logical_or.reduceat(layout.free, outlines.starts[:-1]))
    members = exposed[np.argsort(layout.assembly_of[exposed], kind="stable")]
    counts = np.bincount(layout.assembly_of[members], minlength=len(layout.assembly_of))
    ends = np.cumsum(counts)
    return _Groups(members, (ends - counts)[layout.assembly_of], ends[layout.assembly_of])


def _single_fragments(layout: Layout) -> _Groups:
    fragments = np.arange(len(layout.assembly_of))
    return _Groups(fragments, fragments, fragments + 1)


def verify_hypotheses(
    outlines: Outlines, layout: Layout, hypotheses: np.ndarray, schema: Schema, settings: AssemblySettings
) -> Verified:
    """The distinct seams that these hypotheses stand for, less those that overlap or have no support."""
    hypotheses = in_fitting_order(layout, hypotheses)
    groups = _whole_assemblies(outlines, layout) if settings.group_matching else _single_fragments(layout)
    records = blank_records(len(hypotheses), SEAM_RECORD)
    lengths, gaps_px, contacts = _refit_and_measure(
        outlines, layout, hypotheses, groups, settings.overlap_veto, records
    )
    held = np.flatnonzero(lengths)
    hypotheses = hypotheses.take(held)
    lengths = lengths[held]

    features = FeatureTable.blank(len(held), schema)
    features.fill(records.take(held))
    sizes = layout.assembly_sizes()
    features["larger_size"] = sizes[hypotheses["a"]]
    features["smaller_size"] = sizes[hypotheses["b"]]
    features["votes"] = hypotheses["votes"]
    features["votes_per_node"] = hypotheses["votes"] / lengths

    nodes = np.stack([contacts["partner"], contacts["node"]], axis=1, dtype=np.int64)
    return Verified(Seams(hypotheses, features, lengths, nodes), gaps_px[held], contacts)


def verify_backs(outlines: Outlines, layout: Layout, seams: Seams, overlap_veto: bool) -> np.ndarray:
    """Adds the features of the same seams between the reverse sides, and returns which of them those sides allow."""
    allowed = np.ones(len(seams.hypotheses), bool)
    anchors = two_sided_anchors(outlines, layout)[fragment_pairs(seams.hypotheses)]
    backs = blank_records(len(seams.hypotheses), SEAM_RECORD)
    for row in np.flatnonzero((anchors >= 0).all(1)):
        a, b = anchors[row]
        if joins_own_back(outlines, layout, a, b):
            allowed[row] = False
            continue
        pose = mirrored_pose(outlines, layout, a, b, hypothesis_pose(layout, seams.hypotheses[row]))
        fixed = layout.members(outlines.reverse_sides[a])
        moving = layout.members(outlines.reverse_sides[b])
        fit = fit_groups(outlines, layout, fixed, moving, pose, overlap_veto)
        allowed[row] = fit.score > VETOED
        if allowed[row] and fit.contacts["seam"].any():
            measure_seam(outlines, layout, fit, backs[row])
    seams.features["back_score"] = backs["score"]
    seams.features["back_similarity"] = backs["similarity"]
    seams.features["back_colour_agreement"] = backs["colour_agreement"]
    return allowed
