"""A verdict's pose is stored between two masks as they were photographed, so that it outlasts any perspective.

No pose holds all over two pieces in perspective. This one holds where they meet, and that is what a reviewer judged.
"""

from __future__ import annotations

import cmath
from typing import NamedTuple

import numpy as np

from archive_restore.geometry.perspective import projected
from archive_restore.results.inventory import Inventory
from archive_restore.results.pair_poses import meeting_places, shapes_of

INVERSE_STEPS = 40  # each leaves about a fifth of the error
SEAM_REACH = 0.4  # of the moved piece's side, to either side of where the two meet


class PosedFaces(NamedTuple):
    """The ids of two fragments, and the pose that takes the second's mask onto the first's."""

    a: int
    b: int
    rotation: complex
    translation: complex


def _is_affected(inventory: Inventory, posed: PosedFaces) -> bool:
    return posed.a in inventory.straightenings or posed.b in inventory.straightenings


def _straightened_points(inventory: Inventory, fragment: int, points: np.ndarray) -> np.ndarray:
    straightening = inventory.straightenings.get(fragment)
    return projected(straightening.matrix, points) if straightening else points


def as_straightened(inventory: Inventory, posed: PosedFaces) -> PosedFaces:
    """Between the masks that the result has: it lays the same two ends of their seam on each other."""
    if not _is_affected(inventory, posed):
        return posed
    fixed, moved = shapes_of(inventory, np.array([posed.a, posed.b], np.uint64))
    meeting = meeting_places(fixed, moved, np.array(posed.rotation), np.array(posed.translation))
    along = cmath.rect(SEAM_REACH * moved["area_px"] ** 0.5 + 1, cmath.phase(1j * (meeting - moved["centre"])))
    ends = meeting + np.array([-along, along])
    first_on_b, last_on_b = _straightened_points(inventory, posed.b, ends).tolist()
    first_on_a, last_on_a = _straightened_points(inventory, posed.a, posed.rotation * ends + posed.translation).tolist()
    rotation = (last_on_a - first_on_a) / (last_on_b - first_on_b)
    return posed._replace(rotation=rotation, translation=first_on_a - rotation * first_on_b)


def as_photographed(inventory: Inventory, posed: PosedFaces) -> PosedFaces:
    """The inverse of `as_straightened`."""
    if not _is_affected(inventory, posed):
        return posed
    guess = posed
    for _ in range(INVERSE_STEPS):
        reached = as_straightened(inventory, guess)
        rotation = guess.rotation + posed.rotation - reached.rotation
        guess = guess._replace(
            rotation=rotation, translation=guess.translation + posed.translation - reached.translation
        )
    return guess
