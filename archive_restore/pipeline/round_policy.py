"""Who searches in which round. Every array is by fragment, and rounds are numbered from 1 across all levels."""

from __future__ import annotations

import numpy as np

MAX_ROUNDS = 40  # at one pyramid level
PATIENCE = 2  # rounds that an unchanged assembly keeps asking for a strong candidate that fell in another partition


def first_active(unsettled: np.ndarray, described: np.ndarray, leads: np.ndarray, is_loose: np.ndarray) -> np.ndarray:
    """The unsettled fragments that lead at this level.

    One that takes part without leading never searches here. It may be the large piece that a small one has been
    waiting for, so then every loose fragment that leads searches too.
    """
    active = unsettled & leads
    if (unsettled & described & ~leads).any():
        active |= is_loose & leads
    return active


def makes_only_sure_joins(number: int, first: int) -> bool:
    """In a level's `first` round, since a task sees only some of the rivals."""
    return number == first


def still_asking(unmet: np.ndarray, changed_in: np.ndarray, number: int, first: int) -> np.ndarray:
    """Those of the `unmet` fragments, given by number, that have not run out of patience."""
    waiting_since = np.maximum(changed_in[unmet], first)
    return unmet[number - waiting_since <= PATIENCE]


def next_active(active: np.ndarray, was_sure_only: bool, woken: np.ndarray, asking: np.ndarray) -> np.ndarray:
    """Those that the round has `woken`, and those still `asking`, given by number.

    After a round of sure joins only, all that were `active` search once more, for the less sure ones.
    """
    following = woken.copy()
    following[asking] = True
    if was_sure_only:
        following |= active
    return following
