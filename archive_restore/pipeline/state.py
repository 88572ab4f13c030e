"""Where every live fragment lies while a run is under way: a few numbers each, in order of id."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np

from archive_restore.archive.tables import PLACEMENT
from archive_restore.geometry.sectors import ALL_FREE
from archive_restore.pipeline.inventory import find_ids


@dataclass
class State:
    owners: np.ndarray  # the assembly, named by the number of its first fragment
    turns: np.ndarray
    shifts: np.ndarray
    wear_px: np.ndarray
    free: np.ndarray  # sector masks
    active: np.ndarray  # whether it searches in the next round


def first_members(labels: np.ndarray) -> np.ndarray:
    """Renames each group after the place of its first member."""
    _, first, groups = np.unique(labels, return_index=True, return_inverse=True)
    return first[groups]


def members_of(labels: np.ndarray) -> list[np.ndarray]:
    """The places that share each label, in order of label."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(labels[order][1:] != labels[order][:-1]) + 1) if len(order) else []


def group_ids(ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """An id for each fragment's group that depends on its members alone, so an untouched group keeps it."""
    named = np.empty(len(ids), np.uint64)
    for members in members_of(labels):
        named[members] = int.from_bytes(hashlib.sha256(ids[members].tobytes()).digest()[:8])
    return named


def starting_state(ids: np.ndarray, matchable: np.ndarray, placed: np.ndarray, pieces: np.ndarray) -> State:
    """Carries the last run's placements over. `pieces` labels the parts that its assemblies fall into without the
    fragments that have gone. New fragments, and assemblies that lost one, are active."""
    count = len(ids)
    places, kept = find_ids(ids, placed["id"])
    broken = np.isin(placed["assembly"], placed["assembly"][~kept])
    state = State(
        np.arange(count), np.ones(count, complex), np.zeros(count, complex), np.zeros(count),
        np.where(matchable, ALL_FREE, np.uint64(0)), matchable.copy(),
    )  # fmt: skip
    labels = np.where(broken, len(placed) + pieces, first_members(placed["assembly"]))[kept]
    state.owners[places[kept]] = places[kept][first_members(labels)]
    joined = kept & (np.bincount(state.owners)[state.owners[places]] > 1)
    for values, field in ((state.turns, "turn"), (state.shifts, "shift"), (state.wear_px, "wear_px")):
        values[places[joined]] = placed[field][joined]
    state.free[places[~broken]], state.active[places[~broken]] = placed["free"][~broken], False
    return state


def placements_of(state: State, ids: np.ndarray, sources: np.ndarray, before: np.ndarray, run: int) -> np.ndarray:
    placed = np.empty(len(ids), PLACEMENT)
    placed["id"], placed["assembly"], placed["cluster"] = ids, group_ids(ids, state.owners), group_ids(ids, sources)
    placed["turn"], placed["shift"], placed["wear_px"], placed["free"] = state.turns, state.shifts, state.wear_px, state.free
    places, same = find_ids(before["id"], ids)
    same[same] = before["assembly"][places[same]] == placed["assembly"][same]
    placed["run"] = run
    placed["run"][same] = before["run"][places[same]]
    return placed
