"""Assembles one cluster, with the assembler of its material."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from archive_restore.assembly.found_joins import LEAST_REPORTED, FragmentBatch
from archive_restore.matching.outlines import Layout
from archive_restore.settings import AssemblySettings


class Assembler(Protocol):
    def consider(self, candidates: np.ndarray) -> None:
        """Poses these candidates, and adds their seams to the open ones."""

    def join(self, sure_only: bool) -> None:
        """Joins until no seam is likely enough."""

    def snap(self, a: int, b: int, rotation: complex, translation: complex) -> np.ndarray:
        """The seed, if any, nearest to a pose of `b` in `a`'s frame; or their best, if the pose is NaN.

        Where no seam lies near the pose, it is that pose itself with a score of 0.
        """

    def lock(self, seeds: np.ndarray) -> None:
        """Makes one join whatever its probability, unless something is in its way."""

    def joins(self, least: float = LEAST_REPORTED) -> np.ndarray: ...

    def finish(self) -> None: ...


def assemble(
    assembler: Assembler,
    batch: FragmentBatch,
    layout: Layout,
    candidates: np.ndarray,
    settings: AssemblySettings,
    sure_only: bool,
) -> np.ndarray:
    """Changes `layout` in place and returns the joins, of `FOUND`. With no candidates, it only makes the locked ones.

    The leading candidates go first: their sure joins settle most of the others before those cost anything.
    """
    for a, b, _, rotation, translation in batch.constraints[batch.constraints["right"]].tolist():
        if layout.assembly_of[a] != layout.assembly_of[b] and len(seeds := assembler.snap(a, b, rotation, translation)):
            assembler.lock(seeds)
    if len(candidates):
        assembler.consider(candidates[candidates["rank"] < settings.leading_candidates])
        assembler.join(sure_only=True)
        assembler.consider(candidates[candidates["rank"] >= settings.leading_candidates])
        assembler.join(sure_only)
    assembler.finish()
    return assembler.joins()
