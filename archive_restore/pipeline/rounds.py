"""Rounds of search, clustering and assembly, until none joins."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment
from archive_restore.results.inventory import FragmentReader
from archive_restore.results.run_plan import PyramidLevel
from archive_restore.results.run_state import ActiveSet, State
from archive_restore.runtime.workers import Workers
from archive_restore.settings import Settings
from archive_restore.stages.assemble import TaskContext, assemble_unit
from archive_restore.stages.index import Index
from archive_restore.stages.partition import Plan, plan_links, plan_round
from archive_restore.stages.retrieve import search

MAX_ROUNDS = 40
PATIENCE = 2  # rounds that an unchanged assembly keeps asking for a strong candidate that fell in another cluster


@dataclass
class Rounds:
    archive: Archive
    workers: Workers
    settings: Settings
    constraints: np.ndarray
    state: State
    changed_in: np.ndarray  # for each fragment, the last round in which its assembly changed; 0 if it is at rest
    joins: list[list[Segment]] = field(default_factory=list)  # what each round found, from round 1 on
    first_candidates: list[str] = field(default_factory=list)

    def play(self, level: PyramidLevel, reader: FragmentReader, index: Index, described: np.ndarray) -> None:
        """Locked joins come first. Then a round accepts only sure joins, since a task sees only some of the rivals."""
        state, bound, strips = self.state, self.settings.cluster_fragments, level.scale.weights.material == "strips"
        a, b = (self.constraints[end][self.constraints["right"]] for end in "ab")
        if (unmade := described[a] & described[b] & (state.assembly_of[a] != state.assembly_of[b])).any():
            self._assemble(level, reader, Plan(plan_links(state.sheets, a[unmade], b[unmade], bound)), [], True)
        active, first = (self.changed_in > 0) & level.leads, len(self.joins) + 1
        if (self.changed_in[described & ~level.leads] > 0).any():  # a new large piece may be what a small one waits for
            active |= level.leads & (state.sizes == 1)
        for number in range(first, first + MAX_ROUNDS):
            front = ActiveSet(
                state.assembly_of, state.placed["free"][:, level.scale.number] * described, active, level.leads
            )
            if not (
                found := search(self.archive, self.workers, reader, index, front, level.search(self.settings), number)
            ):
                return
            self.first_candidates += found if number == first else []
            # However large assemblies grow, a few must fit in one cluster, or the parts of a source could never meet.
            # Strips are compared all with all, so fewer fit; but a run of them has only two free edges.
            bounds = (bound // 2, bound // 128) if strips else (bound, bound // 4)
            candidates = [self.archive.segment(key) for key in found]
            plan = plan_round(reader.store, self.workers, candidates, state.sheets, *bounds)
            changed = self._assemble(level, reader, plan, found, number == first)
            # Only at the ends of a new seam can the evidence for other seams have changed.
            closed = state.placed["free"][:, level.scale.number] != front.free
            active = (active & (number == first)) | (changed & (closed | strips))
            active[plan.unmet] |= number - np.maximum(self.changed_in[plan.unmet], first) <= PATIENCE

    def _assemble(
        self, level: PyramidLevel, reader: FragmentReader, plan: Plan, found: list[str], sure_only: bool
    ) -> np.ndarray:
        """Returns the fragments whose assembly changed."""
        archive, state, number, sizes = self.archive, self.state, len(self.joins) + 1, self.state.sizes
        basis = digest(found, level.recipe, level.name, sure_only, state.placed, self.constraints)
        keys = [f"work/{digest(basis, members)}" for members in plan.units]
        if missing := [unit for unit, key in enumerate(keys) if key not in archive.entries]:
            context = TaskContext(reader, state, level.scale, self.constraints, self.settings.assembly, sure_only)
            shared = self.workers.executor.share(context)

            def start(unit: int) -> object:
                return self.workers.executor.submit(assemble_unit, shared, unit, plan.units[unit], *plan.candidates)

            for unit, segment in self.workers.results("assemble", missing, start, number):
                archive.commit({keys[unit]: Entry(segment)})
        self.joins.append([archive.segment(key) for key in keys])
        for members, placed in zip(plan.units, archive.segments.read(self.joins[-1], "placements"), strict=True):
            state.take(members, placed)
        self.changed_in[state.sizes != sizes] = number
        return state.sizes != sizes
