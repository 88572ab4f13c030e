"""Rounds of retrieving, partitioning and assembling, until no fragment is left to search."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.segments import Segment
from archive_restore.pipeline import round_policy
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.held_locks import unmade_locks
from archive_restore.results.run_state import ActiveSet, State
from archive_restore.runtime.workers import Workers
from archive_restore.settings import AssemblySettings, Settings
from archive_restore.stages.assemble import assemble_partitions
from archive_restore.stages.embed import EmbeddedLevel
from archive_restore.stages.index import Index
from archive_restore.stages.loaded_partition import TaskContext
from archive_restore.stages.lock_context import LockContext, described_at
from archive_restore.stages.make_locks import lock_partitions
from archive_restore.stages.partition import Partitioning, partition_candidates, partition_pairs
from archive_restore.stages.retrieve import retrieve


@dataclass
class Rounds:
    """Plays the rounds of one run on its `state`, a pyramid level at a time."""

    archive: Archive
    workers: Workers
    scans: FragmentReader
    settings: Settings
    constraints: np.ndarray
    state: State
    # For each fragment, the last round in which its assembly changed. It starts at 1 if it is unsettled, or else 0.
    changed_in: np.ndarray
    solved: list[list[Segment]] = field(default_factory=list)  # what the partitions of each round came to
    first_candidates: list[str] = field(default_factory=list)  # the keys of each level's first search

    @property
    def changed(self) -> np.ndarray:
        return self.changed_in > 0

    @property
    def _next_number(self) -> int:
        return len(self.solved) + 1

    def make_locks(self, levels: Sequence[EmbeddedLevel]) -> None:
        """In a round of their own, before those of any level."""
        state = self.state
        locks = unmade_locks(self.constraints, state)
        if not len(locks):
            return
        number = self._next_number
        partitioning = partition_pairs(state.sheets, locks["a"], locks["b"], self.settings.cluster_fragments)
        context = LockContext(self.scans, described_at(levels), state, self.constraints, self.settings.assembly)
        basis = digest([(embedded.level.join_digest, embedded.level.descriptor_digest) for embedded in levels])
        solved = lock_partitions(self.archive, self.workers, context, partitioning, basis, number)
        self._take(partitioning, solved)

    def play(self, embedded: EmbeddedLevel, index: Index) -> None:
        level = embedded.level
        search_settings = level.search_settings(self.settings)
        first = self._next_number
        active = round_policy.first_active(self.changed, embedded.described, level.leads, self.state.sizes == 1)
        for number in range(first, first + round_policy.MAX_ROUNDS):
            active_set = self._active_set(embedded, active)
            found = retrieve(self.archive, self.workers, embedded.reader, index, active_set, search_settings, number)
            if not found:
                return
            if number == first:
                self.first_candidates += found
            partitioning = self._partition(embedded, found)
            sure_only = round_policy.makes_only_sure_joins(number, first)
            grown = self._assemble(embedded, partitioning, found, self.settings.assembly, sure_only)

            along_new_seam = self._free_outlines(embedded) != active_set.free
            woken = level.scale.material.rules.woken(grown, along_new_seam)
            asking = round_policy.still_asking(partitioning.unmet, self.changed_in, number, first)
            active = round_policy.next_active(active, sure_only, woken, asking)

    def list_candidates(self, embedded: EmbeddedLevel, index: Index, fragments: np.ndarray) -> None:
        """A round that joins nothing, for `fragments` whose edges have just come free."""
        active_set = self._active_set(embedded, fragments)
        search_settings = embedded.level.search_settings(self.settings)
        number = self._next_number
        found = retrieve(self.archive, self.workers, embedded.reader, index, active_set, search_settings, number)
        if found:
            settings = self.settings.assembly.without_joining()
            self._assemble(embedded, self._partition(embedded, found), found, settings, sure_only=True)

    def _free_outlines(self, embedded: EmbeddedLevel) -> np.ndarray:
        return self.state.placed["free"][:, embedded.level.scale.number]

    def _active_set(self, embedded: EmbeddedLevel, active: np.ndarray) -> ActiveSet:
        free = np.where(embedded.described, self._free_outlines(embedded), 0)
        return ActiveSet(self.state.assembly_of, free, active, embedded.level.leads)

    def _partition(self, embedded: EmbeddedLevel, candidate_keys: list[str]) -> Partitioning:
        bounds = embedded.level.scale.material.rules.partition_bounds(self.settings.cluster_fragments)
        batches = [self.archive.segment(key) for key in candidate_keys]
        return partition_candidates(self.archive.segments, self.workers.executor, batches, self.state.sheets, bounds)

    def _assemble(
        self,
        embedded: EmbeddedLevel,
        partitioning: Partitioning,
        candidate_keys: list[str],
        settings: AssemblySettings,
        sure_only: bool,
    ) -> np.ndarray:
        """Ends a round. Returns the fragments whose assembly has grown."""
        level = embedded.level
        state = self.state
        number = self._next_number

        context = TaskContext(embedded.reader, state, level.scale, self.constraints, settings, sure_only, self.scans)
        basis = digest(candidate_keys, level.join_digest, level.descriptor_digest, settings.thresholds, sure_only)
        solved = assemble_partitions(self.archive, self.workers, context, partitioning, basis, number)
        return self._take(partitioning, solved)

    def _take(self, partitioning: Partitioning, solved: list[Segment]) -> np.ndarray:
        """Takes in what a round's partitions came to. Returns the fragments whose assembly has grown."""
        state = self.state
        number = self._next_number
        sizes_before = state.sizes
        self.solved.append(solved)
        for members, placed in zip(partitioning.members, self.archive.segments.read(solved, "placements"), strict=True):
            state.take(members, placed)

        grown = state.sizes != sizes_before
        self.changed_in[grown] = number
        return grown
