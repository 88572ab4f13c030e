"""Scores placements against a set's truth. docs/training.md defines each figure."""

from __future__ import annotations

import cmath
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from archive_restore.evaluation.truth import Pair, Placement, Truth
from archive_restore.geometry.poses import Pose, compose, from_matrix, invert

MAX_ROTATION = math.radians(5)  # by which a right pair may be off
PAPER_TOLERANCE_PX = 100  # ShreddingNet's
_NOWHERE: Pose = (1, math.inf)  # right beside nothing

Placed = dict[str, Placement]  # by the fragment's name in the truth


class _InRow(NamedTuple):
    name: str
    is_upright: bool


def in_the_plane(truth: Truth, placements: Iterable[Placement], solid_poses: dict[str, np.ndarray]) -> list[Placement]:
    """Gives each 3D scan the pose that takes its source's plane to its assembly's."""
    poses = {
        file: _plane_pose(solid_poses[file] @ np.linalg.inv(truth.solids[file]))
        for file in solid_poses.keys() & truth.solids.keys()
    }
    return [replace(row, pose=poses.get(row.file, row.pose)) for row in placements]


def _plane_pose(motion: np.ndarray) -> Pose:
    """A 3 x 4 motion as one in the plane, unless it tilts that plane."""
    cosine_of_tilt = motion[2, 2]
    if cosine_of_tilt > math.cos(MAX_ROTATION):
        return from_matrix(motion[:2, [0, 1, 3]])
    return _NOWHERE


def identify(truth: Truth, placements: Iterable[Placement]) -> Placed:
    """Each scored fragment's placement: the row of its file whose centroid is mutually nearest."""
    rows = _by_file(placements)
    true_fragments = _by_file(truth.fragments.values())
    placed = {}
    for name, true in truth.fragments.items():
        if name in truth.unscored or true.file not in rows:
            continue
        row = _nearest(rows[true.file], true)
        if _nearest(true_fragments[true.file], row).fragment == name:
            placed[name] = row
    return placed


def _by_file(placements: Iterable[Placement]) -> dict[str, list[Placement]]:
    groups = defaultdict(list)
    for placement in placements:
        groups[placement.file].append(placement)
    return groups


def _nearest(among: list[Placement], to: Placement) -> Placement:
    return min(among, key=lambda other: abs(other.centre - to.centre))


def right_pairs(truth: Truth, placed: Placed, pairs: Iterable[Pair]) -> set[Pair]:
    """Those of `pairs` that lie as they should."""
    if truth.gives_only_order:
        return _ordered_pairs(truth, placed, pairs)
    return _posed_pairs(truth, placed, pairs, truth.tolerance_px)


def _ordered_pairs(truth: Truth, placed: Placed, pairs: Iterable[Pair]) -> set[Pair]:
    """The pairs that follow each other in the true order, both upright."""
    made = {
        (left.name, right.name)
        for row in _rows(truth, placed)
        for left, right in pairwise(row)
        if left.is_upright and right.is_upright
    }
    rightly_made = made & truth.pairs
    return {pair for pair in pairs if pair in rightly_made or pair[::-1] in rightly_made}


def _rows(truth: Truth, placed: Placed) -> list[list[_InRow]]:
    """Each assembly's fragments from left to right, in order of assembly."""
    members = defaultdict(list)
    for name, row in placed.items():
        members[row.assembly].append(name)
    return [_row(truth, placed, members[assembly]) for assembly in sorted(members)]


def _row(truth: Truth, placed: Placed, names: list[str]) -> list[_InRow]:
    """The assembly's right is where most of its fragments have theirs."""
    rightward = {name: placed[name].rotation / truth.fragments[name].rotation for name in names}
    to_upright = sum(rightward.values()).conjugate()

    def distance_rightward(name: str) -> float:
        return (placed[name].place(truth.fragments[name].centre) * to_upright).real

    return [_InRow(name, (rightward[name] * to_upright).real > 0) for name in sorted(names, key=distance_rightward)]


def _posed_pairs(truth: Truth, placed: Placed, pairs: Iterable[Pair], tolerance_px: float) -> set[Pair]:
    return {(a, b) for a, b in pairs if a in placed and b in placed and _is_posed(truth, placed, a, b, tolerance_px)}


