"""Deletes the segments that nothing lists, and the old manifests, unless a running job can need them."""

from __future__ import annotations

import time
from typing import NamedTuple

from archive_restore.archive.archive import Archive
from archive_restore.archive.folders import Folder
from archive_restore.archive.history import History, list_history, prune_before
from archive_restore.archive.manifests import DamagedManifest, read_chain, read_manifests, table_after
from archive_restore.archive.segment_files import HEADER, segment_path, spare_path
from archive_restore.archive.strays import SegmentFiles, abandoned, is_lasting
from archive_restore.errors import DamageError


class Freed(NamedTuple):
    segments: int
    bytes: int


def strike_off_idle_jobs(archive: Archive, idle_seconds: float) -> None:
    """A job that has been silent for so long can commit no more."""
    archive.refresh()
    jobs = archive.under("jobs")
    idle = {key: job for key, job in jobs.items() if time.time() - job.metadata["seen"] >= idle_seconds}
    if idle:
        archive.commit({}, idle, lambda: all(archive.entries.get(key) == job for key, job in idle.items()))


def _history_before_jobs(archive: Archive) -> History:
    """Up to the manifest with which the oldest running job began; or up to the latest, if none is running."""
    oldest = min((job.order for job in archive.under("jobs").values()), default=archive.number)
    return History(min(list_history(archive.folder).first, oldest), oldest)


def _within_reach_of_jobs(archive: Archive) -> set[str]:
    """The segments that have been listed at any time since the oldest running job began."""
    before = _history_before_jobs(archive)
    chain, damage = read_chain(archive.folder, before)
    entries = list(table_after(chain).values())
    for manifest in [*damage, *read_manifests(archive.folder, before.latest + 1, archive.number)]:
        if isinstance(manifest, DamagedManifest):
            raise DamageError(f"{manifest.message}; wait for the running jobs to end, or lower --idle-minutes")
        entries += manifest.add.values()
    return {entry.segment.name for entry in entries if entry.segment}


def sweep(archive: Archive, files: SegmentFiles, superfluous: frozenset[str] = frozenset()) -> Freed:
    """A lasting segment is deleted only if it is named as `superfluous`.

    `files` must have been listed before the table was read: then whoever wrote them has its job in that table.
    """
    needed = _within_reach_of_jobs(archive)
    unneeded = [name for name in abandoned(archive, files) if name not in needed]
    dead = [name for name in unneeded if name in superfluous or not is_lasting(name, files[name])]
    # What makes a segment look whole goes first, so that a sweep cut short leaves nothing to be taken for a stray.
    archive.folder.delete([spare_path(name) for name in dead if name in superfluous])
    archive.folder.delete([segment_path(name, HEADER) for name in dead if name in superfluous])
    doomed = [file for name in dead for file in files[name]]
    archive.folder.delete([file.name for file in doomed])
    return Freed(len(dead), sum(file.size for file in doomed))


def _last_whole(folder: Folder, history: History) -> int | None:
    chain, _ = read_chain(folder, history)
    return chain[0].number if chain and chain[0].whole else None


def prune_manifests(archive: Archive) -> int:
    """Keeps two whole manifests from before any running job, so that either can be lost. Returns the bytes freed."""
    before = _history_before_jobs(archive)
    later = _last_whole(archive.folder, before)
    earlier = None if later is None else _last_whole(archive.folder, History(before.first, later - 1))
    return prune_before(archive.folder, earlier or before.first)
