"""The encoder's loss: each stretch of edge must pick out its partner among all the others in the batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from archive_restore.geometry.ribbon import Ribbon
from archive_restore.materials.describing import Describer
from archive_restore.materials.torn.examples import draw_original, tear_example, true_partners
from archive_restore.materials.training import recent
from archive_restore.models.descriptors import partner_signs
from archive_restore.models.encoder import Encoder
from archive_restore.models.patches import cut_patches
from archive_restore.models.precision import mixed_precision
from archive_restore.simulation.conditions import Condition
from archive_restore.simulation.damage import Damage

TEMPERATURE = 0.05
PICTURES_PER_STEP = 4
PIECES_PER_PICTURE = 18
QUERIES_PER_STEP = 2048
QUERIES_PER_BLOCK = 512  # so that a block's scores fit a CPU's cache
RECENT_PICTURES = 300  # tearing costs more than learning, so a step tears one picture and reuses recent ones
SHUFFLED_CHANNELS_SHARE = 0.35
# The partner's two neighbours get a little credit: the search indexes only some nodes, so it needs slack.
CREDIT_BY_OFFSET = {-1: 0.15, 0: 0.7, 1: 0.15}
EXAMPLE_STREAM = 0  # these keep the random draws of one seed apart
STEP_STREAM = 1


class PairedRibbons(NamedTuple):
    ribbons: list[Ribbon]
    partners: np.ndarray  # for each of their nodes, the node that faces it, or -1


def _extra_gap_px(damage: Damage) -> float:
    """How much further than usual a node's partner may lie, when both edges have retreated."""
    return 2 * max(damage.wear_px + damage.erosion_px - 1.5, 0)


def _restyled(rng: np.random.Generator, ribbons: list[Ribbon]) -> list[Ribbon]:
    """The same fragments, perhaps with their colour channels in another order."""
    order = rng.permutation(3) if rng.random() < SHUFFLED_CHANNELS_SHARE else np.arange(3)
    return [replace(ribbon, colours=ribbon.colours[..., order]) for ribbon in ribbons]


def _draw_batch(rng: np.random.Generator, numbers: range, examples: Mapping[int, PairedRibbons]) -> PairedRibbons:
    """The newest example and a few of the others, as one."""
    older = rng.choice(np.array(numbers[:-1]), PICTURES_PER_STEP - 1, replace=False)
    ribbons = []
    partners = np.empty(0, int)
    for number in [numbers[-1], *older.tolist()]:
        example = examples[number]
        ribbons += _restyled(rng, example.ribbons)
        partners = np.r_[partners, np.where(example.partners < 0, -1, example.partners + len(partners))]
    return PairedRibbons(ribbons, partners)


@dataclass(frozen=True)
class ContrastiveLoss:
    pictures: Sequence[np.ndarray]
    seed: int
    describer: Describer
    draw_condition: Callable[[np.random.Generator], Condition]

    def examples_for(self, step: int) -> range:
        return recent(step + PICTURES_PER_STEP + 1, RECENT_PICTURES + 1)

    def draw_example(self, number: int) -> PairedRibbons:
        rng = np.random.default_rng([self.seed, EXAMPLE_STREAM, number])
        condition = self.draw_condition(rng)
        picture = draw_original(rng, self.pictures, PIECES_PER_PICTURE, condition)
        example = tear_example(rng, self.describer, picture, PIECES_PER_PICTURE, condition)
        return PairedRibbons(example.ribbons, true_partners(example, _extra_gap_px(condition.damage)))

    def __call__(self, network: Encoder, step: int, examples: Mapping[int, PairedRibbons]) -> Tensor:
        """InfoNCE over every node of the batch."""
        rng = np.random.default_rng([self.seed, STEP_STREAM, step])
        device = next(network.parameters()).device
        ribbons, partners = _draw_batch(rng, self.examples_for(step), examples)
        queries = rng.permutation(np.flatnonzero(partners >= 0))[:QUERIES_PER_STEP]
        patches = cut_patches(ribbons, device)
        with mixed_precision(device):
            descriptors = network(patches)
        signs = torch.from_numpy(partner_signs(descriptors.shape[1])).to(device)
        wanted = descriptors[queries] * signs / TEMPERATURE
        targets = descriptors[patches.rings.neighbours(tuple(CREDIT_BY_OFFSET))[partners[queries]]]
        credit = torch.tensor(list(CREDIT_BY_OFFSET.values()), device=device)
        right = (targets * wanted[:, None]).sum(2) @ credit
        with mixed_precision(device):
            odds = [(block @ descriptors.T).exp_().sum(1).float() for block in wanted.split(QUERIES_PER_BLOCK)]
        return (torch.cat(odds).log() - right).mean()
