"""The perspectives of the photographs that a result has put straight, and what they do to each fragment.

Wherever such a fragment is matched, posed or drawn, its *mask* is the straightened one.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from archive_restore.archive.tables import PERSPECTIVE
from archive_restore.geometry.perspective import Perspective, Straightening, straightening
from archive_restore.results.scan_batches import ScanBatches

PERSPECTIVES = "result/perspectives"

Straightenings = Mapping[int, Straightening]  # by the fragment's id


def as_perspective(rows: np.ndarray) -> Perspective:
    """From `PERSPECTIVE`."""
    return Perspective._make(rows[name].copy() for name in Perspective._fields)


def as_rows(contents: np.ndarray, perspectives: Perspective) -> np.ndarray:
    rows = np.zeros(len(contents), PERSPECTIVE)
    rows["content"] = contents
    for name, values in perspectives._asdict().items():
        rows[name] = values
    return rows


def straightenings_of(rows: np.ndarray, batches: ScanBatches) -> Straightenings:
    """Of every stored fragment of the photographs that have these rows of `PERSPECTIVE`."""
    perspectives = as_perspective(rows)
    found = {}
    for row, content in enumerate(rows["content"].tolist()):
        fragments = batches.fragments[batches.fragments_of(content)]
        for fragment, origin, centre, length_px in fragments[["id", "origin", "centre", "length_px"]].tolist():
            found[fragment] = straightening(perspectives.take(row), origin, centre, length_px)
    return found


def shifts_of(straightenings: Straightenings, ids: np.ndarray) -> np.ndarray:
    """How far straightening moves each of these fragments on its mask."""
    return np.array([straightenings[one].shift if one in straightenings else 0 for one in ids.tolist()], complex)


def zooms_of(straightenings: Straightenings, ids: np.ndarray) -> np.ndarray:
    """1 for a fragment that is not straightened."""
    if not straightenings:
        return np.ones(len(ids))
    return np.array([straightenings[one].zoom if one in straightenings else 1 for one in ids.tolist()], float)


def mirrors_when_straightened(straightenings: Straightenings, pairs: np.ndarray) -> np.ndarray:
    """Rows of `SIDE_PAIR` are stored between the masks as they were photographed."""
    if not straightenings:
        return pairs
    moved = pairs.copy()
    moved["translation"] += shifts_of(straightenings, pairs["verso"])
    moved["translation"] -= pairs["rotation"] * shifts_of(straightenings, pairs["recto"]).conj()
    return moved
