"""Group sources: a last propagation gathers into clusters the assemblies that look alike but do not touch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from archive_restore.clustering.propagation import propagate
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.run_state import State
from archive_restore.runtime.workers import Workers
from archive_restore.stages.embed import EmbeddedLevel
from archive_restore.stages.link_assemblies import link_assemblies

SWEEPS = 24
FRAMED_SHEETS_PER_SOURCE = 1  # assemblies that have all four sides


def _group_by_colour(
    workers: Workers, readers: list[FragmentReader], state: State, own: np.ndarray, areas_px: np.ndarray
) -> np.ndarray:
    """A label for each of one material's `own` fragments, which no other material's can have."""
    firsts, assembly_of = np.unique(state.assembly_of[own], return_inverse=True)
    if len(firsts) <= 1:
        return state.assembly_of[own]
    rooms_px = state.placed["room_px"][firsts]
    assembly_areas_px = np.bincount(assembly_of, areas_px[own])
    own_readers = [reader.part(own) for reader in readers]
    graph = link_assemblies(workers.executor, own_readers, assembly_of, assembly_areas_px, rooms_px)
    framed_sheets = np.isfinite(rooms_px).astype(int)
    sources = propagate(graph, framed_sheets, FRAMED_SHEETS_PER_SOURCE, SWEEPS)
    return firsts[sources[assembly_of]]


def name_sources(workers: Workers, levels: Sequence[EmbeddedLevel], state: State, areas_px: np.ndarray) -> np.ndarray:
    """A label for each fragment's cluster. Where a material is not grouped by colour, each assembly stands alone."""
    readers_by_code = defaultdict(list)
    for embedded in levels:
        material = embedded.level.scale.material
        if material.rules.groups_by_colour:
            readers_by_code[material.code].append(embedded.reader)
    sources = state.assembly_of.copy()
    for code, readers in readers_by_code.items():
        own = np.flatnonzero(state.placed["material"] == code)
        sources[own] = _group_by_colour(workers, readers, state, own, areas_px)
    return sources
