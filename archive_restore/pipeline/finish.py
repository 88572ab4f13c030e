"""Finish: lay each changed assembly on its canvas, and let a last propagation name the source clusters."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from archive_restore.clustering.propagation import propagate
from archive_restore.pipeline.graph import PartedGraph
from archive_restore.pipeline.inventory import Shelf
from archive_restore.pipeline.state import State, members_of
from archive_restore.runtime.workers import Workers
from archive_restore.settings import MATERIALS

SWEEPS = 24
FRAGMENTS_PER_TASK = 20_000


def frame(
    scans: Shelf, numbers: np.ndarray, owners: np.ndarray, placed: np.ndarray, areas_px: np.ndarray
) -> np.ndarray:
    from archive_restore.assembly.canvas import upright

    placed, hulls = placed.copy(), scans.read("hulls", numbers)
    turns, shifts = placed["turn"], placed["shift"]
    for members in members_of(owners):
        posed = [turns[f] * placed["scale"][f] * hulls[f] + shifts[f] for f in members]
        squared = MATERIALS[placed["material"][members[0]]] == "strips"  # their assembler stands them upright
        (turn, shift), placed["room_px"][members] = upright(posed, turns[members], areas_px[members].sum(), squared)
        turns[members], shifts[members] = turn * turns[members], turn * shifts[members] + shift
    return placed


def to_frame(state: State, changed: np.ndarray) -> np.ndarray:
    return np.flatnonzero(changed & (state.sizes > 1))


def frame_assemblies(workers: Workers, scans: Shelf, state: State, changed: np.ndarray, areas_px: np.ndarray) -> None:
    numbers = to_frame(state, changed)
    _, assemblies, sizes = np.unique(state.owners[numbers], return_inverse=True, return_counts=True)
    parts = [numbers[part] for part in members_of((np.cumsum(sizes) // FRAGMENTS_PER_TASK)[assemblies])]
    shared = workers.ray.share(scans) if parts else None
    futures = [
        workers.ray.submit(frame, shared, part, state.owners[part], state.placed[part], areas_px[part])
        for part in parts
    ]
    for part, future in zip(parts, futures, strict=True):
        state.placed[part] = workers.ray.result(future)


def _links(levels: list[Shelf], assemblies: np.ndarray, areas_px: np.ndarray, rooms_px: np.ndarray) -> csr_array:
    from archive_restore.clustering.sources import source_links

    return source_links(np.stack([shelf.column("styles") for shelf in levels]).sum(0), assemblies, areas_px, rooms_px)


def name_sources(workers: Workers, levels: dict[int, list[Shelf]], state: State, areas_px: np.ndarray) -> np.ndarray:
    """A label for each fragment. `levels` are by material. Pages of strips all look alike, so each stands alone."""
    labels = state.owners.copy()
    for kind, shelves in levels.items():
        own = np.flatnonzero(state.placed["material"] == kind)
        firsts, assemblies = np.unique(state.owners[own], return_inverse=True)
        if len(firsts) > 1 and MATERIALS[kind] != "strips":
            rooms_px, parts = state.placed["room_px"][firsts], [shelf.part(own) for shelf in shelves]
            links = workers.ray.submit(_links, parts, assemblies, np.bincount(assemblies, areas_px[own]), rooms_px)
            sheets = np.isfinite(rooms_px).astype(int)  # a source has one sheet, so a cluster may hold one
            labels[own] = firsts[
                propagate(PartedGraph(workers.ray, [links], len(firsts)), sheets, 1, SWEEPS)[assemblies]
            ]
    return labels
