"""What the encoder learns from: batches of torn pictures, with the nodes that face each other in them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from archive_restore.geometry.ribbon import Ribbon
from archive_restore.materials.describing import Describer
from archive_restore.materials.torn.examples import draw_original, tear_example, true_partners
from archive_restore.materials.training import recent
from archive_restore.models.encoder import Encoder
from archive_restore.models.partner_loss import partner_loss
from archive_restore.simulation.conditions import Condition
from archive_restore.simulation.damage import Damage

PICTURES_PER_STEP = 4  # this and the other counts for a step are multiplied by the batch scale
PIECES_PER_PICTURE = 18
QUERIES_PER_STEP = 2048
RECENT_PICTURES = 300  # tearing costs more than learning, so a step tears one picture and reuses recent ones
SHUFFLED_CHANNELS_SHARE = 0.35
GREY_SHARE = 0.05
BLANKED_SHARE = 0.1  # of the pictures have something blanked in every ribbon
WHOLLY_BLANK_SHARE = 0.25  # of those ribbons
MOST_BLANK_ROWS = 4
EXAMPLE_STREAM = 0  # these keep the random draws of one seed apart
STEP_STREAM = 1


class PairedRibbons(NamedTuple):
    ribbons: list[Ribbon]
    partners: np.ndarray  # for each of their nodes, the node that faces it, or -1


def _extra_gap_px(damage: Damage) -> float:
    """How much further than usual a node's partner may lie, when both edges have retreated."""
    return 2 * max(damage.mean_retreat_px - 1.5, 0)


def _restyled(rng: np.random.Generator, ribbons: list[Ribbon]) -> list[Ribbon]:
    """The same fragments, perhaps with their colour channels in another order, or all alike as in a grey scan."""
    order = rng.permutation(3) if rng.random() < SHUFFLED_CHANNELS_SHARE else np.arange(3)
    if rng.random() < GREY_SHARE:
        order = np.full(3, order[1])
    return [replace(ribbon, colours=np.take(ribbon.colours, order, axis=2)) for ribbon in ribbons]


def _blanked(rng: np.random.Generator, ribbon: Ribbon) -> Ribbon:
    """Without its outer rows or without any picture, so that the encoder learns to match by what is left."""
    if rng.random() < WHOLLY_BLANK_SHARE:
        return replace(ribbon, colours=np.full_like(ribbon.colours, rng.integers(256)))
    first_kept = rng.integers(1, MOST_BLANK_ROWS + 1)
    rows = np.maximum(np.arange(ribbon.colours.shape[1]), first_kept)
    return replace(ribbon, colours=np.take(ribbon.colours, rows, axis=1))


def _as_one(examples: Sequence[PairedRibbons]) -> PairedRibbons:
    ribbons = []
    partners = []
    nodes_before = 0
    for example in examples:
        ribbons += example.ribbons
        partners.append(np.where(example.partners < 0, -1, example.partners + nodes_before))
        nodes_before += len(example.partners)
    return PairedRibbons(ribbons, np.concatenate(partners))


@dataclass(frozen=True)
class ContrastiveLoss:
    pictures: Sequence[np.ndarray]
    seed: int
    describer: Describer
    draw_condition: Callable[[np.random.Generator], Condition]
    batch_scale: int

    def examples_for(self, step: int) -> range:
        return recent((step + PICTURES_PER_STEP + 1) * self.batch_scale, (RECENT_PICTURES + 1) * self.batch_scale)

    def draw_example(self, number: int) -> PairedRibbons:
        rng = np.random.default_rng([self.seed, EXAMPLE_STREAM, number])
        condition = self.draw_condition(rng)
        picture = draw_original(rng, self.pictures, PIECES_PER_PICTURE, condition)
        example = tear_example(rng, self.describer, picture, PIECES_PER_PICTURE, condition)
        ribbons = _restyled(rng, example.ribbons)
        if rng.random() < BLANKED_SHARE:
            ribbons = [_blanked(rng, ribbon) for ribbon in ribbons]
        return PairedRibbons(ribbons, true_partners(example, _extra_gap_px(condition.damage)))

    def _draw_batch(self, rng: np.random.Generator, step: int) -> list[int]:
        """The numbers of the step's new examples, and of some older ones."""
        offered = self.examples_for(step)
        new = offered[-self.batch_scale :]
        older = rng.choice(np.arange(offered.start, new.start), (PICTURES_PER_STEP - 1) * len(new), replace=False)
        return [*new, *older.tolist()]

    def __call__(self, network: Encoder, step: int, examples: Mapping[int, PairedRibbons]) -> Tensor:
        """InfoNCE over every node of the batch."""
        rng = np.random.default_rng([self.seed, STEP_STREAM, step])
        ribbons, partners = _as_one([examples[number] for number in self._draw_batch(rng, step)])
        queries = rng.permutation(np.flatnonzero(partners >= 0))[: QUERIES_PER_STEP * self.batch_scale]
        return partner_loss(network, ribbons, queries, partners[queries])
