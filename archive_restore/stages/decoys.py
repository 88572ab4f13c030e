"""Decoys: match some fragments and their mirror images against the archive, in exactly the same way.

Each fragment of the sample gives two probes, a copy and a decoy. They are numbered after the live fragments, and go
through the same search and scoring, as single pieces on one side.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.segments import Segment
from archive_restore.assembly.correction import LEAST_TRIED
from archive_restore.geometry.sectors import ALL_FREE
from archive_restore.matching.constraints import CONSTRAINT
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.joins import renumbered
from archive_restore.results.run_state import NO_REVERSE_SIDE, ActiveSet, State
from archive_restore.retrieval.votes import CANDIDATE
from archive_restore.runtime.executor import Future
from archive_restore.runtime.workers import Workers
from archive_restore.settings import Settings
from archive_restore.stages.assemble import bytes_per_fragment
from archive_restore.stages.embed import embed_mirrored
from archive_restore.stages.index import IndexedLevel
from archive_restore.stages.loaded_partition import LoadedPartition, TaskContext
from archive_restore.stages.retrieve import retrieve

ORIGINALS_PER_TASK = 256  # with their candidates, at most some thousands of fragments
CANDIDATES_PER_PROBE = 8  # later ones hardly ever have a likely seam
LAST_ID = 2**64 - 1  # probes take the ids just below, which no hash will have

TRIED_SEAM = np.dtype([("original", "i8"), ("partner", "i8"), ("is_decoy", "?"), ("probability", "f4")])


class _Probes(NamedTuple):
    reader: FragmentReader  # of the live fragments, then the copies, then the decoys
    originals: np.ndarray  # for each of those, the live fragment that it stands for
    is_probe: np.ndarray
    is_decoy: np.ndarray


def _with_probes(reader: FragmentReader, sample: np.ndarray, decoys: list[tuple[Segment, int]]) -> _Probes:
    count = len(reader.ids)
    probe_ids = np.arange(LAST_ID - 2 * len(sample), LAST_ID, dtype=np.uint64)
    segments = list(dict.fromkeys(segment for segment, _ in decoys))
    decoy_batches = [len(reader.segments) + segments.index(segment) for segment, _ in decoys]
    extended = FragmentReader(
        reader.store,
        segments=[*reader.segments, *segments],
        ids=np.concatenate([reader.ids, probe_ids]),
        batches=np.concatenate([reader.batches, reader.batches[sample], decoy_batches]),
        rows=np.concatenate([reader.rows, reader.rows[sample], [row for _, row in decoys]]),
    )
    numbers = np.arange(len(extended.ids))
    originals = np.concatenate([numbers[:count], sample, sample])
    return _Probes(extended, originals, is_probe=numbers >= count, is_decoy=numbers >= count + len(sample))


def _single_pieces(state: State, originals: np.ndarray) -> State:
    """These fragments, each on its own and with no other side."""
    count = len(originals)
    single = State(
        np.arange(count), state.placed[originals], np.full(count, NO_REVERSE_SIDE), np.zeros((count, 2), complex)
    )
    single.loosen(np.ones(count, bool))
    return single


def _score(context: TaskContext, candidates: np.ndarray) -> np.ndarray:
    """A task. Of `FOUND`: the seams of these candidates, none of which is joined. Both go by the context's numbers."""
    partition = LoadedPartition(context, np.arange(len(context.state.placed)))
    assembler = partition.new_assembler()
    assembler.add_candidates(partition.to_local(candidates))
    seams = assembler.joins(LEAST_TRIED)
    seams["a"] = partition.members[seams["a"]]
    seams["b"] = partition.members[seams["b"]]
    return seams[seams["probability"] >= LEAST_TRIED]


def _best_of_each_pair(seams: np.ndarray) -> np.ndarray:
    seams = seams[np.argsort(-seams["probability"], kind="stable")]
    _, firsts = np.unique(seams[["original", "partner", "is_decoy"]], return_index=True)
    return seams[firsts]


