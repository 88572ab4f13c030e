"""Which changes to the verdicts a result does not yet reflect."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from archive_restore.archive.verdict_log import Pair, Verdict
from archive_restore.matching.constraints import pair_keys
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.inventory import Inventory
from archive_restore.results.joins import LocatedPairs, among, touching
from archive_restore.verdicts.overturning import constraints_of

# A used join is the one that was ruled right if its pose is within both of these.
SAME_ROTATION_RADIANS = 0.15
SAME_PLACE_SIDES = 0.15  # a side is the root of the moved fragment's area


class Changes(NamedTuple):
    """Both are of `CONSTRAINT`, by places in the result's placements."""

    given: np.ndarray
    lifted: np.ndarray


def changes_between(old: Mapping[Pair, Verdict], new: Mapping[Pair, Verdict], placed: np.ndarray) -> Changes:
    given = (verdict for pair, verdict in new.items() if old.get(pair) != verdict)
    lifted = (verdict for pair, verdict in old.items() if pair not in new)
    return Changes(constraints_of(given, placed), constraints_of(lifted, placed))


def _posed_otherwise(constraints: np.ndarray, placed: np.ndarray, inventory: Inventory) -> np.ndarray:
    """Whether `b` lies on `a` in another pose than each constraint gives. False where it gives none."""
    fixed = placed[constraints["a"]]
    moved = placed[constraints["b"]]
    fixed_to_assembly = fixed["rotation"] * fixed["scale"]
    rotations = moved["rotation"] * moved["scale"] / fixed_to_assembly
    translations = (moved["translation"] - fixed["translation"]) / fixed_to_assembly

    numbers, _ = find_ids(inventory.ids, moved["id"])
    fragments = inventory.batches.fragments[inventory.live[numbers]]
    centres = fragments["centre"] - fragments["origin"]
    rotation_errors = rotations - constraints["rotation"]
    misses_px = np.abs(rotation_errors * centres + translations - constraints["translation"])

    is_turned = np.abs(rotation_errors) > SAME_ROTATION_RADIANS * np.abs(rotations)
    is_displaced = misses_px / np.sqrt(fragments["area_px"]) > SAME_PLACE_SIDES
    return is_turned | is_displaced


def _are_joined(constraints: np.ndarray, joins: LocatedPairs, placed: np.ndarray, inventory: Inventory) -> np.ndarray:
    """Whether each constraint's pair is among `joins`; for a right one, in its pose if it has one."""
    listed = np.isin(pair_keys(constraints["a"], constraints["b"]), pair_keys(joins.a, joins.b))
    return listed & ~(constraints["right"] & _posed_otherwise(constraints, placed, inventory))


def outstanding(changes: Changes, placed: np.ndarray, joins: np.ndarray, inventory: Inventory) -> Changes:
    """Those that call for solving again: a verdict that the result goes against, a lifted ban, and a lifted lock that
    had made its join."""
    given, lifted = changes
    ends = placed["id"][np.concatenate([given["a"], lifted["a"]])]
    used = among(joins[joins["used"] & touching(joins, ends)], placed["id"])
    locked = used.where(used.rows["locked"])
    is_unmet = given["right"] != _are_joined(given, used, placed, inventory)
    had_effect = ~lifted["right"] | _are_joined(lifted, locked, placed, inventory)
    return Changes(given[is_unmet], lifted[had_effect])
