"""`gc`: frees what nothing needs. A scan's bytes go only if the user has asked for that scan to be erased."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.garbage import Freed, prune_manifests, strike_off_idle_jobs, sweep
from archive_restore.archive.losses import segments_set_apart
from archive_restore.archive.strays import (
    SegmentFiles,
    abandoned,
    adopt,
    label_of_successor,
    list_segments,
    open_strays,
    past_the_last_manifest,
    unlisted,
)
from archive_restore.errors import ArchiveError
from archive_restore.pipeline.rescue_scans import rescue, with_last_copies
from archive_restore.results.choices import last_choices
from archive_restore.results.inventory import Inventory
from archive_restore.results.run_plan import plan_run
from archive_restore.results.tunings import tunings_that_saw
from archive_restore.stages.batch_writer import batch_without


def _settle_strays(archive: Archive, files: SegmentFiles) -> frozenset[str]:
    """Saves what only a stray holds, and returns the names of the strays that nothing is then lost with."""
    strays, _ = open_strays(archive, abandoned(archive, files), files)
    needed = with_last_copies(archive, strays)
    if needed:
        with archive.job():
            rescue(archive, needed)
        needed = with_last_copies(archive, needed)
    return frozenset(stray.segment.name for stray in strays if stray not in needed)


def _derived_from(inventory: Inventory, batches: Collection[int]) -> list[str]:
    """The keys of what may hold the colours or descriptors of fragments in these batches."""
    archive = inventory.archive
    plan = plan_run(inventory, *last_choices(archive))
    untouched = {key for level in plan.levels for batch, key in enumerate(level.keys) if batch not in batches}
    return [
        *(key for key in archive.under("nodes") if key not in untouched),
        *(key for key, entry in archive.under("index").items() if not untouched.issuperset(entry.metadata["covers"])),
        *(f"signatures/{inventory.batches.keys[batch]}" for batch in batches),
    ]


def _rewrite_without_erased(archive: Archive) -> None:
    inventory = Inventory(archive)
    erased, batches = inventory.register.erased, inventory.batches
    to_go = np.isin(batches.contents["content"], np.array(list(erased), np.uint64))
    touched = np.unique(batches.content_batches[to_go]).tolist()
    if not touched:
        return
    with archive.job():
        erased_ids = batches.fragments["id"][np.isin(batches.fragments["content"], np.array(list(erased), np.uint64))]
        archive.commit({}, [*_derived_from(inventory, touched), *tunings_that_saw(archive, erased_ids)])
        for batch in touched:
            key = batches.keys[batch]
            label = label_of_successor(archive.entries[key], key, f"scans/{digest(key, sorted(erased))}")
            columns = batch_without(archive.segments, batches.segments[batch], erased)
            archive.commit_lasting(archive.segments.write(columns, label), label)


def collect_garbage(archive: Archive, idle_seconds: float) -> Freed:
    archive.refresh()
    last_manifest = archive.number
    strike_off_idle_jobs(archive, idle_seconds)
    files = list_segments(archive.folder)  # before the table is read: then whoever wrote these has its job in it
    archive.refresh()
    strays, _ = open_strays(archive, abandoned(archive, files), files)
    adopt(archive, past_the_last_manifest(strays, last_manifest))
    _rewrite_without_erased(archive)
    swept = sweep(archive, files, _settle_strays(archive, files))
    return Freed(swept.segments, swept.bytes + prune_manifests(archive))


def check_erased(archive: Archive) -> None:
    """Raises unless no file of the archive can still hold an erased scan."""
    files = list_segments(archive.folder)
    archive.refresh()
    url = archive.folder.url
    if archive.under("jobs") and unlisted(archive, files):
        raise ArchiveError(
            f"{url}: not erased yet, since a running job may still read it. Run `gc` when that job has ended, "
            "or `gc --idle-minutes 0` if it is dead"
        )
    inventory = Inventory(archive)
    if still_held := inventory.register.erased.intersection(inventory.batches.held):
        raise ArchiveError(f"{url}: s{min(still_held):016x} is not erased yet; run `gc`")
    _, unvouched = open_strays(archive, unlisted(archive, files), files)
    kept = [f"segments/{name}" for name in unvouched] + segments_set_apart(archive.folder)
    if kept:
        raise ArchiveError(
            f"{url}/{kept[0]} is damaged, and may hold a copy of what was erased: look at it, and delete it"
        )
