"""What every assembler is given. Fragments are numbered within their batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from archive_restore.matching.constraints import CONSTRAINT, among_constraints, never_neighbours

if TYPE_CHECKING:
    from archive_restore.matching.outlines import Layout

UNKNOWN_MM_PER_PX = 0.7  # at the working scale, as for pieces about the size of a palm

# Says, of each pose hypothesis in a layout, whether something that the batch does not hold is in its way.
Obstacles = Callable[["Layout", np.ndarray], np.ndarray]


@dataclass(frozen=True)
class FragmentBatch:
    """The described fragments of one partition, all of one material and none without nodes."""

    nodes: Sequence[np.ndarray]  # each fragment's described outline
    details: Sequence[np.ndarray]  # whatever else the material's describer has stored of each
    reverse_sides: np.ndarray  # (fragments,): the other side of the same piece, or -1
    mirrors: np.ndarray  # (fragments, 2): the pose that takes the conjugate of a fragment's frame to its reverse side's
    population: int  # fragments of this material in the whole archive: among few, a fair match is likelier true
    mm_per_px: float = UNKNOWN_MM_PER_PX
    constraints: np.ndarray = field(default_factory=lambda: np.empty(0, CONSTRAINT))
    bodies: np.ndarray | None = None  # (fragments,): the first of those that locks fix each to; by default itself
    obstacles: Obstacles | None = None

    @property
    def counts(self) -> np.ndarray:
        """Each fragment's number of nodes."""
        return np.array([len(rows) for rows in self.nodes])

    def forbids(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Whether a reviewer has said that the two of each pair (a, b) are never neighbours."""
        return among_constraints(never_neighbours(self.constraints), a, b)
