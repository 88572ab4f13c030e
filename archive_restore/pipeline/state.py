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
    active: np.ndarray  # whether it searches in the next round
    placed: np.ndarray  # of `PLACEMENT`; its assemblies and clusters are named when the run ends

    @property
    def free(self) -> np.ndarray:
        return self.placed["free"]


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
    state = State(np.arange(len(ids)), matchable.copy(), np.zeros(len(ids), PLACEMENT))
    state.placed["id"], state.placed["turn"], state.placed["room_px"] = ids, 1, np.inf
    state.free[matchable] = ALL_FREE
    places, kept = find_ids(ids, placed["id"])
    broken = np.isin(placed["assembly"], placed["assembly"][~kept])
    labels = np.where(broken, len(placed) + pieces, first_members(placed["assembly"]))[kept]
    state.owners[places[kept]] = places[kept][first_members(labels)]
    state.placed[places[~broken]], state.active[places[~broken]] = placed[~broken], False
    remains = np.flatnonzero(kept)[broken[kept] & (np.bincount(labels)[labels] > 1)]
    for field in ("turn", "shift", "wear_px"):
        state.placed[field][places[remains]] = placed[field][remains]
    return state


def placements_of(state: State, sources: np.ndarray, before: np.ndarray, run: int) -> np.ndarray:
    placed, ids = state.placed.copy(), state.placed["id"]
    placed["assembly"], placed["cluster"], placed["run"] = group_ids(ids, state.owners), group_ids(ids, sources), run
    places, same = find_ids(before["id"], ids)
    same[same] = before["assembly"][places[same]] == placed["assembly"][same]
    placed["run"][same] = before["run"][places[same]]
    return placed
