"""Reopen: take apart what new evidence touches, so that the order in which fragments arrive does not matter.

A join that was made while the true partner was still in its box must be able to give way.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.geometry.sectors import ALL_FREE
from archive_restore.results.open_joins import Reopening
from archive_restore.results.run_state import ActiveSet, State
from archive_restore.runtime.workers import Workers
from archive_restore.settings import Settings
from archive_restore.stages.index import IndexedLevel
from archive_restore.stages.retrieve import retrieve

# So many old fragments may be solved afresh for each new one, which keeps a delivery's cost in proportion to its size.
# Where it touches more, their firm cores stay as they are.
OLD_FOR_EACH_NEW = 5


def _wanted_by(
    archive: Archive, workers: Workers, level: IndexedLevel, state: State, new: np.ndarray, settings: Settings
) -> np.ndarray:
    """The fragments that the `new` ones have as candidates, when closed edges are searched too."""
    embedded = level.embedded
    whole_outlines = np.where(embedded.described, ALL_FREE, 0).astype(np.uint64)
    active_set = ActiveSet(state.assembly_of, whole_outlines, new, embedded.level.leads)
    search_settings = embedded.level.search_settings(settings)
    keys = retrieve(archive, workers, embedded.reader, level.search_index, active_set, search_settings, round_number=0)
    wanted = np.zeros(len(new), bool)
    for key in keys:
        (candidates,) = archive.segments.read([archive.segment(key)], "candidates")
        wanted[candidates["b"]] = True
    return wanted


def choose_reopening(
    archive: Archive,
    workers: Workers,
    levels: Sequence[IndexedLevel],
    state: State,
    new: np.ndarray,
    changed_materials: np.ndarray,
    settings: Settings,
) -> np.ndarray:
    """A `Reopening` for each fragment. `changed_materials` are the codes of those that gained or lost a fragment.

    While all of a material's fragments fit in one partition, solving them from nothing is one task's work.
    """
    materials = state.placed["material"]
    fits_one_partition = np.bincount(materials)[materials] <= settings.cluster_fragments
    from_nothing = fits_one_partition & np.isin(materials, changed_materials)

    searching = new & ~from_nothing
    wanted = np.zeros(len(new), bool)
    for level in levels:
        wanted |= _wanted_by(archive, workers, level, state, searching, settings)
    sheets = state.sheets
    touched = np.isin(sheets, sheets[wanted])
    is_affordable = (touched & ~new).sum() <= max(settings.cluster_fragments, OLD_FOR_EACH_NEW * searching.sum())
    afresh = from_nothing | touched if is_affordable else from_nothing
    return np.select([afresh, touched], [Reopening.ALL_JOINS, Reopening.OPEN_JOINS], Reopening.NONE)
