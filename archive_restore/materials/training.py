"""The part of a material that says what its networks and its trees learn from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

    from archive_restore.assembly.assembler import Assembler
    from archive_restore.matching.join_scorer import JoinScorer

SAME_STRETCH_PX = 16.0  # two seams whose middles lie this close on one fragment are rivals


class Loss(Protocol):
    """What a network learns from. Examples and steps follow from their numbers and a seed alone.

    So worker processes can draw examples ahead, and a resumed training sees what an unbroken one would.
    """

    def examples_for(self, step: int) -> range:
        """The numbers of the examples that a step may use. Neither end ever moves back."""

    def draw_example(self, number: int) -> Any: ...

    def __call__(self, network: Any, step: int, examples: Mapping[int, Any]) -> Tensor: ...


class PracticeHeap(Protocol):
    """Simulated fragments with their truth. The join classifier learns from the seams met in restoring them."""

    def restore(self, scorer: JoinScorer) -> None:
        """Assembles the heap in memory as a run would, so that `scorer` is shown the same seams."""

    def right(self, seeds: np.ndarray) -> np.ndarray:
        """Which of these pose hypotheses are true joins in the true pose."""


class Trainer(Protocol):
    longest_side_px: int  # larger pictures are shrunk to this
    network_family: str  # a training may start from the weights of any material of the same family

    @property
    def tree_parameters(self) -> Mapping[str, float]:
        """LightGBM's parameters for new trees, where they differ from the common ones."""

    def encoder_loss(self, pictures: Sequence[np.ndarray], seed: int, batch_scale: int) -> Loss:
        """Each step learns from `batch_scale` times as many examples as suit a CPU."""

    def draw_heap(self, rng: np.random.Generator, pictures: Sequence[np.ndarray], encoder: Any) -> PracticeHeap: ...

    def rule_of_thumb(self, features: np.ndarray) -> np.ndarray:
        """A probability for each seam. It stands in for the trees until the first are trained."""

    def pair_inputs(self, recorded: Mapping[str, np.ndarray], rows: np.ndarray, from_other_side: bool) -> Any:
        """What the pair network reads of these seams, from the arrays that were recorded under its fields' names."""

    def seam_places(self, assembler: Assembler, seeds: np.ndarray) -> np.ndarray:
        """(seams, 2): where each of the assembler's open seams lies on its two fragments. See `SAME_STRETCH_PX`."""


def recent(newest: int, count: int) -> range:
    """The `count` numbers below `newest`, or as many as there are."""
    return range(max(newest - count, 0), newest)
