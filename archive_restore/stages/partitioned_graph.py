"""The graph that label propagation reads, with its parts held by the workers and never by the driver."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from archive_restore.clustering.graph_parts import NODE, Edges, GraphPart, deal_edges, gather_part, relabelled
from archive_restore.clustering.propagation import Moves, Standing, best_moves
from archive_restore.meters import observe
from archive_restore.runtime.executor import Executor, Future, scatter

EDGES_PER_PART = 2_000_000  # the candidates of about 100,000 fragments
BYTES_PER_EDGE = 150  # that a task takes at most, for an edge that it holds both ways round


def count_parts(edge_count: int) -> int:
    return edge_count // EDGES_PER_PART + 1


def _contracted(part: GraphPart, labels: np.ndarray, part_count: int) -> list[Edges]:
    """A task with a result for each part of the contracted graph."""
    return deal_edges(relabelled(part.edges(), labels), part_count)


class PartitionedGraph:
    def __init__(self, executor: Executor, dealt: Sequence[Sequence[Future]], node_count: int, edge_count: int) -> None:
        """`dealt` has the futures of `deal_edges` from each task that found any. `edge_count` may be too high."""
        self._executor = executor
        self._edge_count = edge_count
        part_count = len(dealt[0])
        self._task_bytes = BYTES_PER_EDGE * edge_count // part_count
        self.parts = [
            executor.submit(gather_part, number, part_count, node_count, *pieces, memory_bytes=self._task_bytes)
            for number, pieces in enumerate(zip(*dealt, strict=True))
        ]

    def propose(self, standing: Standing) -> Sequence[Moves]:
        observe("propagation_rounds", 1)
        executor = self._executor
        shared = executor.share(standing)
        futures = [executor.submit(best_moves, part, shared, memory_bytes=self._task_bytes) for part in self.parts]
        return [executor.result(future) for future in futures]

    def contract(self, labels: np.ndarray) -> PartitionedGraph:
        """Into as many parts, since the false candidates between groups outlast the nodes."""
        part_count = len(self.parts)
        shared = self._executor.share(labels.astype(NODE))
        dealt = [
            scatter(self._executor, part_count, _contracted, part, shared, part_count, memory_bytes=self._task_bytes)
            for part in self.parts
        ]
        return PartitionedGraph(self._executor, dealt, int(labels.max()) + 1, self._edge_count)
