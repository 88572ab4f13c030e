"""The surveyor's loss: what each place on a plate shows, with the most weight on and round what lies there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from archive_restore.materials.training import recent
from archive_restore.models.plate_kinds import CONTACT, Kind
from archive_restore.models.precision import mixed_precision
from archive_restore.models.surveyor import Surveyor
from archive_restore.simulation.plate_views import draw_view

VIEWS_PER_STEP = 6
RECENT_VIEWS = 1500
FIRST_VIEWS = 100  # drawn before the first step; each step then adds one
NEAR_PX = 7  # of the answer: the width of the band along an edge
KIND_WEIGHTS = np.array([1, 2, 3, 3, 4, 4, 3], np.uint8)  # by `Kind`: what is rare counts for more
EDGE_WEIGHT = 1  # on top of that
CONTACT_WEIGHT = 4  # contacts are rare
SWAPPED_COLOURS_SHARE = 0.15
EXAMPLE_STREAM = 9  # these keep the random draws of one seed apart
STEP_STREAM = 10

Example = tuple[np.ndarray, np.ndarray]  # a view; and at half its size, the share of each channel and then a weight


def _halved(mask: np.ndarray) -> np.ndarray:
    return cv2.resize(mask.view(np.uint8) * np.uint8(255), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _varied(rng: np.random.Generator, example: Example) -> Example:
    """Mirrored and turned, and now and then with its colours swapped."""
    way = rng.choice([1, -1])
    turns = int(rng.integers(4))
    pixels, truth = (np.rot90(part[::way], turns) for part in example)
    if rng.random() < SWAPPED_COLOURS_SHARE:
        pixels = pixels[..., rng.permutation(3)]
    return pixels, truth


@dataclass(frozen=True)
class SurveyLoss:
    pictures: Sequence[np.ndarray]
    seed: int

    def examples_for(self, step: int) -> range:
        return recent(step + FIRST_VIEWS, RECENT_VIEWS)

    def draw_example(self, number: int) -> Example:
        view = draw_view(np.random.default_rng([self.seed, EXAMPLE_STREAM, number]), self.pictures)
        shares = [_halved(view.kinds == kind.value) for kind in Kind]
        kinds = view.kinds[::2, ::2].copy()
        edges = cv2.morphologyEx(kinds, cv2.MORPH_GRADIENT, np.ones((NEAR_PX, NEAR_PX), np.uint8))
        weights = KIND_WEIGHTS[kinds] + EDGE_WEIGHT * (edges > 0)
        return view.pixels, np.dstack([*shares, _halved(view.contacts), weights.astype(np.uint8)])

    def __call__(self, network: Surveyor, step: int, examples: Mapping[int, Example]) -> Tensor:
        rng = np.random.default_rng([self.seed, STEP_STREAM, step])
        offered = self.examples_for(step)
        numbers = rng.integers(offered.start, offered.stop, VIEWS_PER_STEP).tolist()
        chosen = [_varied(rng, examples[number]) for number in numbers]
        device = next(network.parameters()).device
        pixels = torch.from_numpy(np.stack([pixels for pixels, _ in chosen])).to(device).float().contiguous()
        truth = torch.from_numpy(np.stack([truth for _, truth in chosen])).to(device).permute(0, 3, 1, 2)
        truth = truth.contiguous().float()
        with mixed_precision(device):
            logits = network(pixels).contiguous()
        surprise = -(logits[:, :CONTACT].log_softmax(1) * truth[:, :CONTACT]).sum(1) / 255
        contact_loss = binary_cross_entropy_with_logits(logits[:, CONTACT], truth[:, CONTACT] / 255)
        return (surprise * truth[:, -1]).mean() + CONTACT_WEIGHT * contact_loss
