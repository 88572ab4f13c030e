"""An assembly that is solved again and comes out as it was keeps its placements, and so its picture."""

from __future__ import annotations

import numpy as np

from archive_restore.clustering.labelling import members_of
from archive_restore.results.fragment_reader import find_ids

MOST_MOVEMENT = 0.02  # of a fragment's side: two solutions of one assembly differ by less
_POSE_FIELDS = ("rotation", "translation", "room_px")


def _landmarks(placed: np.ndarray, sides_px: np.ndarray) -> np.ndarray:
    """(fragments, 2): where two opposite corners of a square on each fragment lie in its assembly."""
    corners = np.stack([np.zeros(len(sides_px)), (1 + 1j) * sides_px], axis=1)
    return placed["rotation"][:, None] * corners + placed["translation"][:, None]


def _have_one_shape(now: np.ndarray, before: np.ndarray, sides_px: np.ndarray) -> bool:
    """Whether some rigid motion lays each of the landmarks `now` close to where it was `before`."""
    now = now - now.mean()
    before = before - before.mean()
    rotation = np.exp(1j * np.angle(np.vdot(now, before)))
    return bool((np.abs(rotation * now - before) <= MOST_MOVEMENT * sides_px[:, None]).all())


def keep_same_shapes(placed: np.ndarray, before: np.ndarray, reopened: np.ndarray, areas_px: np.ndarray) -> None:
    """Changes `placed`, whose assemblies have their ids. `reopened` and `areas_px` are by its fragments."""
    numbers = np.flatnonzero(reopened)
    former = before[find_ids(before["id"], placed["id"][numbers])[0]]
    same_members = former["assembly"] == placed["assembly"][numbers]
    numbers = numbers[same_members]
    former = former[same_members]

    sides_px = np.sqrt(areas_px[numbers])
    landmarks_now = _landmarks(placed[numbers], sides_px)
    landmarks_before = _landmarks(former, sides_px)
    for members in members_of(former["assembly"]):
        if _have_one_shape(landmarks_now[members], landmarks_before[members], sides_px[members]):
            for field in _POSE_FIELDS:
                placed[field][numbers[members]] = former[field][members]
