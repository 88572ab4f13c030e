"""Match and assemble: one task a cluster."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from archive_restore.archive.segments import Segment
from archive_restore.archive.tables import JOIN
from archive_restore.geometry.sectors import free_masks
from archive_restore.models.weights import Weights
from archive_restore.pipeline.inventory import Shelf
from archive_restore.pipeline.state import State, first_members
from archive_restore.settings import AssemblySettings


@dataclass(frozen=True)
class Brief:
    """What every task of a round is told."""

    shelf: Shelf
    state: State
    level: int
    zoom: float
    weights: Weights
    settings: AssemblySettings
    sure_only: bool


def _carry_along(placed: np.ndarray, before: np.ndarray, owners: np.ndarray, described: np.ndarray) -> np.ndarray:
    """Moves the fragments that take no part at this scale with one of their assembly that does.

    Returns, for each fragment, the one that it goes with.
    """
    guides = np.arange(len(placed))
    guides[owners[described]] = np.flatnonzero(described)
    guides = np.where(described, np.arange(len(placed)), guides[owners])
    turns = placed["turn"][guides] / before["turn"][guides]
    placed["shift"][~described] = (turns * (before["shift"] - before["shift"][guides]) + placed["shift"][guides])[
        ~described
    ]
    placed["turn"][~described] = (turns * before["turn"])[~described]
    return guides


def assemble_unit(brief: Brief, unit: int, everyone: np.ndarray, *dealt: tuple[np.ndarray, np.ndarray]) -> Segment:
    from archive_restore.assembly.best_first import assemble
    from archive_restore.matching.cascade import load_cascade
    from archive_restore.matching.outlines import gather_outlines, loose_layout
    from archive_restore.search.votes import distinct_pairs

    shelf, state, zoom = brief.shelf, brief.state, brief.zoom
    nodes = shelf.read("nodes", everyone)
    described = np.array([len(rows) > 0 for rows in nodes])
    members, placed = everyone[described], state.placed[everyone]
    twins = np.where(np.isin(state.twins[members], members), np.searchsorted(members, state.twins[members]), -1)
    outlines = gather_outlines([rows for rows in nodes if len(rows)], twins, state.mirrors[members] * [1, zoom])
    layout = loose_layout(outlines)._replace(
        owners=first_members(state.owners[members]),
        turns=placed["turn"][described],
        shifts=placed["shift"][described] * zoom,
        wear_px=placed["wear_px"][described] * zoom,
    )
    candidates = distinct_pairs(np.concatenate([c[slice(*np.searchsorted(u, [unit, unit + 1]))] for c, u in dealt]))
    candidates["a"], candidates["b"] = np.searchsorted(members, [candidates["a"], candidates["b"]])
    judge, sizes = load_cascade(brief.weights, brief.settings.pair_network), np.bincount(layout.owners)[layout.owners]
    found = assemble(outlines, layout, candidates, judge, brief.settings, brief.sure_only)

    grown = np.bincount(layout.owners)[layout.owners] > sizes  # the others must not move by so much as a rounding
    for field, values in (("turn", layout.turns), ("shift", layout.shifts / zoom), ("wear_px", layout.wear_px / zoom)):
        placed[field][np.flatnonzero(described)[grown]] = values[grown]
    placed["free"][described, brief.level] = free_masks(layout.free, np.diff(outlines.starts))
    owners = first_members(state.owners[everyone])
    guides = _carry_along(placed, state.placed[everyone], owners, described)
    labels = len(owners) + owners
    labels[described] = layout.owners
    placed["assembly"] = placed["id"][first_members(np.where(described[guides], labels[guides], labels))]
    joins, ids = found.astype(JOIN), shelf.ids[members]
    joins["a"], joins["b"] = ids[np.minimum(found["a"], found["b"])], ids[np.maximum(found["a"], found["b"])]
    return shelf.store.write({"placements": placed, "joins": joins})
