"""Match and assemble: one task for each partition."""

from __future__ import annotations

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment
from archive_restore.meters import observe
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.join_store import write_solved
from archive_restore.results.joins import renumbered
from archive_restore.results.run_plan import WorkingScale
from archive_restore.retrieval.votes import CANDIDATE
from archive_restore.runtime.executor import Future
from archive_restore.runtime.workers import Workers
from archive_restore.stages.loaded_partition import LoadedPartition, TaskContext
from archive_restore.stages.partition import DealtCandidates, Partitioning

MEMORY_PER_STORED_BYTE = 5  # descriptors are unpacked, and seams and their features come on top


def bytes_per_fragment(reader: FragmentReader, scale: WorkingScale) -> int:
    """Of a task that matches some of a level's fragments."""
    return MEMORY_PER_STORED_BYTE * sum(segment.size for segment in reader.segments) // scale.population


def _assemble_partition(context: TaskContext, number: int, members: np.ndarray, *dealt: DealtCandidates) -> Segment:
    """A task. The `context` is of its `members` alone, while the candidates have the whole archive's numbers."""
    candidates = np.concatenate([np.empty(0, CANDIDATE), *(batch.inside(number) for batch in dealt)])
    placed, joins = LoadedPartition(context, np.arange(len(members))).solve(renumbered(candidates, members))
    observe("cluster_fragments", len(members))
    observe("join_probability", *joins["probability"][joins["used"]].tolist())
    return write_solved(context.reader.store, placed, joins)


def assemble_partitions(
    archive: Archive, workers: Workers, context: TaskContext, partitioning: Partitioning, basis: str, round_number: int
) -> list[Segment]:
    """What each partition came to. `basis` is a digest of all that this depends on, besides its part of `context`."""
    keys = [f"work/{digest(basis, members, context.part(members).digest)}" for members in partitioning.members]
    missing = [number for number, key in enumerate(keys) if key not in archive.entries]
    bytes_each = bytes_per_fragment(context.reader, context.scale)

    def start(number: int) -> Future:
        members = partitioning.members[number]
        arguments = (context.part(members), number, members, *partitioning.pile_of(number))
        return workers.executor.submit(_assemble_partition, *arguments, memory_bytes=bytes_each * len(members))

    for ready in workers.together(workers.results("assemble", missing, start, round_number)):
        archive.commit({keys[number]: Entry(segment) for number, segment in ready})
    return [archive.segment(key) for key in keys]
