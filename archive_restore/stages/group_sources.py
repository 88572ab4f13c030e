"""Finish: lay each changed assembly on its canvas, and let a last propagation name the source clusters."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from archive_restore.clustering.propagation import propagate
from archive_restore.results.inventory import FragmentReader
from archive_restore.results.run_state import State, members_of
from archive_restore.runtime.workers import Workers
from archive_restore.settings import MATERIALS
from archive_restore.stages.partitioned_graph import PartedGraph

SWEEPS = 24
FRAGMENTS_PER_TASK = 20_000


def frame(
    scans: FragmentReader, numbers: np.ndarray, assembly_of: np.ndarray, placed: np.ndarray, areas_px: np.ndarray
) -> np.ndarray:
    from archive_restore.assembly.upright import upright

    placed, hulls = placed.copy(), scans.read("hulls", numbers)
    rotations, translations = placed["rotation"], placed["translation"]
    for members in members_of(assembly_of):
        posed = [rotations[f] * placed["scale"][f] * hulls[f] + translations[f] for f in members]
        squared = MATERIALS[placed["material"][members[0]]] == "strips"  # their assembler stands them upright
        (rotation, translation), placed["room_px"][members] = upright(
            posed, rotations[members], areas_px[members].sum(), squared
        )
        rotations[members], translations[members] = (
            rotation * rotations[members],
            rotation * translations[members] + translation,
        )
    return placed


def to_frame(state: State, changed: np.ndarray) -> np.ndarray:
    return np.flatnonzero(changed & (state.sizes > 1))


def frame_assemblies(
    workers: Workers, scans: FragmentReader, state: State, changed: np.ndarray, areas_px: np.ndarray
) -> None:
    numbers = to_frame(state, changed)
    _, assemblies, sizes = np.unique(state.assembly_of[numbers], return_inverse=True, return_counts=True)
    parts = [numbers[part] for part in members_of((np.cumsum(sizes) // FRAGMENTS_PER_TASK)[assemblies])]
    shared = workers.executor.share(scans) if parts else None
    futures = [
        workers.executor.submit(frame, shared, part, state.assembly_of[part], state.placed[part], areas_px[part])
        for part in parts
    ]
    for part, future in zip(parts, futures, strict=True):
        state.placed[part] = workers.executor.result(future)


def _links(
    levels: list[FragmentReader], assemblies: np.ndarray, areas_px: np.ndarray, rooms_px: np.ndarray
) -> csr_array:
    from archive_restore.clustering.source_links import source_links

    return source_links(np.stack([reader.column("styles") for reader in levels]).sum(0), assemblies, areas_px, rooms_px)


def name_sources(
    workers: Workers, levels: dict[int, list[FragmentReader]], state: State, areas_px: np.ndarray
) -> np.ndarray:
    """A label for each fragment. `levels` are by material. Pages of strips all look alike, so each stands alone."""
    labels = state.assembly_of.copy()
    for kind, readers in levels.items():
        own = np.flatnonzero(state.placed["material"] == kind)
        firsts, assemblies = np.unique(state.assembly_of[own], return_inverse=True)
        if len(firsts) > 1 and MATERIALS[kind] != "strips":
            rooms_px, parts = state.placed["room_px"][firsts], [reader.part(own) for reader in readers]
            links = workers.executor.submit(_links, parts, assemblies, np.bincount(assemblies, areas_px[own]), rooms_px)
            sheets = np.isfinite(rooms_px).astype(int)  # a source has one sheet, so a cluster may hold one
            labels[own] = firsts[
                propagate(PartedGraph(workers.executor, [links], len(firsts)), sheets, 1, SWEEPS)[assemblies]
            ]
    return labels
