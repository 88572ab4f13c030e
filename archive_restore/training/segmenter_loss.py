"""The segmenter's loss: how much of each pixel is covered, with the most weight along the edges."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from archive_restore.materials.training import recent
from archive_restore.models.precision import mixed_precision
from archive_restore.models.segmenter import Segmenter
from archive_restore.simulation.plate_scenes import SCENE_PX, draw_scene

CROP_PX = 160
CROPS_PER_STEP = 8
RECENT_SCENES = 500
STEPS_PER_SCENE = 2
EDGE_WIDTH_PX = 5
EDGE_WEIGHT = 4  # any other pixel has 1
EXAMPLE_STREAM = 7  # these keep the random draws of one seed apart
STEP_STREAM = 8

# The channels of an example, which are stacked so that they are cropped and rotated together.
PIXELS = slice(0, 3)
BACKING = slice(3, 6)
COVER = 6
WEIGHT = 7


def _draw_crop(rng: np.random.Generator, scene: np.ndarray) -> np.ndarray:
    top, left = rng.integers(SCENE_PX - CROP_PX + 1, size=2)
    crop = scene[top : top + CROP_PX, left : left + CROP_PX]
    crop = crop[:: rng.choice([1, -1])]
    return np.rot90(crop, int(rng.integers(4)))


@dataclass(frozen=True)
class CoverLoss:
    pictures: Sequence[np.ndarray]
    seed: int

    def examples_for(self, step: int) -> range:
        return recent(step // STEPS_PER_SCENE + CROPS_PER_STEP, RECENT_SCENES)

    def draw_example(self, number: int) -> np.ndarray:
        scene = draw_scene(np.random.default_rng([self.seed, EXAMPLE_STREAM, number]), self.pictures)
        kernel = np.ones((EDGE_WIDTH_PX, EDGE_WIDTH_PX), np.uint8)
        on_edge = cv2.morphologyEx(scene.cover, cv2.MORPH_GRADIENT, kernel) > 127
        weights = np.where(on_edge, EDGE_WEIGHT, 1).astype(np.uint8)
        return np.dstack([scene.pixels, scene.backing, scene.cover, weights])

    def __call__(self, network: Segmenter, step: int, examples: Mapping[int, np.ndarray]) -> Tensor:
        rng = np.random.default_rng([self.seed, STEP_STREAM, step])
        offered = self.examples_for(step)
        numbers = rng.integers(offered.start, offered.stop, CROPS_PER_STEP)
        crops = np.stack([_draw_crop(rng, examples[number]) for number in numbers.tolist()])
        batch = torch.from_numpy(crops).to(next(network.parameters()).device).float()
        with mixed_precision(batch.device):
            logits = network(batch[..., PIXELS], batch[..., BACKING])
        return binary_cross_entropy_with_logits(logits, batch[..., COVER] / 255, batch[..., WEIGHT])
