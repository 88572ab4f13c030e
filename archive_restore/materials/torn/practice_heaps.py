"""Draws small mixed heaps of torn pieces, so that the join classifier learns from the very seams it will meet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from archive_restore.geometry.poses import compose, invert
from archive_restore.geometry.ribbon import Ribbon
from archive_restore.matching.fragment_batch import UNKNOWN_MM_PER_PX, FragmentBatch
from archive_restore.materials.describing import Describer, Traced, describe
from archive_restore.materials.torn.examples import Example, draw_original, tear_example
from archive_restore.simulation.conditions import Condition
from archive_restore.simulation.variations import draw_back

STRANGERS_SHARE = 0.35  # of the heaps hold a few pieces each of many pictures, which must be left alone
ONLY_STRANGERS_SHARE = 0.5  # of those hold nothing else
STRANGERS_PER_PICTURE = 12  # at most, for each whole picture that a heap may hold
MIRRORING_SHARE = 0.2  # of the heaps hold mirror images,
MIRRORED_SHARE = 0.25  # of this share of their pictures
LOOK_ALIKES_SHARE = 0.4  # of the heaps come from a few pictures, which breeds the hardest rivals
PAIRED_SHARE = 0.9  # of two-sided pieces are known to be two sides of one


@dataclass(frozen=True)
class HeapPlan:
    """What all the pictures of one heap have in common."""

    describer: Describer
    condition: Condition
    two_sided: bool
    with_copies: bool


def _draw_whole_pictures(
    rng: np.random.Generator, pictures: Sequence[np.ndarray], plan: HeapPlan, most: int, mirroring: bool
) -> Iterator[Example]:
    for _ in range(int((most + 1) ** rng.random())):  # as many small heaps as large ones
        count = int(rng.integers(4, 41))
        picture = draw_original(rng, pictures, count, plan.condition)
        yield tear_as_planned(rng, pictures, plan, picture, count)
        if mirroring and rng.random() < MIRRORED_SHARE:
            yield tear_as_planned(rng, pictures, plan, np.ascontiguousarray(picture[::-1]), count)


def tear_as_planned(
    rng: np.random.Generator, pictures: Sequence[np.ndarray], plan: HeapPlan, picture: np.ndarray, count: int
) -> Example:
    back = draw_back(rng, pictures, picture) if plan.two_sided else None
    return tear_example(rng, plan.describer, picture, count, plan.condition, back)


def draw_mixture(
    rng: np.random.Generator, pictures: Sequence[np.ndarray], plan: HeapPlan, most_pictures: int
) -> Iterator[Example]:
    """Whole pictures, strangers or both, in one state of repair."""
    most = most_pictures // 2 if plan.two_sided else most_pictures
    with_strangers = rng.random() < STRANGERS_SHARE
    mirroring = rng.random() < MIRRORING_SHARE
    if rng.random() < LOOK_ALIKES_SHARE:
        pictures = [pictures[number] for number in rng.integers(len(pictures), size=rng.integers(1, 5))]
    if not with_strangers or rng.random() < 1 - ONLY_STRANGERS_SHARE:
        yield from _draw_whole_pictures(rng, pictures, plan, most, mirroring)
    sparse = replace(plan, condition=plan.condition.losing(rng.uniform(0.6, 0.9)))
    if with_strangers:
        for _ in range(int(np.exp(rng.uniform(1, np.log(STRANGERS_PER_PICTURE * most))))):
            count = int(rng.integers(8, 20))
            yield tear_as_planned(rng, pictures, sparse, draw_original(rng, pictures, count, plan.condition), count)


def _rescanned(rng: np.random.Generator, example: Example) -> Example:
    """Drive dumps hold copies of their scans in other formats."""
    copies = []
    for traced in example.traced:
        ribbon = traced.outline
        noisy = np.clip(ribbon.colours + rng.normal(0, 1.5, ribbon.colours.shape), 0, 255).astype(np.uint8)
        copies.append(
            traced._replace(
                outline=Ribbon(np.roll(ribbon.points, 1), np.roll(noisy, 1, 0), fine=np.roll(ribbon.fine, 1))
            )
        )
    return replace(example, traced=copies)


def _mirror_poses(side: Example, other_side: Example) -> list[list[complex]]:
    """For each piece, the pose that takes the mirror image of this side onto the other."""
    turned_over = compose((-1, side.last_column_px), tuple(side.poses.conj().T))
    return np.stack(compose(invert(tuple(other_side.poses.T)), turned_over), axis=1).tolist()


@dataclass
class HeapContents:
    """The fragments of a heap as it is filled, with an entry for each in every list."""

    plan: HeapPlan
    pictures: int = 0
    traced: list[Traced] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)
    poses: list[np.ndarray] = field(default_factory=list)
    reverse_sides: list[int] = field(default_factory=list)
    mirrors: list[list[complex]] = field(default_factory=list)

    def add_picture(self, rng: np.random.Generator, rectos: Example) -> None:
        """A picture's back is a source of its own. Every second one-sided picture has the copies, if any do."""
        count = len(rectos.traced)
        source = 2 * self.pictures
        paired = rng.random(count) < PAIRED_SHARE
        if rectos.versos:
            recto_rows = len(self.traced) + np.arange(count)
            self._add_side(rectos, rectos.versos, source, np.where(paired, recto_rows + count, -1))
            self._add_side(rectos.versos, rectos, source + 1, np.where(paired, recto_rows, -1))
        else:
            unpaired = np.full(count, -1)
            self._add_side(rectos, rectos, source, unpaired)
            if self.plan.with_copies and self.pictures % 2:
                self._add_side(_rescanned(rng, rectos), rectos, source, unpaired)
        self.pictures += 1

    def _add_side(self, side: Example, other_side: Example, source: int, reverse_sides: np.ndarray) -> None:
        self.traced += side.traced
        self.sources += [source] * len(side.traced)
        self.poses += list(side.poses)
        self.reverse_sides += reverse_sides.tolist()
        self.mirrors += _mirror_poses(side, other_side)

    def described(self, rng: np.random.Generator, encoder: Any) -> FragmentBatch:
        mm_per_px = self.plan.condition.mm_per_px
        if mm_per_px is None:
            mm_per_px = UNKNOWN_MM_PER_PX * np.exp(rng.normal(0, 0.3))
        nodes, details = describe(self.plan.describer, encoder, self.traced)
        return FragmentBatch(
            nodes=nodes,
            details=details,
            reverse_sides=np.array(self.reverse_sides),
            mirrors=np.array(self.mirrors),
            population=len(self.traced),
            mm_per_px=mm_per_px,
        )
