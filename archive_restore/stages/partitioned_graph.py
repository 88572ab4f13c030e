"""The graph that label propagation reads, with its parts held by Ray workers and never by the driver."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from archive_restore.clustering.propagation import Proposals, best_labels, one_part, relabelled
from archive_restore.meters import observe

if TYPE_CHECKING:
    from archive_restore.runtime.session import Session

NODES_PER_PART = 100_000


def _gather(part: int, parts: int, *pieces: csr_array) -> csr_array:
    return one_part(part, parts, pieces)


class PartedGraph:
    def __init__(self, executor: Session, pieces: Sequence[Any], nodes: int) -> None:
        """`pieces` are futures of sparse matrices, whose sum is the graph in either direction."""
        self.executor, count = executor, nodes // NODES_PER_PART + 1
        self.parts = [executor.submit(_gather, part, count, *pieces) for part in range(count)]

    def propose(self, labels: np.ndarray, sizes: np.ndarray, bound: int) -> Sequence[Proposals]:
        observe("propagation_rounds", 1)
        futures = [self.executor.submit(best_labels, part, labels, sizes, bound) for part in self.parts]
        return [self.executor.result(future) for future in futures]

    def contract(self, labels: np.ndarray) -> PartedGraph:
        return PartedGraph(
            self.executor,
            [self.executor.submit(relabelled, part, labels) for part in self.parts],
            int(labels.max()) + 1,
        )