def without_turned_over(seams: np.ndarray, reverse_sides: np.ndarray) -> np.ndarray:
    """Of `TRIED_SEAM`. A decoy has the outline of its original's back, so it fits the backs of its true neighbours.

    Where a copy has a seam with one side of a piece and its decoy with the other, only the likelier is kept.
    """
    pieces = seams["partner"].copy()
    backs = reverse_sides[pieces]
    is_turned = seams["is_decoy"] & (backs != NO_REVERSE_SIDE)
    pieces[is_turned] = backs[is_turned]
    _, fits = np.unique(seams["original"] << 32 | pieces, return_inverse=True)
    best = np.zeros(len(seams), np.float32)
    np.maximum.at(best, fits, seams["probability"])
    return seams[(backs == NO_REVERSE_SIDE) | (seams["probability"] == best[fits])]


@dataclass(frozen=True)
class DecoyTrial:
    """At one pyramid level."""

    archive: Archive
    workers: Workers
    scans: FragmentReader
    level: IndexedLevel
    state: State
    settings: Settings

    def seams(self, sample: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Of `TRIED_SEAM`, for the probes of this `sample`. `free` has the sectors of each fragment to search among."""
        embedded = self.level.embedded
        zooms = self.state.placed["scale"][sample] * embedded.level.scale.zoom
        decoys = embed_mirrored(self.archive, self.workers, embedded.level.scale, self.scans.part(sample), zooms)
        probes = _with_probes(embedded.reader, sample, decoys)
        candidates = self._candidates(probes, np.where(embedded.described, free, 0))

        task_of_candidate = np.searchsorted(sample, probes.originals[candidates["a"]]) // ORIGINALS_PER_TASK
        by_task = {task: candidates[task_of_candidate == task] for task in np.unique(task_of_candidate).tolist()}
        scored = dict(self.workers.results("decoys", list(by_task), lambda task: self._start(probes, by_task[task])))
        tables = [_tried_seams(probes, _members(by_task[task]), scored[task]) for task in by_task]
        seams = _best_of_each_pair(np.concatenate([np.empty(0, TRIED_SEAM), *tables]))
        return without_turned_over(seams, self.state.reverse_sides)

    def _candidates(self, probes: _Probes, free: np.ndarray) -> np.ndarray:
        """A probe shares an assembly with its original, which so gets no votes. Nor may its back be a partner."""
        everyone = np.ones(len(probes.originals), bool)
        free = np.where(probes.is_probe, ALL_FREE, free[probes.originals]).astype(np.uint64)
        active_set = ActiveSet(probes.originals, free, active=everyone, leads=everyone)
        settings = replace(self.level.embedded.level.search_settings(self.settings), top_k=CANDIDATES_PER_PROBE)
        index = self.level.search_index
        keys = retrieve(self.archive, self.workers, probes.reader, index, active_set, settings, 0, probes.is_probe)
        tables = self.archive.segments.read([self.archive.segment(key) for key in keys], "candidates")
        candidates = np.concatenate([np.empty(0, CANDIDATE), *tables])
        return candidates[self.state.reverse_sides[probes.originals[candidates["a"]]] != candidates["b"]]

    def _start(self, probes: _Probes, candidates: np.ndarray) -> Future:
        members = _members(candidates)
        embedded = self.level.embedded
        state = _single_pieces(self.state, probes.originals[members])
        scale = embedded.level.scale
        context = TaskContext(
            probes.reader.part(members), state, scale, np.empty(0, CONSTRAINT), self.settings.assembly
        )
        memory_bytes = bytes_per_fragment(embedded.reader, scale) * len(members)
        return self.workers.executor.submit(_score, context, renumbered(candidates, members), memory_bytes=memory_bytes)


def _members(candidates: np.ndarray) -> np.ndarray:
    return np.union1d(candidates["a"], candidates["b"])


def _tried_seams(probes: _Probes, members: np.ndarray, found: np.ndarray) -> np.ndarray:
    probe = members[np.maximum(found["a"], found["b"])]
    seams = np.empty(len(found), TRIED_SEAM)
    seams["original"] = probes.originals[probe]
    seams["partner"] = members[np.minimum(found["a"], found["b"])]
    seams["is_decoy"] = probes.is_decoy[probe]
    seams["probability"] = found["probability"]
    return seams
