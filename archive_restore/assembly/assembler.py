"""Assembles one batch of fragments, with the assembler of its material."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from archive_restore.assembly.found_joins import LEAST_REPORTED
from archive_restore.matching.seams import fragment_pairs
from archive_restore.settings import AssemblySettings

NEAR_SHARE_OF_VOTES = 0.3


class Assembler(Protocol):
    """Changes the layout that it was given in place, and keeps the joins that it makes and the seams still open."""

    def add_candidates(self, candidates: np.ndarray) -> None:
        """Finds poses for these candidates, and adds their seams to the open ones."""

    def add_poses(self, pairs: np.ndarray) -> None:
        """Adds the seam that lies nearest to the pose of each of these pairs."""

    def join(self, sure_only: bool) -> None:
        """Joins until no seam is likely enough. With `sure_only`, that means the highest of the thresholds."""

    def snap(self, a: int, b: int, rotation: complex, translation: complex) -> np.ndarray:
        """The one pose hypothesis nearest to a pose of `b` in `a`'s frame.

        Where no seam lies near the pose, it is that pose itself with a score of 0.
        """

    def joins(self, least: float = LEAST_REPORTED) -> np.ndarray:
        """Of `FOUND`: the joins made, then the open seams that are worth reporting. See `worth_reporting`."""

    def finish(self) -> None:
        """Brings the layout up to date, if the assembler does not keep it so."""


def _leading(candidates: np.ndarray, settings: AssemblySettings) -> np.ndarray:
    """Each fragment's first few, and any that come near its best: no join is sure before its rivals have been seen."""
    pairs = fragment_pairs(candidates)
    most_votes = np.zeros(pairs.max() + 1)
    np.maximum.at(most_votes, pairs, candidates["votes"][:, None])
    comes_near = candidates["votes"] >= NEAR_SHARE_OF_VOTES * most_votes[pairs].min(1)
    return comes_near | (candidates["rank"] < settings.leading_candidates)


def assemble(
    assembler: Assembler,
    candidates: np.ndarray,
    settings: AssemblySettings,
    sure_only: bool,
) -> np.ndarray:
    """Changes the assembler's layout in place and returns the joins, of `FOUND`.

    The leading candidates go first: their sure joins decide most of the others before those cost anything.
    """
    if len(candidates):
        is_leading = _leading(candidates, settings)
        assembler.add_candidates(candidates[is_leading])
        assembler.join(sure_only=True)
        assembler.add_candidates(candidates[~is_leading])
        assembler.join(sure_only)
    assembler.finish()
    return assembler.joins()
