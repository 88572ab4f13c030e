"""Sources: a last propagation, over how the assemblies look, names the source clusters."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from archive_restore.clustering.propagation import propagate
from archive_restore.pipeline.graph import PartedGraph
from archive_restore.pipeline.inventory import Shelf
from archive_restore.pipeline.state import State
from archive_restore.runtime.workers import Workers

SWEEPS = 24


def _links(shelf: Shelf, assemblies: np.ndarray, areas_px: np.ndarray, rooms_px: np.ndarray) -> csr_array:
    from archive_restore.clustering.sources import source_links

    return source_links(shelf.column("styles"), assemblies, areas_px, rooms_px)


def name_sources(workers: Workers, shelf: Shelf, state: State, areas_px: np.ndarray) -> np.ndarray:
    """A label for each fragment."""
    firsts, assemblies = np.unique(state.owners, return_inverse=True)
    if len(firsts) < 2:
        return assemblies
    rooms_px = state.placed["room_px"][firsts]
    links = workers.ray.submit(_links, shelf, assemblies, np.bincount(assemblies, areas_px), rooms_px)
    sheets = np.isfinite(rooms_px).astype(int)  # a source has one sheet, so a cluster may hold one
    return propagate(PartedGraph(workers.ray, [links], len(firsts)), sheets, 1, SWEEPS)[assemblies]
