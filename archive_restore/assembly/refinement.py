"""Joint pose refinement: all the seams of an assembly pull on all its poses at once, so errors do not add up."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.sparse import coo_array, eye_array
from scipy.sparse.linalg import spsolve

from archive_restore.assembly.closed_seams import inner_contacts, neighbours
from archive_restore.matching.fitting import LEVER_PX, lever, robust_weights
from archive_restore.matching.outlines import Layout, Outlines
from archive_restore.matching.seams import POSE_HYPOTHESIS, SHORTEST_SEAM_NODES, fragment_pairs

ROBUST_SCALES_PX = (2.5, 1.5, 1.0)  # one Gauss-Newton step at each: see `robust_weights`
DAMPING = 0.05  # keeps a fragment that touches by a mere corner from swinging about it
BENDING_DAMPING = 1e-4  # over thousands of fragments, the usual damping would hold an assembly all but rigid
SLIGHT_WEAR_PX = 0.3  # a piece that has plainly lost more than this is hardly pulled back towards none
TIE_WEIGHT = 5.0  # a tie pulls about as hard as a short seam

# What a step changes of each fragment. The rotation is about its body's centre, and measured at `LEVER_PX` from there.
STEP_FIELDS = ("x_px", "y_px", "rotation_px", "wear_px")
STEP = np.dtype([(name, "f8") for name in STEP_FIELDS])
UNKNOWNS = len(STEP_FIELDS)
PAIR_UNKNOWNS = 2 * UNKNOWNS  # those of a, then those of b
WEAR_OF_A = STEP_FIELDS.index("wear_px")
WEAR_OF_B = UNKNOWNS + WEAR_OF_A


class _Equations(NamedTuple):
    """Some pairs' shares of the normal equations."""

    blocks: np.ndarray  # (pairs, PAIR_UNKNOWNS, PAIR_UNKNOWNS)
    sides: np.ndarray  # (pairs, PAIR_UNKNOWNS)


@njit(cache=True, fastmath=True)
def _add_contacts(
    blocks: np.ndarray, sides: np.ndarray, contacts: np.ndarray, centres: np.ndarray, scale_px: float
) -> None:
    """Each contact of a seam asks to close its depth across the seam and its slip along it."""
    for contact in contacts:
        if not contact.seam:
            continue
        across, lengthwise = robust_weights(contact, scale_px)
        for direction, weight, wanted_px, wear_share in (
            (contact.normal, across, -contact.depth, 1.0),
            (-1j * contact.normal, lengthwise, contact.slip, 0.0),
        ):
            lever_a = lever(contact.place - centres[contact.a], direction)
            lever_b = lever(contact.place - centres[contact.b], direction)
            of_a = (-direction.real, -direction.imag, -lever_a, wear_share)
            of_b = (direction.real, direction.imag, lever_b, wear_share)
            equation = of_a + of_b
            for i in range(PAIR_UNKNOWNS):
                sides[contact.pair, i] += weight * wanted_px * equation[i]
                for j in range(PAIR_UNKNOWNS):
                    blocks[contact.pair, i, j] += weight * equation[i] * equation[j]


@njit(cache=True, fastmath=True)
def _add_wear_prior(
    blocks: np.ndarray, sides: np.ndarray, pairs: np.ndarray, wear_px: np.ndarray, pull_to_zero: float
) -> None:
    """Neighbours are worn alike, and by little unless the seams insist."""
    for pair in range(len(pairs)):
        a = pairs[pair, 0]
        b = pairs[pair, 1]
        for own, other, own_wear, other_wear in ((a, b, WEAR_OF_A, WEAR_OF_B), (b, a, WEAR_OF_B, WEAR_OF_A)):
            pull = pull_to_zero / (1 + (wear_px[own] / SLIGHT_WEAR_PX) ** 2)
            blocks[pair, own_wear, own_wear] += 1 + pull
            blocks[pair, own_wear, other_wear] -= 1
            sides[pair, own_wear] += wear_px[other] - (1 + pull) * wear_px[own]


def _pairs_with_seams(outlines: Outlines, layout: Layout, members: np.ndarray) -> np.ndarray:
    pairs = neighbours(outlines, layout, members)
    contacts = inner_contacts(outlines, layout, pairs)
    lengths = np.bincount(contacts["pair"][contacts["seam"]], minlength=len(pairs))
    return pairs[lengths >= SHORTEST_SEAM_NODES]


def _own_unknowns(members: np.ndarray, bodies: np.ndarray) -> np.ndarray:
    """(members, UNKNOWNS): where each one's come among all. A rigid body shares all but the wear with its first."""
    unknowns = UNKNOWNS * np.searchsorted(members, bodies[members])[:, None] + np.arange(UNKNOWNS)
    unknowns[:, WEAR_OF_A] = UNKNOWNS * np.arange(len(members)) + WEAR_OF_A
    return unknowns


