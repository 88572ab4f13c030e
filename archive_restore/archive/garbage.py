"""Deletes the segments that nothing lists and no running job can need."""

from __future__ import annotations

import re
import time

from archive_restore.archive.archive import Archive
from archive_restore.archive.manifests import read_manifests, read_table
from archive_restore.errors import DamageError


def sweep(archive: Archive, idle_seconds: float) -> tuple[int, int]:
    """Returns the segments and bytes freed. A job silent for `idle_seconds` is struck off, and can commit no more."""
    files = archive.folder.list("segments")  # first: whoever wrote these has its job in the table read next
    archive.refresh()
    idle = {
        key: job for key, job in archive.under("jobs").items() if time.time() - job.metadata["seen"] >= idle_seconds
    }
    if idle:
        archive.commit({}, idle, lambda: all(archive.entries.get(key) == job for key, job in idle.items()))
    jobs = archive.under("jobs")
    oldest = min((job.order for job in jobs.values()), default=archive.number)
    table, damage = read_table(archive.folder, oldest)
    needed = list(table.values())
    for manifest in [*damage, *read_manifests(archive.folder, oldest + 1, archive.number)]:
        if isinstance(manifest, DamageError):
            raise manifest
        needed += manifest.add.values()
    spared = {entry.segment.name for entry in needed if entry.segment}
    owners = {
        file: name[1] for file in files if (name := re.match(r"segments/([0-9a-f]{12}-[0-9a-f]{16})/", file.name))
    }
    dead = [file for file, name in owners.items() if name not in spared and f"jobs/{name.split('-')[0]}" not in jobs]
    archive.folder.delete([file.name for file in dead])
    return len({owners[file] for file in dead}), sum(file.size for file in dead)
