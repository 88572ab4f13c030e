"""Poses of pairs of placed fragments: how they lie, how they look from behind, and whether two are alike.

Every table here is of `CONSTRAINT`, by places in the placements, and its poses take b's mask onto a's.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from archive_restore.archive.tables import FRAGMENT, SIDE_PAIR
from archive_restore.matching.constraints import CONSTRAINT, has_pose, pair_keys, same_poses
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.inventory import Inventory
from archive_restore.results.perspectives import mirrors_when_straightened, shifts_of

EXACT_PX = 0.1  # well under the nudge of an arrow key, and well over the rounding in a table
# A lock holds within the larger of these. Locks that close a loop were each given alone, and cannot all be exact.
HOLDS_WITHIN_PX = 2
HOLDS_WITHIN_SIDES = 0.01  # a side is the root of the moved fragment's area


def without_poses(pairs: np.ndarray) -> np.ndarray:
    pairs = pairs.copy()
    pairs["rotation"] = np.nan
    pairs["translation"] = np.nan
    return pairs


def unposed_pairs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    pairs = np.zeros(len(a), CONSTRAINT)
    pairs["a"] = a
    pairs["b"] = b
    return without_poses(pairs)


def _swapped(pairs: np.ndarray) -> np.ndarray:
    swapped = pairs.copy()
    swapped["a"] = pairs["b"]
    swapped["b"] = pairs["a"]
    with np.errstate(invalid="ignore"):
        swapped["rotation"] = 1 / pairs["rotation"]
    swapped["translation"] = -pairs["translation"] * swapped["rotation"]
    return swapped


def shapes_of(inventory: Inventory, ids: np.ndarray) -> np.ndarray:
    """Of `FRAGMENT`, with the centres on the masks as they were scanned. One that is no longer live is a point."""
    numbers, is_live = find_ids(inventory.ids, ids)
    shapes = np.zeros(len(ids), FRAGMENT)
    shapes[is_live] = inventory.batches.fragments[inventory.live[numbers[is_live]]]
    shapes["centre"] -= shapes["origin"]
    return shapes


def meeting_places(fixed: np.ndarray, moved: np.ndarray, rotations: np.ndarray, translations: np.ndarray) -> np.ndarray:
    """About where each pair of shapes meet in their pose, on the mask of the one that is moved."""
    to_fixed = (fixed["centre"] - translations) / rotations - moved["centre"]
    sides_moved = np.sqrt(moved["area_px"]) + 1
    sides_fixed = np.sqrt(fixed["area_px"]) / np.abs(rotations)
    return moved["centre"] + to_fixed * sides_moved / (sides_moved + sides_fixed)


class PairPoses:
    def __init__(self, inventory: Inventory, placed: np.ndarray) -> None:
        self.placed = placed
        self.ids = np.ascontiguousarray(placed["id"])
        self._inventory = inventory

    def reverse_sides(self, places: np.ndarray) -> np.ndarray:
        """A fragment with no other side is its own."""
        others, has_other = find_ids(self.ids, self.placed["reverse_side"][places])
        return np.where(has_other, others, places)

    def piece_pairs(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """One number for each pair of pieces, whichever of their sides are given."""
        return pair_keys(np.minimum(a, self.reverse_sides(a)), np.minimum(b, self.reverse_sides(b)))

    def as_they_lie(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """With no pose where the two are in different assemblies."""
        fixed = self.placed[a]
        moved = self.placed[b]
        fixed_to_assembly = fixed["rotation"] * fixed["scale"]
        pairs = unposed_pairs(a, b)
        pairs["rotation"] = moved["rotation"] * moved["scale"] / fixed_to_assembly
        pairs["translation"] = (moved["translation"] - fixed["translation"]) / fixed_to_assembly
        return np.where(fixed["assembly"] == moved["assembly"], pairs, without_poses(pairs))

    def as_shown(self, joins: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The poses that a reviewer sees of these rows of `JOIN`. A join that was made has been refined since."""
        proposed = unposed_pairs(a, b)
        proposed["rotation"] = joins["rotation"]
        proposed["translation"] = joins["translation"]
        lying = self.as_they_lie(a, b)
        return np.where(joins["used"] & has_pose(lying), lying, proposed)

    def at_true_scale(self, pairs: np.ndarray) -> np.ndarray:
        """With the zoom that the two scans have in the result, and b's `_pivots` where they were."""
        zooms = self.placed["scale"][pairs["b"]] / self.placed["scale"][pairs["a"]]
        scaled = pairs.copy()
        scaled["rotation"] = zooms * np.exp(1j * np.angle(pairs["rotation"]))
        scaled["translation"] += (pairs["rotation"] - scaled["rotation"]) * self._pivots(pairs)
        return np.where(has_pose(pairs), scaled, pairs)

    def _pivots(self, pairs: np.ndarray) -> np.ndarray:
        """Its centre; but where a perspective has changed the zoom, the seam, which must stay closed."""
        moved = self._shapes(pairs["b"])
        straightened = np.array(list(self._inventory.straightenings), np.uint64)
        in_perspective = np.isin(self.ids[pairs["a"]], straightened) | np.isin(self.ids[pairs["b"]], straightened)
        with np.errstate(invalid="ignore"):
            seams = meeting_places(self._shapes(pairs["a"]), moved, pairs["rotation"], pairs["translation"])
        return np.where(in_perspective, seams, moved["centre"])

    def turned_over(self, pairs: np.ndarray) -> np.ndarray:
        """The same pairs of pieces, seen from behind. They keep a pose only if both have two sides."""
        backs = pairs.copy()
        backs["a"] = self.reverse_sides(pairs["a"])
        backs["b"] = self.reverse_sides(pairs["b"])
        from_back_of_b = self._mirrors(backs["b"])
        to_back_of_a = self._mirrors(pairs["a"])
        front_rotations = pairs["rotation"] * from_back_of_b["rotation"]
        front_translations = pairs["rotation"] * from_back_of_b["translation"] + pairs["translation"]
        backs["rotation"] = to_back_of_a["rotation"] * front_rotations.conj()
        backs["translation"] = to_back_of_a["rotation"] * front_translations.conj() + to_back_of_a["translation"]
        return backs

    def on_other_sides(self, pairs: np.ndarray) -> np.ndarray:
        """The rows that these imply for two-sided pieces: a pose seen from behind; with none, any two sides."""
        backs = self.at_true_scale(self.turned_over(pairs[has_pose(pairs)]))
        unposed = pairs[~has_pose(pairs)]
        a_turned = self._with_end_turned(unposed, "a")
        b_turned = self._with_end_turned(np.concatenate([unposed, a_turned]), "b")
        return np.concatenate([backs[has_pose(backs)], a_turned, b_turned])

    def are_same(self, pairs: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Row by row, whether both lay the two pieces together along one seam. False where either has no pose."""
        shapes = self._shapes(pairs["b"])
        return same_poses(pairs, self._seen_as(pairs, others), shapes["centre"], shapes["area_px"])

    def are_exact(self, pairs: np.ndarray, others: np.ndarray) -> np.ndarray:
        return self._misses_px(pairs, others) <= EXACT_PX

    def are_met(self, constraints: np.ndarray, joined_pairs: np.ndarray, exactly: bool = False) -> np.ndarray:
        """Whether the placements obey each. `joined_pairs` are the `piece_pairs` of the joins made."""
        lying = self.as_they_lie(constraints["a"], constraints["b"])
        is_joined = np.isin(self.piece_pairs(constraints["a"], constraints["b"]), joined_pairs)
        is_in_place = self.are_exact(constraints, lying) if exactly else self.are_close(constraints, lying)
        in_its_pose = np.where(constraints["right"], is_in_place, is_joined & self.are_same(constraints, lying))
        return np.where(has_pose(constraints), in_its_pose, is_joined) == constraints["right"]

    def are_close(self, pairs: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Row by row, whether a lock in one pose counts as held in the other."""
        sides_px = np.sqrt(self._shapes(pairs["b"])["area_px"])
        return self._misses_px(pairs, others) <= np.maximum(HOLDS_WITHIN_PX, HOLDS_WITHIN_SIDES * sides_px)

    def _misses_px(self, pairs: np.ndarray, others: np.ndarray) -> np.ndarray:
        """About the farthest that any point of `b` lies from itself, in its own pixels. NaN without two poses."""
        others = self._seen_as(pairs, others)
        shapes = self._shapes(pairs["b"])
        rotation_errors = pairs["rotation"] - others["rotation"]
        at_centre = np.abs(rotation_errors * shapes["centre"] + pairs["translation"] - others["translation"])
        return (at_centre + np.abs(rotation_errors) * shapes["length_px"] / 2) / np.abs(pairs["rotation"])

    def _seen_as(self, models: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The poses of `pairs`, for the sides that `models` name and in their order. NaN if no view gives those."""
        seen = without_poses(models)
        backs = self.turned_over(pairs)
        for view in (_swapped(backs), backs, _swapped(pairs), pairs):
            fits = (view["a"] == models["a"]) & (view["b"] == models["b"])
            seen[fits] = view[fits]
        return seen

    def _with_end_turned(self, pairs: np.ndarray, end: str) -> np.ndarray:
        """The rows that have a two-sided piece at that `end`, with its other side."""
        turned = pairs.copy()
        turned[end] = self.reverse_sides(pairs[end])
        return turned[turned[end] != pairs[end]]

    def _shapes(self, places: np.ndarray) -> np.ndarray:
        """Of `FRAGMENT`, with the centres on the masks."""
        shapes = shapes_of(self._inventory, self.ids[places])
        shapes["centre"] += shifts_of(self._inventory.straightenings, self.ids[places])
        return shapes

    def _mirrors(self, places: np.ndarray) -> np.ndarray:
        """Of `SIDE_PAIR`: `z -> rotation * conj(z) + translation`, from each mask onto its other side's; or NaN."""
        mirrors = without_poses(np.zeros(len(places), SIDE_PAIR))
        two_sided = np.flatnonzero(self.reverse_sides(places) != places)
        if len(two_sided):
            rows, is_stored = find_ids(self._stored_mirrors["recto"], self.ids[places[two_sided]])
            mirrors[two_sided[is_stored]] = self._stored_mirrors[rows[is_stored]]
        return mirrors

    @cached_property
    def _stored_mirrors(self) -> np.ndarray:
        """Of `SIDE_PAIR`, both ways round, for the sides that are paired in the placements; in order of `recto`."""
        archive = self._inventory.archive
        segments = [archive.segment(key) for key in archive.under("sides")]
        trials = archive.segments.read(segments, "tried")
        rows = [(segment, row) for segment, names in zip(segments, trials, strict=True) for row in range(len(names))]
        stored = np.concatenate([np.empty(0, SIDE_PAIR), *archive.segments.read_rows(rows, "twins")])
        forward = mirrors_when_straightened(self._inventory.straightenings, stored)
        backward = forward.copy()
        backward["recto"] = forward["verso"]
        backward["verso"] = forward["recto"]
        backward["rotation"] = 1 / forward["rotation"].conj()
        backward["translation"] = -(forward["translation"] / forward["rotation"]).conj()

        mirrors = np.concatenate([forward, backward])
        places, is_placed = find_ids(self.ids, mirrors["recto"])
        mirrors = mirrors[is_placed & (self.placed["reverse_side"][places] == mirrors["verso"])]
        return mirrors[np.argsort(mirrors["recto"], kind="stable")]
