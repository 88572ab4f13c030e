"""Match and assemble: one task a cluster."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment
from archive_restore.archive.tables import JOIN
from archive_restore.geometry.sectors import ALL_FREE, free_masks
from archive_restore.models.weights import PAIR_NETWORK, TREES, Weights
from archive_restore.pipeline.cluster import Plan
from archive_restore.pipeline.inventory import Shelf
from archive_restore.pipeline.state import State, first_members, members_of
from archive_restore.runtime.workers import Workers
from archive_restore.settings import AssemblySettings

if TYPE_CHECKING:
    from archive_restore.matching.cascade import Cascade

_cascades: dict[tuple[str, bool], Cascade] = {}  # a worker keeps its models between tasks


def _cascade(weights: Weights, with_network: bool) -> Cascade:
    from archive_restore.matching.cascade import load_cascade

    key = weights.digest(PAIR_NETWORK, TREES), with_network
    if key not in _cascades:
        _cascades[key] = load_cascade(weights, with_network)
    return _cascades[key]


def _assemble_unit(
    shelf: Shelf, state: State, weights: Weights, settings: AssemblySettings, sure_only: bool, unit: int,
    members: np.ndarray, *dealt: tuple[np.ndarray, np.ndarray],
) -> Segment:  # fmt: skip
    from archive_restore.assembly.best_first import assemble
    from archive_restore.assembly.canvas import set_upright
    from archive_restore.matching.outlines import gather_outlines, loose_layout
    from archive_restore.search.votes import distinct_pairs

    pairs, ranks = distinct_pairs(np.concatenate([c[slice(*np.searchsorted(u, [unit, unit + 1]))] for c, u in dealt]))
    outlines = gather_outlines(shelf.read("nodes", members))
    before, placed = first_members(state.owners[members]), state.placed[members]
    layout = loose_layout(outlines)._replace(
        owners=before.copy(), turns=placed["turn"].copy(), shifts=placed["shift"].copy(), wear_px=placed["wear_px"].copy()
    )
    judge = _cascade(weights, settings.pair_network)
    found = assemble(outlines, layout, np.searchsorted(members, pairs), ranks, judge, settings, sure_only)
    owners, ids = first_members(layout.owners), shelf.ids[members]
    for group in members_of(owners):
        if len(group) > 1 and (np.ptp(before[group]) or (placed["free"][group] == ALL_FREE).all()):
            placed["room_px"][group] = set_upright(outlines, layout, group)
    joins = found.astype(JOIN)
    placed["assembly"], placed["free"] = ids[owners], free_masks(layout.free, np.diff(outlines.starts))
    placed["turn"], placed["shift"], placed["wear_px"] = layout.turns, layout.shifts, layout.wear_px
    joins["a"], joins["b"] = ids[np.minimum(found["a"], found["b"])], ids[np.maximum(found["a"], found["b"])]
    return shelf.store.write({"placements": placed, "joins": joins})


def assemble_round(
    archive: Archive, workers: Workers, shelf: Shelf, state: State, plan: Plan, basis: str,
    weights: Weights, settings: AssemblySettings, sure_only: bool, label: str,
) -> list[str]:  # fmt: skip
    """Applies the round to `state`, and returns the keys of its results. `basis` names all that it starts from."""
    keys = [f"work/{digest(basis, members)}" for members in plan.units]
    if missing := [unit for unit, key in enumerate(keys) if key not in archive.entries]:
        shared = [workers.ray.share(value) for value in (shelf, state, weights)]
        submit: Callable[..., object] = partial(workers.ray.submit, _assemble_unit, *shared, settings, sure_only)
        for unit, segment in workers.results(label, missing, lambda unit: submit(unit, plan.units[unit], *plan.candidates)):
            archive.commit({keys[unit]: Entry(segment)})
    for members, placed in zip(plan.units, shelf.store.read([archive.segment(k) for k in keys], "placements"), strict=True):
        state.owners[members], state.placed[members] = np.searchsorted(shelf.ids, placed["assembly"]), placed
    return keys
