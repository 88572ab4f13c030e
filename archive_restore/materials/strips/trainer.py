"""What the networks and the trees of strips learn from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from archive_restore.assembly.assembler import Assembler
from archive_restore.materials.strips.edge_loss import StripLoss
from archive_restore.materials.strips.matcher import StripsMatcher
from archive_restore.materials.strips.nodes import Samples
from archive_restore.materials.strips.page_assembler import PageAssembler
from archive_restore.materials.strips.practice_pages import draw_strip_heap
from archive_restore.materials.training import SAME_STRETCH_PX, Loss, PracticeHeap


class StripsTrainer:
    longest_side_px = 2200
    network_family = "cut edges"

    @property
    def tree_parameters(self) -> Mapping[str, float]:
        return {}

    def encoder_loss(self, pictures: Sequence[np.ndarray], seed: int, batch_scale: int) -> Loss:
        return StripLoss(pictures, seed, batch_scale)

    def draw_heap(self, rng: np.random.Generator, pictures: Sequence[np.ndarray], encoder: Any) -> PracticeHeap:
        return draw_strip_heap(rng, pictures, encoder)

    def rule_of_thumb(self, features: np.ndarray) -> np.ndarray:
        lesser_lead = features[:, list(StripsMatcher().features).index("lesser_lead")]
        return expit(lesser_lead / 6 - 2)

    def pair_inputs(self, recorded: Mapping[str, np.ndarray], rows: np.ndarray, from_other_side: bool) -> Samples:
        samples = Samples._make(recorded[name][rows] for name in Samples._fields)
        if not from_other_side:
            return samples
        return samples._replace(grey=np.ascontiguousarray(samples.grey[..., ::-1, ::-1]))

    def seam_places(self, assembler: Assembler, seeds: np.ndarray) -> np.ndarray:
        """A seam takes a whole edge, so each edge is one place, well away from any other."""
        assert isinstance(assembler, PageAssembler)
        return assembler.open_seams.pairs * 2 * SAME_STRETCH_PX