def _solve(
    blocks: np.ndarray, sides: np.ndarray, unknowns: np.ndarray, fragment_count: int, damping: float
) -> np.ndarray:
    """Adds up the pairs' shares of the normal equations, and solves them."""
    size = UNKNOWNS * fragment_count
    rows = np.repeat(unknowns, PAIR_UNKNOWNS, axis=1).ravel()
    columns = np.tile(unknowns, PAIR_UNKNOWNS).ravel()
    system = coo_array((blocks.ravel(), (rows, columns)), (size, size)).tocsc() + damping * eye_array(size)
    right_hand_side = np.bincount(unknowns.ravel(), sides.ravel(), size)
    return spsolve(system, right_hand_side)


def _take_steps(layout: Layout, members: np.ndarray, centres: np.ndarray, steps: np.ndarray) -> None:
    rotations = np.exp(1j * steps["rotation_px"] / LEVER_PX)
    rotated = rotations * (layout.translations[members] - centres) + centres
    layout.rotations[members] *= rotations
    layout.translations[members] = rotated + steps["x_px"] + 1j * steps["y_px"]
    layout.wear_px[members] += steps["wear_px"]


def _tie_equations(layout: Layout, ties: np.ndarray, centres: np.ndarray) -> _Equations:
    """Each tie asks to bring the middle of its seam on b to where its pose has it on a, in x and in y."""
    a = ties["a"]
    b = ties["b"]
    on_a = layout.rotations[a] * (ties["rotation"] * ties["place"] + ties["translation"]) + layout.translations[a]
    on_b = layout.rotations[b] * ties["place"] + layout.translations[b]
    # (ties, PAIR_UNKNOWNS): how far a unit of each unknown moves the one against the other
    moves = np.hstack([-_moves_per_unit(on_a - centres[a]), _moves_per_unit(on_b - centres[b])])
    blocks = (moves.conj()[:, :, None] * moves[:, None, :]).real
    sides = (moves.conj() * (on_a - on_b)[:, None]).real
    return _Equations(TIE_WEIGHT * blocks, TIE_WEIGHT * sides)


def _moves_per_unit(arms: np.ndarray) -> np.ndarray:
    """(arms, UNKNOWNS): how each of `STEP_FIELDS` moves the end of an arm from its body's centre."""
    return np.stack(np.broadcast_arrays(1, 1j, 1j * arms / LEVER_PX, 0), axis=1)


def _refine(
    outlines: Outlines,
    layout: Layout,
    members: np.ndarray,
    wear_pull_to_zero: float,
    bodies: np.ndarray,
    ties: np.ndarray,
    damping: float,
) -> None:
    pairs = _pairs_with_seams(outlines, layout, members)
    own_unknowns = _own_unknowns(members, bodies)
    pairs_and_ties = np.concatenate([pairs, fragment_pairs(ties)])
    pair_unknowns = own_unknowns[np.searchsorted(members, pairs_and_ties)].reshape(-1, PAIR_UNKNOWNS)
    for scale_px in ROBUST_SCALES_PX:
        centres = (layout.rotations * outlines.centres + layout.translations)[bodies]
        blocks = np.zeros((len(pairs_and_ties), PAIR_UNKNOWNS, PAIR_UNKNOWNS))
        sides = np.zeros((len(pairs_and_ties), PAIR_UNKNOWNS))
        _add_contacts(blocks, sides, inner_contacts(outlines, layout, pairs), centres, scale_px)
        _add_wear_prior(blocks, sides, pairs, layout.wear_px, wear_pull_to_zero)
        if len(ties):
            blocks[len(pairs) :], sides[len(pairs) :] = _tie_equations(layout, ties, centres)
        solution = _solve(blocks, sides, pair_unknowns, len(members), damping)
        steps = solution[own_unknowns.ravel()].view(STEP)
        _take_steps(layout, members, centres[members], steps)


def refine_poses(
    outlines: Outlines, layout: Layout, members: np.ndarray, wear_pull_to_zero: float, bodies: np.ndarray
) -> None:
    """Moves `members`, which are whole assemblies in rising order, until their seams close as well as they all can.

    Fragments with the same first member in `bodies` move as one.
    """
    _refine(outlines, layout, members, wear_pull_to_zero, bodies, np.empty(0, POSE_HYPOTHESIS), DAMPING)


def bend_together(
    outlines: Outlines,
    layout: Layout,
    members: np.ndarray,
    wear_pull_to_zero: float,
    bodies: np.ndarray,
    ties: np.ndarray,
) -> None:
    """Like `refine_poses`, for two assemblies in one frame, while pose hypotheses tie pairs of them to each other."""
    _refine(outlines, layout, members, wear_pull_to_zero, bodies, ties, BENDING_DAMPING)
