"""The seams within assemblies: which fragments touch, and how much of each outline is still free."""

from __future__ import annotations

import numpy as np
from numba import njit

from archive_restore.geometry.poses import IDENTITY
from archive_restore.matching.contacts import find_contacts, near_pairs
from archive_restore.matching.outlines import Layout, Outlines
from archive_restore.matching.seam_features import MOST_MISFIT_PX

CLOSED_PX = 4.0  # a node that faces another fragment this near is no longer free
TOUCHING_PX = 1.0  # nor is one this near, whichever way it faces
SHORTEST_FREE_RUN = 3  # the odd node left at a corner or a bite is nothing to search from


@njit(cache=True)
def _near_pairs_within(outlines: Outlines, layout: Layout, by_assembly: np.ndarray) -> np.ndarray:
    found = []
    first = 0
    for end in range(1, len(by_assembly) + 1):
        if end == len(by_assembly) or layout.assembly_of[by_assembly[end]] != layout.assembly_of[by_assembly[first]]:
            assembly = by_assembly[first:end]
            for fragment in near_pairs(outlines, layout, assembly, assembly, IDENTITY).ravel():
                found.append(fragment)
            first = end
    return np.array(found).reshape(-1, 2)


def neighbours(outlines: Outlines, layout: Layout, members: np.ndarray) -> np.ndarray:
    """(pairs, 2): each two of `members` that are near each other in one assembly, both ways round."""
    by_assembly = members[np.argsort(layout.assembly_of[members], kind="stable")]
    return _near_pairs_within(outlines, layout, by_assembly)


def inner_contacts(outlines: Outlines, layout: Layout, pairs: np.ndarray) -> np.ndarray:
    """Of `CONTACT`: where these neighbours meet as they lie."""
    return find_contacts(outlines, layout, pairs, IDENTITY, 0.0, False)


@njit(cache=True)
def _is_closed(contact: np.record) -> bool:
    return contact.depth > -TOUCHING_PX or (contact.seam and contact.depth >= -CLOSED_PX)


@njit(cache=True)
def close_short_runs(free: np.ndarray) -> None:
    """Closes each run of fewer than `SHORTEST_FREE_RUN` free nodes of one outline, in place."""
    run = 0
    for k in range(len(free) + SHORTEST_FREE_RUN):  # a run may go on past the end
        if free[k % len(free)]:
            run += 1
            continue
        if run < SHORTEST_FREE_RUN and k >= SHORTEST_FREE_RUN:
            for back in range(1, run + 1):
                free[(k - back) % len(free)] = False
        run = 0


@njit(cache=True)
def _mark_free_nodes(starts: np.ndarray, free: np.ndarray, members: np.ndarray, contacts: np.ndarray) -> None:
    for fragment in members:
        free[starts[fragment] : starts[fragment + 1]] = True
    for contact in contacts:
        if _is_closed(contact):
            free[contact.node] = False
    for fragment in members:
        close_short_runs(free[starts[fragment] : starts[fragment + 1]])


@njit(cache=True)
def _add_seam_quality(seam_quality: np.ndarray, contacts: np.ndarray) -> None:
    for contact in contacts:
        if contact.seam:
            quality = seam_quality[contact.b]
            quality.nodes += 1
            quality.similarity += contact.similarity
            quality.misfit_px += min(abs(contact.depth), MOST_MISFIT_PX)


def close_seams(outlines: Outlines, layout: Layout, members: np.ndarray) -> None:
    """Works out afresh the free nodes and the seam quality of `members`, which are whole assemblies."""
    contacts = inner_contacts(outlines, layout, neighbours(outlines, layout, members))
    _mark_free_nodes(outlines.starts, layout.free, members, contacts)
    layout.seam_quality[members] = 0
    _add_seam_quality(layout.seam_quality, contacts)
