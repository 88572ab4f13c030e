"""The broken walls of a practice heap: an excavation's find, a single wall, a few pieces, or a mixture."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from archive_restore.materials.torn.examples import Example, draw_original, tear_example
from archive_restore.materials.torn.practice_heaps import HeapPlan, draw_mixture

MOST_PICTURES = 8
FIND_SHARE = 0.16  # of the heaps with chipped pieces
FIND_PIECES = (100, 1000)
SPARSE_SHARE = 0.6  # of the finds; if it were all, the trees would take any large find for a sparse one
ONE_WALL_SHARE = 0.45  # of the other heaps with chipped pieces
HANDFUL_SHARE = 0.5  # of those
FEW_SHARE = 0.15  # of all heaps hold only a few pieces of one wall, which may or may not be neighbours
FEW_PIECES = (2, 5)


def _draw_find(rng: np.random.Generator, pictures: Sequence[np.ndarray], plan: HeapPlan) -> Iterator[Example]:
    """As an excavation yields it: many pieces of a few walls, often with few of them neighbours."""
    found = np.exp(rng.uniform(*np.log(FIND_PIECES)))
    lost_share = rng.uniform(0.75, 0.93) if rng.random() < SPARSE_SHARE else rng.uniform(0, 0.4)
    condition = plan.condition.losing(lost_share)
    pieces_per_wall = int(rng.integers(150, 600))
    for _ in range(int(found / (1 - lost_share) / pieces_per_wall) + 1):
        wall = draw_original(rng, pictures, pieces_per_wall, condition)
        yield tear_example(rng, plan.describer, wall, pieces_per_wall, condition)


def _draw_one_wall(rng: np.random.Generator, pictures: Sequence[np.ndarray], plan: HeapPlan) -> Example:
    """Its pieces all look alike. There are a handful, or many."""
    count = int(rng.integers(5, 25) if rng.random() < HANDFUL_SHARE else rng.integers(40, 200))
    wall = draw_original(rng, pictures, count, plan.condition)
    return tear_example(rng, plan.describer, wall, count, plan.condition)


def _draw_few(rng: np.random.Generator, pictures: Sequence[np.ndarray], plan: HeapPlan) -> Example:
    found = int(rng.integers(*FEW_PIECES))
    count = found + int(rng.integers(10))
    condition = plan.condition.losing(1 - found / count)
    return tear_example(rng, plan.describer, draw_original(rng, pictures, count, condition), count, condition)


def draw_fresco_examples(rng: np.random.Generator, pictures: Sequence[np.ndarray], plan: HeapPlan) -> Iterator[Example]:
    chipped = plan.condition.damage.chip_px > 0
    if rng.random() < FEW_SHARE:
        yield _draw_few(rng, pictures, plan)
    elif chipped and rng.random() < FIND_SHARE:
        yield from _draw_find(rng, pictures, plan)
    elif chipped and rng.random() < ONE_WALL_SHARE:
        yield _draw_one_wall(rng, pictures, plan)
    else:
        yield from draw_mixture(rng, pictures, plan, MOST_PICTURES)
