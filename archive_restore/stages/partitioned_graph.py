"""The graph that label propagation reads, with its parts held by the workers and never by the driver."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from archive_restore.clustering.propagation import Moves, best_moves, one_part, relabelled
from archive_restore.meters import observe
from archive_restore.runtime.executor import Executor, Future

NODES_PER_PART = 100_000


def _gather(part: int, part_count: int, *edge_sets: csr_array) -> csr_array:
    """A task. An executor fills in futures only where each is an argument of its own."""
    return one_part(part, part_count, edge_sets)


class PartitionedGraph:
    def __init__(self, executor: Executor, edge_sets: Sequence[Future], node_count: int) -> None:
        """`edge_sets` are futures of sparse matrices, whose sum is the graph in either direction."""
        self._executor = executor
        part_count = node_count // NODES_PER_PART + 1
        self.parts = [executor.submit(_gather, part, part_count, *edge_sets) for part in range(part_count)]

    def propose(self, labels: np.ndarray, sizes: np.ndarray, bound: int) -> Sequence[Moves]:
        observe("propagation_rounds", 1)
        futures = [self._executor.submit(best_moves, part, labels, sizes, bound) for part in self.parts]
        return [self._executor.result(future) for future in futures]

    def contract(self, labels: np.ndarray) -> PartitionedGraph:
        edge_sets = [self._executor.submit(relabelled, part, labels) for part in self.parts]
        return PartitionedGraph(self._executor, edge_sets, int(labels.max()) + 1)
