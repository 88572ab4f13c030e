"""What the networks and the trees of torn pieces learn from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from archive_restore.assembly.assembler import Assembler
from archive_restore.materials.describing import Describer
from archive_restore.materials.matching import Matcher
from archive_restore.materials.torn.describer import TornDescriber
from archive_restore.materials.torn.encoder_loss import ContrastiveLoss
from archive_restore.materials.torn.examples import Example
from archive_restore.materials.torn.matcher import TornMatcher
from archive_restore.materials.torn.practice_heaps import HeapContents, HeapPlan
from archive_restore.materials.torn.practice_papers import draw_torn_examples
from archive_restore.materials.torn.practice_rounds import OutlineHeap
from archive_restore.materials.training import Loss, PracticeHeap
from archive_restore.models.descriptors import partner_signs
from archive_restore.models.windows import CloseLook, PairInput, Windows
from archive_restore.simulation.conditions import Condition
from archive_restore.simulation.varied_sheets import draw_varied_sheet


def _from_other_side(inputs: PairInput) -> PairInput:
    """The same seams, with the two sides exchanged and walked the other way."""
    windows = Windows._make(np.ascontiguousarray(part[:, ::-1, ::-1]) for part in inputs.windows)
    signs = partner_signs(windows.codes.shape[-1]).astype(np.int8)
    look = CloseLook(
        filled=inputs.filled[:, ::-1],
        similarities=inputs.similarities[:, ::-1],
        gaps_px=inputs.gaps_px[:, ::-1, ::-1],
        juts=inputs.juts[:, ::-1, ::-1, ::-1],
        greys=inputs.greys[:, ::-1, ::-1, ::-1],
        bands=inputs.bands[:, ::-1, ::-1, ::-1],
    )
    return PairInput(*windows._replace(codes=windows.codes * signs), *look)


class TornTrainer:
    """A material that is also matched along whole outlines may subclass it."""

    describer: Describer = TornDescriber()
    matcher: Matcher = TornMatcher()
    longest_side_px = 1400  # training tears crops of about 500 px
    network_family = "outline"
    right_within_px = 6.0
    two_sided_share = 0.2  # of the practice heaps
    with_copies_share = 0.08

    @property
    def tree_parameters(self) -> Mapping[str, float]:
        return {}

    def draw_condition(self, rng: np.random.Generator) -> Condition:
        return draw_varied_sheet(rng)

    def draw_examples(
        self, rng: np.random.Generator, pictures: Sequence[np.ndarray], plan: HeapPlan
    ) -> Iterator[Example]:
        """The broken pictures of one practice heap."""
        return draw_torn_examples(rng, pictures, plan)

    def encoder_loss(self, pictures: Sequence[np.ndarray], seed: int, batch_scale: int) -> Loss:
        return ContrastiveLoss(pictures, seed, self.describer, self.draw_condition, batch_scale)

    def draw_heap(self, rng: np.random.Generator, pictures: Sequence[np.ndarray], encoder: Any) -> PracticeHeap:
        two_sided = rng.random() < self.two_sided_share
        with_copies = rng.random() < self.with_copies_share
        plan = HeapPlan(self.describer, self.draw_condition(rng), two_sided, with_copies)
        unseen_share = max(rng.uniform(-1, 0.9), 0)
        contents = HeapContents(plan)
        for example in self.draw_examples(rng, pictures, plan):
            contents.add_picture(rng, example)
        return OutlineHeap(
            batch=contents.described(rng, encoder),
            matcher=self.matcher,
            sources=np.array(contents.sources),
            poses=np.array(contents.poses),
            right_within_px=self.right_within_px,
            unseen_share=unseen_share,
        )

    def rule_of_thumb(self, features: np.ndarray) -> np.ndarray:
        names = list(self.matcher.features)
        lead = features[:, names.index("lead")]
        score_per_node = features[:, names.index("score_per_node")]
        return expit(lead - 2 + 10 * (score_per_node - 0.3))

    def pair_inputs(self, recorded: Mapping[str, np.ndarray], rows: np.ndarray, from_other_side: bool) -> PairInput:
        inputs = PairInput._make(recorded[name][rows] for name in PairInput._fields)
        return _from_other_side(inputs) if from_other_side else inputs

    def seam_places(self, assembler: Assembler, seeds: np.ndarray) -> np.ndarray:
        on_a = seeds["rotation"] * seeds["place"] + seeds["translation"]
        return np.stack([on_a, seeds["place"]], axis=1)
