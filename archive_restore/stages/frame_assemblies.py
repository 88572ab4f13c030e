"""Frame: stand each changed assembly upright on its canvas, and measure the room that is left in it."""

from __future__ import annotations

import numpy as np

from archive_restore.clustering.labelling import members_of
from archive_restore.materials.registry import MATERIAL_BY_CODE
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.run_state import State
from archive_restore.runtime.workers import Workers

FRAGMENTS_PER_TASK = 20_000


def _framed(scans: FragmentReader, assembly_of: np.ndarray, placed: np.ndarray, areas_px: np.ndarray) -> np.ndarray:
    """A task. New placements for all the fragments of `scans`, which are those of some whole assemblies."""
    from archive_restore.assembly.upright import upright

    placed = placed.copy()
    hulls = scans.hulls(np.arange(len(placed)))
    rotations = placed["rotation"]
    translations = placed["translation"]
    for members in members_of(assembly_of):
        rules = MATERIAL_BY_CODE[placed["material"][members[0]]].rules
        posed_hulls = [rotations[m] * placed["scale"][m] * hulls[m] + translations[m] for m in members]
        pose, room_px = upright(posed_hulls, rotations[members], areas_px[members].sum(), rules.assembles_upright)
        rotation, translation = pose
        rotations[members] = rotation * rotations[members]
        translations[members] = rotation * translations[members] + translation
        placed["room_px"][members] = room_px
    return placed


def _to_frame(state: State, changed: np.ndarray) -> np.ndarray:
    return np.flatnonzero(changed & (state.sizes > 1))


def frame_here(scans: FragmentReader, state: State, changed: np.ndarray, areas_px: np.ndarray) -> None:
    """`frame_assemblies` for a few, in this process."""
    numbers = _to_frame(state, changed)
    if len(numbers):
        assembly_of = state.assembly_of[numbers]
        state.placed[numbers] = _framed(scans.part(numbers), assembly_of, state.placed[numbers], areas_px[numbers])


def frame_assemblies(
    workers: Workers, scans: FragmentReader, state: State, changed: np.ndarray, areas_px: np.ndarray
) -> None:
    """Changes the placements in `state`. `changed` and `areas_px` are by fragment."""
    numbers = _to_frame(state, changed)
    _, assemblies, sizes = np.unique(state.assembly_of[numbers], return_inverse=True, return_counts=True)
    task_of_assembly = np.cumsum(sizes) // FRAGMENTS_PER_TASK
    batches = [numbers[places] for places in members_of(task_of_assembly[assemblies])]
    futures = [
        workers.executor.submit(
            _framed, scans.part(batch), state.assembly_of[batch], state.placed[batch], areas_px[batch]
        )
        for batch in batches
    ]
    for batch, future in zip(batches, futures, strict=True):
        state.placed[batch] = workers.executor.result(future)
