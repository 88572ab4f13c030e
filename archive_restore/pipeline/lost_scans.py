"""Leaves out of a run the scans that it must describe and whose stored bytes are damaged, until they are repaired."""

from __future__ import annotations

import logging

from archive_restore.archive.manifests import Entry
from archive_restore.results.fragment_pixels import damaged_scans, is_damaged
from archive_restore.results.inventory import LOST, Inventory
from archive_restore.results.run_plan import RunPlan
from archive_restore.runtime.executor import Future
from archive_restore.runtime.workers import Workers

MOST_NAMED = 10  # `verify` names them all

log = logging.getLogger(__name__)


def _key(content: int) -> str:
    return f"{LOST}/{content:016x}"


def _unmarked_in(inventory: Inventory, workers: Workers, batches: set[int]) -> set[int]:
    """The contents of the damaged scans in these batches that have no mark."""

    def start(batch: int) -> Future:
        return workers.executor.submit(damaged_scans, inventory.archive.segments, inventory.batches.segments[batch])

    damaged = {content for _, found in workers.results("verify", sorted(batches), start) for content in found}
    return damaged - set(inventory.lost)


def mark_lost_scans(inventory: Inventory, workers: Workers, plan: RunPlan) -> bool:
    """Returns whether it found any scan that had no mark.

    It checks the batches that are still to be described, and failing that the others: decoys and tuning read those too.
    """
    archive = inventory.archive
    waiting = {batch for level in plan.levels for batch, key in enumerate(level.keys) if key not in archive.entries}
    described = set(range(len(inventory.batches.keys))) - waiting
    unmarked = _unmarked_in(inventory, workers, waiting) or _unmarked_in(inventory, workers, described)
    if unmarked:
        archive.commit({_key(content): Entry() for content in sorted(unmarked)})
    return bool(unmarked)


def unmark_mended_scans(inventory: Inventory) -> Inventory:
    """Those that have been repaired or erased. Returns the inventory as it is afterwards."""
    batches = inventory.batches
    mended = [
        _key(content)
        for content in inventory.lost
        if content not in batches.held or not is_damaged(inventory.archive.segments, batches.content_row(content))
    ]
    if mended:
        inventory.archive.commit({}, mended)
    return inventory.current()


def warn_of_lost_scans(inventory: Inventory) -> None:
    names = sorted(f"{scan.file} ({scan.name})" for content in inventory.lost for scan in inventory.scans_of[content])
    if names:
        more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
        log.warning(
            "Left out, because their stored bytes are damaged: %s%s. `archive-restore verify` repairs a scan from its "
            "file, and the next run takes it in.",
            ", ".join(names[:MOST_NAMED]),
            more,
        )