def _is_posed(truth: Truth, placed: Placed, a: str, b: str, tolerance_px: float) -> bool:
    """Whether they share an assembly and a source in the right relative pose, judged midway between them."""
    true_a = truth.fragments[a]
    true_b = truth.fragments[b]
    if true_a.assembly != true_b.assembly or placed[a].assembly != placed[b].assembly:
        return False
    middle = (true_a.place(true_a.centre) + true_b.place(true_b.centre)) / 2
    rotation_a, translation_a = compose(placed[a].pose, invert(true_a.pose))  # from the source to the assembly
    rotation_b, translation_b = compose(placed[b].pose, invert(true_b.pose))
    slip_px = abs((rotation_a - rotation_b) * middle + translation_a - translation_b) / abs(rotation_a)
    return slip_px <= tolerance_px and abs(cmath.phase(rotation_a / rotation_b)) <= MAX_ROTATION


def score(truth: Truth, placed: Placed) -> dict[str, float]:
    scored = [true for name, true in truth.fragments.items() if name not in truth.unscored]
    sources = [true.assembly for true in scored]
    right = right_pairs(truth, placed, truth.pairs)
    joins_made = len(placed) - len({row.assembly for row in placed.values()})
    precision = share(spanning_joins(right), joins_made)
    recall = share(len(right), len(truth.pairs))
    flawed_sources = {truth.fragments[a].assembly for a, _ in truth.pairs - right}

    def agreement_with_sources(group_of: Callable[[Placement], str]) -> float:
        """A fragment that was not found is a group of its own."""
        groups = [group_of(placed[true.fragment]) if true.fragment in placed else true for true in scored]
        return adjusted_rand(sources, groups)

    return {
        "fragments": len(scored),
        "found": share(len(placed), len(scored)),
        **_paper_figure(truth, placed, right),
        "precision": precision,
        "recall": recall,
        "f1": share(2 * precision * recall, precision + recall),
        "ari": agreement_with_sources(lambda row: row.assembly),
        "whole_sources": 1 - share(len(flawed_sources), len(set(sources))),
        "cluster_ari": agreement_with_sources(lambda row: row.cluster),
    }


def _paper_figure(truth: Truth, placed: Placed, right: set[Pair]) -> dict[str, float]:
    """The figure that the literature gives for this kind of truth."""
    if truth.gives_only_order:
        return {"paper_accuracy": _neighbour_accuracy(truth, placed, right)}
    loosely_right = _posed_pairs(truth, placed, truth.pairs, PAPER_TOLERANCE_PX)
    return {"paper_recall": share(len(loosely_right), len(truth.pairs))}


def _neighbour_accuracy(truth: Truth, placed: Placed, right: set[Pair]) -> float:
    """DeepRec's: all fragments lie in one row, where a page's end followed by another's start is right too."""
    has_right_neighbour = {left for left, _ in truth.pairs}
    has_left_neighbour = {right for _, right in truth.pairs}
    order = [member.name for row in _rows(truth, placed) for member in row]
    page_breaks = sum(a not in has_right_neighbour and b not in has_left_neighbour for a, b in pairwise(order))
    scored_count = len(truth.fragments) - len(truth.unscored)
    return share(len(right) + page_breaks, scored_count - 1)


def spanning_joins(pairs: set[Pair]) -> int:
    """How many of the pairs a spanning forest of them holds."""
    names, ends = np.unique(np.array(list(pairs), str).reshape(-1, 2), return_inverse=True)
    graph = coo_array((np.ones(len(pairs)), ends.reshape(-1, 2).T), (len(names), len(names)))
    component_count, _ = connected_components(graph, directed=False)
    return len(names) - component_count


def adjusted_rand(left: Sequence[Hashable], right: Sequence[Hashable]) -> float:
    together_left = _pairs_together(left)
    together_right = _pairs_together(right)
    together_in_both = _pairs_together(zip(left, right, strict=True))
    by_chance = share(together_left * together_right, math.comb(len(left), 2))
    at_best = (together_left + together_right) / 2
    if at_best == by_chance:
        return 1.0
    return (together_in_both - by_chance) / (at_best - by_chance)


def _pairs_together(groups: Iterable[Hashable]) -> int:
    return sum(math.comb(size, 2) for size in Counter(groups).values())


def share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
