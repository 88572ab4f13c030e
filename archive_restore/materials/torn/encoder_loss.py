"""The encoder's loss: each stretch of edge must pick out its partner among all the others in the batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from archive_restore.geometry.ribbon import Ribbon
from archive_restore.materials.torn.examples import Example, draw_source, tear_example, true_partners, varied_condition
from archive_restore.models.descriptors import partner_signs
from archive_restore.models.encoder import Encoder
from archive_restore.models.patches import cut_patches
from archive_restore.models.precision import mixed_precision
from archive_restore.settings import MaterialName

TEMPERATURE = 0.05
PICTURES_PER_STEP = 4
PIECES_PER_PICTURE = 18
QUERIES_PER_STEP = 2048
RECENT_PICTURES = 300  # tearing costs more than learning, so a step tears one picture and reuses recent ones


def _restyled(rng: np.random.Generator, ribbons: list[Ribbon]) -> list[Ribbon]:
    """The same fragments, perhaps with their colour channels in another order."""
    order = rng.permutation(3) if rng.random() < 0.35 else np.arange(3)
    return [replace(ribbon, colours=ribbon.colours[..., order]) for ribbon in ribbons]


class ContrastiveLoss:
    def __init__(self, encoder: Encoder, pictures: Sequence[np.ndarray], seed: int, material: MaterialName) -> None:
        self.encoder, self.pictures, self.seed, self.material = encoder, pictures, seed, material
        self.example = lru_cache(2 * RECENT_PICTURES)(self._example)

    def _example(self, number: int) -> tuple[Example, np.ndarray]:
        rng = np.random.default_rng([self.seed, 0, number])
        condition = varied_condition(rng, self.material)
        picture, damage = draw_source(rng, self.pictures, PIECES_PER_PICTURE, condition), condition.damage
        example = tear_example(rng, picture, PIECES_PER_PICTURE, condition)
        return example, true_partners(example, 2 * max(damage.wear_px + damage.erosion_px - 1.5, 0))

    def _batch(self, rng: np.random.Generator, step: int) -> tuple[list[Ribbon], np.ndarray]:
        newest = step + PICTURES_PER_STEP
        recent = np.arange(max(newest - RECENT_PICTURES, 0), newest)
        ribbons, partners = [], np.empty(0, int)
        for number in [newest, *rng.choice(recent, PICTURES_PER_STEP - 1, replace=False)]:
            example, facing = self.example(int(number))
            ribbons += _restyled(rng, example.ribbons)
            partners = np.r_[partners, np.where(facing < 0, -1, facing + len(partners))]
        return ribbons, partners

    def __call__(self, step: int) -> Tensor:
        rng = np.random.default_rng([self.seed, 1, step])
        device = self.encoder.head.weight.device
        ribbons, partners = self._batch(rng, step)
        queries = rng.permutation(np.flatnonzero(partners >= 0))[:QUERIES_PER_STEP]
        patches = cut_patches(ribbons, device)
        with mixed_precision(device):
            descriptors = self.encoder(patches)
        wanted = descriptors[queries] * torch.from_numpy(partner_signs(descriptors.shape[1])).to(device) / TEMPERATURE
        # The partner's two neighbours get a little credit: the search indexes only some nodes, so it needs slack.
        targets = descriptors[patches.rings.neighbours((-1, 0, 1))[partners[queries]]]
        right = (targets * wanted[:, None]).sum(2) @ torch.tensor([0.15, 0.7, 0.15], device=device)
        with mixed_precision(device):  # InfoNCE, in blocks that fit a CPU's cache
            odds = [(block @ descriptors.T).exp_().sum(1).float() for block in wanted.split(512)]
        return (torch.cat(odds).log() - right).mean()
