"""Which locks a state holds, and the rigid bodies that they make. Constraints have their poses between masks."""

from __future__ import annotations

import numpy as np

from archive_restore.clustering.labelling import component_labels, first_members
from archive_restore.matching.constraints import has_pose
from archive_restore.results.run_state import NO_REVERSE_SIDE, State

# A lock holds within these, which allow for a pose that was stored in 32 bits and for nothing more.
HELD_RADIANS = 1e-5
HELD_PX = 0.01


def are_held(constraints: np.ndarray, state: State) -> np.ndarray:
    """Whether each is a lock whose two fragments lie in one assembly, in exactly its pose."""
    fixed = state.placed[constraints["a"]]
    moved = state.placed[constraints["b"]]
    turns = np.angle(moved["rotation"] / fixed["rotation"] * constraints["rotation"].conj())
    translations = (moved["translation"] - fixed["translation"]) / (fixed["rotation"] * fixed["scale"])
    in_pose = (np.abs(turns) < HELD_RADIANS) & (np.abs(translations - constraints["translation"]) < HELD_PX)
    return constraints["right"] & _are_together(constraints, state) & in_pose


def unmade_locks(constraints: np.ndarray, state: State) -> np.ndarray:
    """The locks that are not held, and the neighbours with no pose that are not in one assembly."""
    are_met = np.where(has_pose(constraints), are_held(constraints, state), _are_together(constraints, state))
    materials = state.placed["material"]
    of_one_material = materials[constraints["a"]] == materials[constraints["b"]]
    return constraints[constraints["right"] & ~are_met & of_one_material]


def rigid_bodies(held: np.ndarray, state: State) -> np.ndarray:
    """For each fragment, the first of those that the `held` locks fix it to. A lock fixes its pair's backs too."""
    backs_a = state.reverse_sides[held["a"]]
    backs_b = state.reverse_sides[held["b"]]
    two_sided = (backs_a != NO_REVERSE_SIDE) & (backs_b != NO_REVERSE_SIDE)
    mirrored = two_sided & (state.assembly_of[backs_a] == state.assembly_of[backs_b])
    a = np.concatenate([held["a"], backs_a[mirrored]])
    b = np.concatenate([held["b"], backs_b[mirrored]])
    return first_members(component_labels(len(state.placed), a, b))


def _are_together(constraints: np.ndarray, state: State) -> np.ndarray:
    return state.assembly_of[constraints["a"]] == state.assembly_of[constraints["b"]]
