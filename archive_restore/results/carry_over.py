"""From one result to the next: what a run keeps of the last placements, and the names that it gives the new ones."""

from __future__ import annotations

import hashlib
from typing import NamedTuple

import numpy as np

from archive_restore.clustering.labelling import first_members, members_of
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.run_state import State

_MUST_BE_UNCHANGED = ["reverse_side", "scale", "material"]  # or a fragment's placement no longer holds
_KEPT_IN_A_BROKEN_ASSEMBLY = ("rotation", "translation", "wear_px")  # its whole outline is free to search again


class Breakage(NamedTuple):
    """What is left of some placements' assemblies once joins have been taken out. Both are by fragment."""

    parts: np.ndarray  # labels what still holds together
    overturned: np.ndarray  # whether a verdict or new evidence took a join from its assembly


def no_breakage(count: int) -> Breakage:
    return Breakage(np.zeros(count, int), np.zeros(count, bool))


def broken_further(breakage: Breakage, places: np.ndarray, further: Breakage) -> Breakage:
    """`further` is of the placements at `places` alone, and parts at least what `breakage` does."""
    parts = breakage.parts.copy()
    parts[places] = len(parts) + further.parts
    overturned = breakage.overturned.copy()
    overturned[places] |= further.overturned
    return Breakage(parts, overturned)


def still_hold(state: State, before: np.ndarray) -> np.ndarray:
    """Which placements are of a fragment that is still here, with the same scale, material and reverse side."""
    numbers, is_here = find_ids(state.placed["id"], before["id"])
    holds = np.zeros(len(before), bool)
    holds[is_here] = state.placed[_MUST_BE_UNCHANGED][numbers[is_here]] == before[_MUST_BE_UNCHANGED][is_here]
    return holds


class Remains(NamedTuple):
    """Of the last placements' assemblies, by a loose state's fragments."""

    assembly_of: np.ndarray
    unsettled: np.ndarray  # the new fragments, and those of assemblies that lost a fragment or a join


def what_remains(loose: State, before: np.ndarray, breakage: Breakage) -> Remains:
    numbers, _ = find_ids(loose.placed["id"], before["id"])
    holds = still_hold(loose, before)
    broken = np.isin(before["assembly"], before["assembly"][~holds | breakage.overturned])
    backs = np.isin(before["id"], before["reverse_side"][broken])  # left whole, they would gather their fronts again
    broken |= np.isin(before["assembly"], before["assembly"][backs])

    part_labels = len(before) + breakage.parts  # past those of the whole assemblies
    labels = np.where(broken, part_labels, first_members(before["assembly"]))[holds]
    assembly_of = loose.assembly_of.copy()
    assembly_of[numbers[holds]] = numbers[holds][first_members(labels)]
    unsettled = np.ones(len(loose.placed), bool)
    unsettled[numbers[~broken]] = False
    return Remains(assembly_of, unsettled)


def carry_over(state: State, before: np.ndarray, breakage: Breakage) -> np.ndarray:
    """Puts the last placements into a loose state. Returns the fragments to work on."""
    remains = what_remains(state, before, breakage)
    state.assembly_of[:] = remains.assembly_of
    places, _ = find_ids(before["id"], state.placed["id"])
    settled = ~remains.unsettled
    state.placed[settled] = before[places[settled]]
    still_joined = remains.unsettled & (state.sizes > 1)
    for field in _KEPT_IN_A_BROKEN_ASSEMBLY:
        state.placed[field][still_joined] = before[field][places[still_joined]]
    return remains.unsettled


def group_ids(ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """An id for each fragment's group that depends on its members alone, so an untouched group keeps it."""
    named = np.empty(len(ids), np.uint64)
    for members in members_of(labels):
        named[members] = int.from_bytes(hashlib.sha256(ids[members].tobytes()).digest()[:8])
    return named


def final_placements(state: State, sources: np.ndarray, before: np.ndarray, run: int) -> np.ndarray:
    """With ids for the assemblies and clusters. Those assemblies that differ from `before` are dated to this `run`."""
    ids = state.placed["id"]
    placed = state.placed.copy()
    placed["assembly"] = group_ids(ids, state.assembly_of)
    placed["cluster"] = group_ids(ids, sources)
    placed["run"] = run

    places, was_placed = find_ids(before["id"], ids)
    known = np.flatnonzero(was_placed)
    unchanged = known[before["assembly"][places[known]] == placed["assembly"][known]]
    placed["run"][unchanged] = before["run"][places[unchanged]]
    return placed
