"""Keeps an assembler off the locked fragments that it cannot see: blank strips, and pieces of another size."""

from __future__ import annotations

from copy import deepcopy

import numpy as np

from archive_restore.assembly.silhouettes import Silhouettes
from archive_restore.geometry.poses import compose, invert
from archive_restore.matching.outlines import Layout, loose_layout
from archive_restore.matching.verification import hypothesis_pose
from archive_restore.materials.registry import MATERIAL_BY_CODE
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.run_state import State


def read_silhouettes(scans: FragmentReader, state: State, zooms: np.ndarray) -> Silhouettes:
    """`zooms` has the working pixels to each reference pixel, by fragment."""

    def read_mask(fragment: int) -> np.ndarray:
        return next(scans.masks(np.array([fragment])))

    codes = state.placed["material"].tolist()
    hulls = scans.hulls(np.arange(len(codes)))
    most_covered = np.array([MATERIAL_BY_CODE[code].rules.most_covered_share for code in codes])
    return Silhouettes(hulls, read_mask, zooms * state.placed["scale"], most_covered)


def mask_layout(state: State) -> Layout:
    """Its poses take masks into their assemblies' reference pixels."""
    placed = state.placed
    return loose_layout(np.zeros(len(placed), int))._replace(
        assembly_of=state.assembly_of.copy(),
        rotations=placed["rotation"] * placed["scale"],
        translations=placed["translation"].copy(),
    )


class LockedObstacles:
    """Each fragment of `state` moves with a guide, which the assembler does see. One that it sees is its own."""

    def __init__(
        self, scans: FragmentReader, state: State, guides: np.ndarray, seen: np.ndarray, hidden: np.ndarray, zoom: float
    ) -> None:
        """`guides` has numbers in `state`. `seen` and `hidden` are masks: the assembler's fragments, and obstacles."""
        self.silhouettes = read_silhouettes(scans, state, np.full(len(guides), zoom))
        self.hidden = hidden
        self.zoom = zoom
        self.guides = np.searchsorted(np.flatnonzero(seen), guides)  # in the assembler's numbers
        self.masks = mask_layout(state)
        of_guides = (state.placed["rotation"][guides], state.placed["translation"][guides])
        self.on_guides = compose(invert(of_guides), (self.masks.rotations, self.masks.translations))

    def __call__(self, layout: Layout, hypotheses: np.ndarray) -> np.ndarray:
        """Whether joining by each hypothesis would lay a fragment on an obstacle."""
        masks = self._following(layout)
        carriers = masks.assembly_of[self.hidden]
        of_a = layout.assembly_of[hypotheses["a"]]
        of_b = layout.assembly_of[hypotheses["b"]]
        is_blocked = np.zeros(len(hypotheses), bool)
        for row in np.flatnonzero(np.isin(of_a, carriers) | np.isin(of_b, carriers)):
            fixed = np.flatnonzero(masks.assembly_of == of_a[row])
            moving = np.flatnonzero(masks.assembly_of == of_b[row])
            rotation, translation = hypothesis_pose(layout, hypotheses[row])
            trial = deepcopy(masks)
            trial.move(moving, fixed[0], (rotation, translation / self.zoom))
            pairs = self.silhouettes.near_pairs(trial, fixed[self.hidden[fixed]], moving)
            pairs += self.silhouettes.near_pairs(trial, fixed, moving[self.hidden[moving]])
            is_blocked[row] = self.silhouettes.any_overlap(trial, pairs)
        return is_blocked

    def _following(self, layout: Layout) -> Layout:
        """The masks where the assembler's `layout` now has them."""
        of_guides = (layout.rotations[self.guides], layout.translations[self.guides] / self.zoom)
        rotations, translations = compose(of_guides, self.on_guides)
        return self.masks._replace(
            assembly_of=layout.assembly_of[self.guides],
            rotations=np.asarray(rotations),
            translations=np.asarray(translations),
        )
