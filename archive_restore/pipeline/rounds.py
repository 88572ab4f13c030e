"""Rounds of search, clustering and assembly, until none joins."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment
from archive_restore.pipeline.assemble import Brief, assemble_unit
from archive_restore.pipeline.cluster import Plan, plan_round
from archive_restore.pipeline.index import Index
from archive_restore.pipeline.inventory import Shelf
from archive_restore.pipeline.recipe import Level, Recipe
from archive_restore.pipeline.search import search
from archive_restore.pipeline.state import Front, State
from archive_restore.runtime.workers import Workers

MAX_ROUNDS = 40
PATIENCE = 2  # rounds that an unchanged assembly keeps asking for a strong candidate that fell in another cluster


@dataclass
class Rounds:
    archive: Archive
    workers: Workers
    recipe: Recipe
    state: State
    changed_in: np.ndarray  # for each fragment, the last round in which its assembly changed; 0 if it is at rest
    joins: list[list[Segment]]  # what each round found, after what the last run had
    first_candidates: list[str] = field(default_factory=list)

    def play(self, level: Level, shelf: Shelf, index: Index, described: np.ndarray) -> None:
        """The first round accepts only sure joins, since a task sees only some of the rivals."""
        state, settings, first = self.state, self.recipe.settings, len(self.joins)
        active = (self.changed_in > 0) & level.leads
        if (self.changed_in[described & ~level.leads] > 0).any():  # a new large piece may be what a small one waits for
            active |= level.leads & (state.sizes == 1)
        for number in range(first, first + MAX_ROUNDS):
            front = Front(state.owners, state.placed["free"][:, level.number] * described, active, level.leads)
            found = search(
                self.archive, self.workers, shelf, index, front, settings.search, f"Round {number}: searching"
            )
            if not found:
                return
            self.first_candidates += found if number == first else []
            candidates, sizes = [self.archive.segment(key) for key in found], state.sizes
            plan = plan_round(shelf.store, self.workers, candidates, state.sheets, settings.cluster_fragments)
            brief = Brief(
                shelf, state, level.number, level.zoom, self.recipe.weights, settings.assembly, number == first
            )
            self._assemble(brief, plan, digest(found, self.recipe.name, brief.sure_only, state.placed), number)
            self.changed_in[state.sizes != sizes] = number
            # Only at the ends of a new seam can the evidence for other seams have changed.
            active = (active & brief.sure_only) | (
                (state.sizes != sizes) & (state.placed["free"][:, level.number] != front.free)
            )
            active[plan.unmet] |= number - np.maximum(self.changed_in[plan.unmet], first) <= PATIENCE

    def _assemble(self, brief: Brief, plan: Plan, basis: str, number: int) -> None:
        archive, state, keys = self.archive, self.state, [f"work/{digest(basis, members)}" for members in plan.units]
        if missing := [unit for unit, key in enumerate(keys) if key not in archive.entries]:
            shared = self.workers.ray.share(brief)

            def start(unit: int) -> object:
                return self.workers.ray.submit(assemble_unit, shared, unit, plan.units[unit], *plan.candidates)

            for unit, segment in self.workers.results(f"Round {number}: assembling", missing, start):
                archive.commit({keys[unit]: Entry(segment)})
        self.joins.append([archive.segment(key) for key in keys])
        for members, placed in zip(plan.units, archive.segments.read(self.joins[-1], "placements"), strict=True):
            state.owners[members], state.placed[members] = np.searchsorted(brief.shelf.ids, placed["assembly"]), placed
