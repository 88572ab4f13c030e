"""The segmenter's loss: how much of each pixel is covered, with the most weight along the edges."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor

from archive_restore.models.precision import mixed_precision
from archive_restore.models.segmenter import Segmenter
from archive_restore.simulation.plate_scenes import SCENE_PX, draw_scene

CROP_PX = 160
CROPS_PER_STEP = 8
RECENT_SCENES = 500
STEPS_PER_SCENE = 2
EDGE_WEIGHT = 3


class CoverLoss:
    def __init__(self, segmenter: Segmenter, pictures: Sequence[np.ndarray], seed: int) -> None:
        self.segmenter, self.pictures, self.seed = segmenter, pictures, seed
        self.scene = lru_cache(2 * RECENT_SCENES)(self._scene)

    def _scene(self, number: int) -> np.ndarray:
        """(side, side, 8): pixels, backing, cover and weight."""
        scene = draw_scene(np.random.default_rng([self.seed, 7, number]), self.pictures)
        edge = cv2.morphologyEx(scene.cover, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) > 127
        return np.dstack([scene.pixels, scene.backing, scene.cover, (1 + EDGE_WEIGHT * edge).astype(np.uint8)])

    def __call__(self, step: int) -> Tensor:
        rng, newest, crops = np.random.default_rng([self.seed, 8, step]), step // STEPS_PER_SCENE + CROPS_PER_STEP, []
        for number in rng.integers(max(newest - RECENT_SCENES, 0), newest, CROPS_PER_STEP):
            y, x = rng.integers(SCENE_PX - CROP_PX + 1, size=2)
            crop = self.scene(int(number))[y : y + CROP_PX, x : x + CROP_PX]
            crops.append(np.rot90(crop[:: rng.choice([1, -1])], int(rng.integers(4))))
        batch = torch.from_numpy(np.stack(crops)).to(self.segmenter.head.weight.device).float()
        with mixed_precision(batch.device):
            logits = self.segmenter(batch[..., :3], batch[..., 3:6])
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, batch[..., 6] / 255, batch[..., 7])
