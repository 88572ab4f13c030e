"""Lock: make the joins that people have ruled right, before any other and at no pyramid level in particular."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment
from archive_restore.results.join_store import write_solved
from archive_restore.runtime.executor import Future
from archive_restore.runtime.workers import Workers
from archive_restore.stages.loaded_partition import Solved
from archive_restore.stages.lock_context import LockContext
from archive_restore.stages.partition import Partitioning


def make_locks(context: LockContext) -> Solved:
    """In this process, on the context's state, which holds whole sheets. The joins include every lock that is held."""
    from archive_restore.stages.locked_partition import LockedPartition

    return LockedPartition(context).solve()


def _lock_partition(context: LockContext) -> Segment:
    """A task. It works on a copy, since a task's arguments cannot be written to."""
    solved = make_locks(replace(context, state=deepcopy(context.state)))
    return write_solved(context.scans.store, solved.placed, solved.joins)


def lock_partitions(
    archive: Archive, workers: Workers, context: LockContext, partitioning: Partitioning, basis: str, round_number: int
) -> list[Segment]:
    """What each partition came to. `basis` is a digest of all that this depends on, besides its part of `context`."""
    parts = [context.part(members) for members in partitioning.members]
    keys = [f"work/{digest(basis, part.state.assembly_of, part.state.placed, part.constraints)}" for part in parts]
    missing = [number for number, key in enumerate(keys) if key not in archive.entries]

    def start(number: int) -> Future:
        return workers.executor.submit(_lock_partition, parts[number])

    for number, segment in workers.results("assemble", missing, start, round_number):
        archive.commit({keys[number]: Entry(segment)})
    return [archive.segment(key) for key in keys]
