"""Frescoes are trained like torn pieces, on eroded walls and slabs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from archive_restore.materials.fresco.describer import FrescoDescriber
from archive_restore.materials.fresco.erosion import draw_varied_wall
from archive_restore.materials.fresco.matcher import FrescoMatcher
from archive_restore.materials.fresco.practice_finds import draw_fresco_examples
from archive_restore.materials.torn.examples import Example
from archive_restore.materials.torn.practice_heaps import HeapPlan
from archive_restore.materials.torn.trainer import TornTrainer
from archive_restore.simulation.conditions import Condition

SLAB_SHARE = 0.45


class FrescoTrainer(TornTrainer):
    describer = FrescoDescriber()
    matcher = FrescoMatcher()
    right_within_px = 10.0
    two_sided_share = 0
    with_copies_share = 0

    @property
    def tree_parameters(self) -> Mapping[str, float]:
        """More trees, each more cautious: finds differ more from one another, and there are twice the features."""
        return {"num_iterations": 360, "learning_rate": 0.07, "min_data_in_leaf": 80, "feature_fraction": 0.4}

    def draw_condition(self, rng: np.random.Generator) -> Condition:
        return draw_varied_wall(rng, slabs=rng.random() < SLAB_SHARE)

    def draw_examples(
        self, rng: np.random.Generator, pictures: Sequence[np.ndarray], plan: HeapPlan
    ) -> Iterator[Example]:
        return draw_fresco_examples(rng, pictures, plan)
