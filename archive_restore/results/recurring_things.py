"""Equipment that was cut out as a piece gives itself away by lying on plate after plate, beside other pieces.

A plate that was merely scanned several times shows the same company each time, and so none of its pieces recurs.
"""

from __future__ import annotations

import numpy as np

from archive_restore.archive.tables import Standing

PLATES_IF_DOUBTFUL = 3  # with different company, for what already looked a little like equipment,
PLATES_OTHERWISE = 6  # and for what looked like a piece, which its user may be trying beside one partner after another
MOST_RECURRING_SHARE = 0.5  # of a plate's fragments; if more of those that looked like pieces recur, they are pieces
COMPANY_STEP = 0.1  # in the logarithm of the company's area: two scans of one plate differ by far less
NO_COMPANY = -1000  # in those steps: whatever its size, a thing that lies alone has the same company each time
SAME_PLACE = 0.03  # in the logarithms of a plain thing's x and y on the plate, its length and its area
SAME_PLACE_NEIGHBOURS = 4
FELLOW_SIZE = 0.15  # in the logarithms of length and size


def _have_fellows(fragments: np.ndarray, plates: np.ndarray) -> np.ndarray:
    """Whether each lies beside another of much its size, as strips do. Then size and place prove nothing."""
    from scipy.spatial import cKDTree

    sizes = np.c_[plates, np.log1p(fragments["length_px"]), np.log1p(fragments["area_px"] ** 0.5)]
    return cKDTree(sizes).query_ball_point(sizes, FELLOW_SIZE, return_length=True) > 1


def _same_things(fragments: np.ndarray, matched_as: np.ndarray, plates: np.ndarray) -> np.ndarray:
    """A number for each. A plain thing is never recognised by its looks, so a doubtful one goes by size and place."""
    _, things = np.unique(matched_as, return_inverse=True)
    doubtful = np.flatnonzero(fragments["standing"] == Standing.DOUBTFUL)
    if len(doubtful) < PLATES_IF_DOUBTFUL:
        return things
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import cKDTree

    doubtful = doubtful[~_have_fellows(fragments, plates)[doubtful]]
    own = fragments[doubtful]
    places = np.log1p(np.c_[own["centre"].real, own["centre"].imag, own["length_px"], own["area_px"] ** 0.5])
    distances, others = cKDTree(places).query(places, SAME_PLACE_NEIGHBOURS, distance_upper_bound=SAME_PLACE)
    rows, columns = np.nonzero(np.isfinite(distances))
    ends = (things[doubtful[rows]], things[doubtful[others[rows, columns]]])
    links = coo_array((np.ones(len(rows), bool), ends), shape=(len(fragments), len(fragments)))
    return csgraph.connected_components(links, directed=False)[1][things]


def _companies(fragments: np.ndarray, plates: np.ndarray, things: np.ndarray) -> np.ndarray:
    """For each fragment, in how many different companies its thing has been seen."""
    areas_px = fragments["area_px"]
    others_px = np.bincount(plates, areas_px)[plates] - areas_px
    company = np.rint(np.log(np.maximum(others_px, 1) / areas_px) / COMPANY_STEP).astype(int)
    company[np.bincount(plates)[plates] == 1] = NO_COMPANY
    once_a_plate = np.unique(np.c_[things, plates], axis=0, return_index=True)[1]
    seen = np.unique(np.c_[things, company][once_a_plate], axis=0)
    return np.bincount(seen[:, 0], minlength=len(things))[things]


def are_recurring(fragments: np.ndarray, matched_as: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
    """For fragments that were found on plates. What a user has kept on one plate is a piece on all."""
    _, plates = np.unique(fragments[["content", "page"]], return_inverse=True)
    things = _same_things(fragments, matched_as, plates)
    companies = _companies(fragments, plates, things)
    is_doubtful = np.isin(things, things[fragments["standing"] == Standing.DOUBTFUL])
    often_seen = ~is_doubtful & (companies >= PLATES_OTHERWISE)
    are_few = (np.bincount(plates, often_seen) <= MOST_RECURRING_SHARE * np.bincount(plates))[plates]
    mostly_among_others = (np.bincount(things, are_few) > np.bincount(things) / 2)[things]
    recurs = (is_doubtful & (companies >= PLATES_IF_DOUBTFUL)) | (often_seen & mostly_among_others)
    return recurs & ~np.isin(things, things[is_kept])
