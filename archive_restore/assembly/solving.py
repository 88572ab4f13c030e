"""Assembles one cluster, with the assembler of its material."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from archive_restore.assembly.joins import LEAST_REPORTED, Pile
from archive_restore.matching.cascade import Judge
from archive_restore.matching.outlines import Layout
from archive_restore.settings import AssemblySettings


class Assembler(Protocol):
    def consider(self, candidates: np.ndarray) -> None:
        """Poses these candidates, and adds their seams to the open ones."""

    def join(self, sure_only: bool) -> None:
        """Joins until no seam is likely enough."""

    def snap(self, a: int, b: int, turn: complex, shift: complex) -> np.ndarray:
        """The seed, if any, nearest to a pose of `b` in `a`'s frame; or their best, if the pose is NaN.

        Where no seam lies near the pose, it is that pose itself with a score of 0.
        """

    def lock(self, seeds: np.ndarray) -> None:
        """Makes one join whatever its probability, unless something is in its way."""

    def joins(self, least: float = LEAST_REPORTED) -> np.ndarray: ...

    def finish(self) -> None: ...


def new_assembler(pile: Pile, layout: Layout, judge: Judge, settings: AssemblySettings) -> Assembler:
    if pile.material == "strips":  # each loads only its own compiled code
        from archive_restore.assembly.pages import PageAssembler

        return PageAssembler(pile, layout, judge, settings)
    from archive_restore.assembly.best_first import OutlineAssembler

    return OutlineAssembler(pile, layout, judge, settings)


def assemble(
    pile: Pile, layout: Layout, candidates: np.ndarray, judge: Judge, settings: AssemblySettings, sure_only: bool
) -> np.ndarray:
    """Changes `layout` in place and returns the joins, of `FOUND`. With no candidates, it only makes the locked ones.

    The leading candidates go first: their sure joins settle most of the others before those cost anything.
    """
    assembler = new_assembler(pile, layout, judge, settings)
    for a, b, _, turn, shift in pile.rulings[pile.rulings["right"]].tolist():
        if layout.owners[a] != layout.owners[b] and len(seeds := assembler.snap(a, b, turn, shift)):
            assembler.lock(seeds)
    if len(candidates):
        assembler.consider(candidates[candidates["rank"] < settings.leading_candidates])
        assembler.join(sure_only=True)
        assembler.consider(candidates[candidates["rank"] >= settings.leading_candidates])
        assembler.join(sure_only)
    assembler.finish()
    return assembler.joins()
