"""Joint pose refinement: all the seams of an assembly pull on all its poses at once, so errors do not add up."""

from __future__ import annotations

import numpy as np
from numba import njit
from scipy.sparse import coo_array, eye_array
from scipy.sparse.linalg import spsolve

from archive_restore.geometry.poses import IDENTITY
from archive_restore.matching.contacts import find_contacts, near_pairs, pull
from archive_restore.matching.outlines import Layout, Outlines

UNKNOWNS = 4  # for each fragment: x, y, turn and wear
LEVER_PX = 30.0  # a turn is measured by how far it moves a point at this distance
CLOSED_PX = 4.0  # a node with another fragment this near is no longer free
SHORTEST_FREE_RUN = 3
SHORTEST_SEAM_NODES = 3
UNWORN_PULL = (0.2, 0.003)  # how firmly wear is drawn to nothing: for torn pieces, and for eroded ones
DAMPING = 0.05  # keeps a fragment that touches by a mere corner from swinging about it


@njit(cache=True)
def _neighbours(outlines: Outlines, layout: Layout, members: np.ndarray) -> np.ndarray:
    """Every near pair, both ways round, within each assembly. `members` are sorted by assembly."""
    found, first = [0][:0], 0
    for end in range(1, len(members) + 1):
        if end == len(members) or layout.assembly_of[members[end]] != layout.assembly_of[members[first]]:
            for fragment in near_pairs(outlines, layout, members[first:end], members[first:end], IDENTITY).ravel():
                found.append(fragment)
            first = end
    return np.array(found).reshape(-1, 2)


@njit(cache=True, fastmath=True)
def _normal_equations(
    contacts: np.ndarray, pairs: np.ndarray, centres: np.ndarray, wear_px: np.ndarray, scale_px: float, unworn: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each pair, its share of the Gauss-Newton system over the unknowns of a, then those of b."""
    blocks, sides = np.zeros((len(pairs), 8, 8)), np.zeros((len(pairs), 8))
    for contact in contacts:
        if contact.seam:
            a, b = pairs[contact.pair, 0], pairs[contact.pair, 1]
            across, lengthwise = pull(contact, scale_px)
            for n, weight, wanted, worn in (
                (contact.normal, across, -contact.depth, 1.0),
                (-1j * contact.normal, lengthwise, contact.slip, 0.0),
            ):
                lever_a = ((contact.place - centres[a]).conjugate() * n).imag / LEVER_PX
                lever_b = ((contact.place - centres[b]).conjugate() * n).imag / LEVER_PX
                row = (-n.real, -n.imag, -lever_a, worn, n.real, n.imag, lever_b, worn)
                for i in range(8):
                    sides[contact.pair, i] += weight * wanted * row[i]
                    for j in range(8):
                        blocks[contact.pair, i, j] += weight * row[i] * row[j]
    for pair in range(len(pairs)):  # neighbours are worn alike, and by little unless the seams insist
        for i, j, own, other in ((3, 7, pairs[pair, 0], pairs[pair, 1]), (7, 3, pairs[pair, 1], pairs[pair, 0])):
            blocks[pair, i, i] += 1 + unworn
            blocks[pair, i, j] -= 1
            sides[pair, i] += wear_px[other] - (1 + unworn) * wear_px[own]
    return blocks, sides


def _touching(outlines: Outlines, layout: Layout, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pairs = _neighbours(outlines, layout, members[np.argsort(layout.assembly_of[members], kind="stable")])
    return pairs, find_contacts(outlines, layout, pairs, IDENTITY, 0.0, False)


def refine_poses(outlines: Outlines, layout: Layout, members: np.ndarray) -> None:
    """Moves `members`, which are whole assemblies, until their seams close as well as they all can."""
    pairs, contacts = _touching(outlines, layout, members)
    pairs = pairs[np.bincount(contacts["pair"][contacts["seam"]], minlength=len(pairs)) >= SHORTEST_SEAM_NODES]
    size, unworn = UNKNOWNS * len(members), UNWORN_PULL[outlines.gap_spread_px > 0]
    unknowns = (UNKNOWNS * np.searchsorted(members, pairs)[..., None] + np.arange(UNKNOWNS)).reshape(-1, 2 * UNKNOWNS)
    rows, columns = np.repeat(unknowns, 2 * UNKNOWNS, axis=1).ravel(), np.tile(unknowns, 2 * UNKNOWNS).ravel()
    for scale_px in (2.5, 1.5, 1.0):
        centres = layout.rotations * outlines.centres + layout.translations
        contacts = find_contacts(outlines, layout, pairs, IDENTITY, 0.0, False)
        blocks, sides = _normal_equations(contacts, pairs, centres, layout.wear_px, scale_px, unworn)
        system = coo_array((blocks.ravel(), (rows, columns)), (size, size)).tocsc() + DAMPING * eye_array(size)
        x, y, rotation, wear = (
            spsolve(system, np.bincount(unknowns.ravel(), sides.ravel(), size)).reshape(-1, UNKNOWNS).T
        )
        rotation = np.exp(1j * rotation / LEVER_PX)
        layout.rotations[members] *= rotation
        layout.translations[members] = (
            rotation * (layout.translations - centres)[members] + centres[members] + x + 1j * y
        )
        layout.wear_px[members] += wear


@njit(cache=True)
def _close(outlines: Outlines, layout: Layout, members: np.ndarray, pairs: np.ndarray, contacts: np.ndarray) -> None:
    for f in members:
        layout.seam_quality[f] = 0
        layout.free[outlines.starts[f] : outlines.starts[f + 1]] = True
    for contact in contacts:
        if contact.seam or contact.depth > -CLOSED_PX / 4:
            layout.free[contact.node] &= contact.depth < -CLOSED_PX
        if contact.seam:
            quality = layout.seam_quality[pairs[contact.pair, 1]]
            quality[0] += 1
            quality[1] += contact.similarity
            quality[2] += min(abs(contact.depth), 2.0)
    for f in members:  # the odd node left at a corner or a bite is nothing to search from
        free, run = layout.free[outlines.starts[f] : outlines.starts[f + 1]], 0
        for k in range(len(free) + SHORTEST_FREE_RUN):
            if free[k % len(free)]:
                run += 1
                continue
            if run < SHORTEST_FREE_RUN and k >= SHORTEST_FREE_RUN:
                for back in range(1, run + 1):
                    free[(k - back) % len(free)] = False
            run = 0


def close_seams(outlines: Outlines, layout: Layout, members: np.ndarray) -> None:
    """Works out which nodes of `members`, which are whole assemblies, are still free."""
    _close(outlines, layout, members, *_touching(outlines, layout, members))
