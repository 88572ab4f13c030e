"""Two large parts of one source each drift a little as they grow, until no rigid pose closes their long seam.

The pairs along that seam still fit, each in a slightly different pose. This finds those pairs.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from archive_restore.clustering.labelling import members_of
from archive_restore.geometry.curves import unit
from archive_restore.geometry.poses import Pose
from archive_restore.matching.constraints import pair_keys
from archive_restore.matching.contacts import near_pairs
from archive_restore.matching.outlines import Layout, assembly_pose
from archive_restore.matching.seam_matcher import SeamMatcher
from archive_restore.matching.verification import in_fitting_order

LARGE_PART = 100  # fragments: a smaller assembly drifts by less than a bevel
LEAST_AGREEING = 8  # pairs. Far fewer agree on one pose by chance
TRIED_POSES = 20  # of the best-scoring pairs: a long seam has one among them
MOST_DRIFT_PX = 80.0  # nearly a fragment's side. With more, the pairs that face each other are not the true ones
MOST_TURN_RADIANS = 0.05  # a single pair's rotation is about this sure
NEAREST_PAIRS = 7  # drift is smooth, so a true pair asks for about the median move of so many around it
STRAY_PX = 6.0  # one that is further from that has slipped along its seam


class DriftedSeam(NamedTuple):
    pose: Pose  # roughly, from the assembly of each `b` into that of each `a`
    hypotheses: np.ndarray  # of `POSE_HYPOTHESIS`: the proposed ones that agree on it, with their votes
    ties: np.ndarray  # of `POSE_HYPOTHESIS`: all the pairs along it, each fitted by itself


class _Wishes(NamedTuple):
    """What each of some hypotheses asks of the assembly of its `b`."""

    rotations: np.ndarray
    places: np.ndarray  # the middle of its seam, in that assembly's frame
    targets: np.ndarray  # where that belongs in the other's


def drifted_seams(matcher: SeamMatcher, proposed: np.ndarray) -> Iterator[DriftedSeam]:
    """One for each two large assemblies on whose pose many of the `proposed` hypotheses roughly agree."""
    layout = matcher.layout
    is_large = layout.assembly_sizes() >= LARGE_PART
    apart = layout.apart(proposed)
    between_large = in_fitting_order(layout, apart[is_large[apart["a"]] & is_large[apart["b"]]])
    for rows in members_of(pair_keys(layout.assembly_of[between_large["a"]], layout.assembly_of[between_large["b"]])):
        hypotheses = between_large[rows]
        agreeing = hypotheses[_most_agreeing(_wishes(layout, hypotheses))]
        if len(agreeing) < LEAST_AGREEING:
            continue
        pose = _nearest_rigid_pose(_wishes(layout, agreeing))
        along_seam = _pairs_along(matcher, int(agreeing["a"][0]), int(agreeing["b"][0]), pose)
        if len(along_seam) >= LEAST_AGREEING:
            yield DriftedSeam(pose, agreeing, along_seam)


def _wishes(layout: Layout, hypotheses: np.ndarray) -> _Wishes:
    b = hypotheses["b"]
    pair_poses = (hypotheses["rotation"], hypotheses["translation"])
    rotations, translations = assembly_pose(layout, hypotheses["a"], b, pair_poses)
    places = layout.rotations[b] * hypotheses["place"] + layout.translations[b]
    return _Wishes(np.asarray(rotations), places, rotations * places + translations)


def _most_agreeing(wishes: _Wishes) -> np.ndarray:
    """The largest set of pairs that one of the first few would bring roughly where they ask to be."""
    rotations, places, targets = wishes
    tried = np.s_[:TRIED_POSES, None]
    reaches = places - places[tried]
    misses_px = np.abs(rotations[tried] * reaches + targets[tried] - targets)
    placed_alike = misses_px < MOST_DRIFT_PX + MOST_TURN_RADIANS * np.abs(reaches)
    turned_alike = np.abs(rotations - rotations[tried]) < MOST_TURN_RADIANS
    agreeing = placed_alike & turned_alike
    return agreeing[agreeing.sum(1).argmax()]


def _nearest_rigid_pose(wishes: _Wishes) -> Pose:
    _, places, targets = wishes
    rotation = complex(unit(np.sum((targets - targets.mean()) * (places - places.mean()).conj())))
    return rotation, targets.mean() - rotation * places.mean()


def _pairs_along(matcher: SeamMatcher, a: int, b: int, pose: Pose) -> np.ndarray:
    """Matches all the pairs that `pose` brings near each other, since the search lists only some of them."""
    layout = matcher.layout
    rotation, translation = pose
    hypotheses = matcher.match(near_pairs(matcher.outlines, layout, layout.members(a), layout.members(b), pose))
    wishes = _wishes(layout, hypotheses)
    moves = wishes.targets - (rotation * wishes.places + translation)
    near = (np.abs(moves) < MOST_DRIFT_PX) & (np.abs(wishes.rotations - rotation) < MOST_TURN_RADIANS)
    if np.count_nonzero(near) < LEAST_AGREEING:
        return hypotheses[:0]
    return hypotheses[near][~_are_strays(wishes.places[near], moves[near])]


def _are_strays(places: np.ndarray, moves: np.ndarray) -> np.ndarray:
    around = moves[np.abs(places[:, None] - places).argsort(1, kind="stable")[:, :NEAREST_PAIRS]]
    usual = np.median(around.real, axis=1) + 1j * np.median(around.imag, axis=1)
    return np.abs(moves - usual) > STRAY_PX
