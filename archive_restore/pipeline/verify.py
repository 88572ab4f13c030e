"""Looking after an archive: its checksums, and the space that it no longer needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.folders import open_folder
from archive_restore.archive.garbage import sweep
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import unpack_scans
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.errors import DamageError
from archive_restore.pipeline.run import run
from archive_restore.readers.catalogue import Details
from archive_restore.readers.file_names import SIDE_WORDS
from archive_restore.results.inventory import Inventory
from archive_restore.results.run_plan import last_choices, plan_run
from archive_restore.results.stored_result import AMENDMENT, JOINS, LAYOUT
from archive_restore.runtime.workers import Workers
from archive_restore.stages.ingest import ingest
from archive_restore.stages.scan_listing import Delivery, list_delivery

SEGMENTS_PER_CHECK = 16


@dataclass(frozen=True)
class Verified:
    segments: int
    repaired: list[str]  # what was damaged, and has been made good
    lost: list[str]  # what was damaged, and cannot be


def _check(store: Segments, segments: Sequence[tuple[str, Segment]]) -> dict[str, str]:
    damaged = {}
    for key, segment in segments:
        try:
            store.verify(segment)
        except DamageError as error:
            damaged[key] = str(error)
    return damaged


def _originals(archive: Archive, key: str) -> Delivery | None:
    """The files that a damaged segment of scans can be read from again, if they are all still there."""
    folder = archive.entries[key].metadata["folder"]
    if not folder or not (delivery := list_delivery(open_folder(folder))).scans:
        return None
    try:
        scans = [
            scan for scan in unpack_scans(archive.segments.read([archive.segment(key)], "scans")[0]) if not scan.reason
        ]
    except DamageError:  # which files it held is lost too, so the whole folder is gone through
        return delivery
    if any(scan.url not in delivery.scans for scan in scans):
        return None
    details = {
        scan.file: Details(scan.inventory, SIDE_WORDS.get(scan.side, ""), scan.dpi, scan.columns) for scan in scans
    }
    stated = {s.url: replace(delivery.scans[s.url], material=s.material, units=s.units) for s in scans}
    return replace(delivery, scans=stated, details=details, whole=False)


def verify(archive: Archive, workers: Workers, repaired: list[str]) -> Verified:
    """`repaired` lists the damaged manifests that opening the archive left out."""
    listed = [(key, entry.segment) for key, entry in archive.entries.items() if entry.segment]
    parts = [listed[first : first + SEGMENTS_PER_CHECK] for first in range(0, len(listed), SEGMENTS_PER_CHECK)]
    damaged: dict[str, str] = {}
    for _, found in workers.results(
        "verify", parts, lambda part: workers.executor.submit(_check, archive.segments, part)
    ):
        damaged |= found
    choices, drop, lost, again = last_choices(archive), set(), [], []
    try:
        VerdictLog(archive.folder)
    except DamageError as error:
        lost.append(str(error))
    for key, message in sorted(damaged.items()):
        if key.startswith("scans/"):
            if not (originals := _originals(archive, key)):
                folder = archive.entries[key].metadata["folder"]
                lost.append(f"{message}; put its scans back in {folder or 'their folder'} and verify again")
                continue
            again.append(originals)
        drop |= {LAYOUT, JOINS, AMENDMENT} if key in (LAYOUT, JOINS) else {key}
        repaired.append(message)
    archive.commit({}, drop)
    for delivery in again:
        ingest(Inventory(archive), workers, delivery, choices[1]["torn"])
    if repaired and not lost:
        inventory = Inventory(archive)
        run(inventory, workers, plan_run(inventory, *choices), repair=True)
    return Verified(len(listed), repaired, lost)


def collect_garbage(archive: Archive, idle_seconds: float) -> tuple[int, int]:
    """Also drops each batch of scans that has been replaced whole. Returns the segments and bytes freed."""
    inventory = Inventory(archive)
    contents = np.array([scan.content for scan in inventory.scans.values()], np.uint64)
    wanted = inventory.stored["id"][np.isin(inventory.stored["content"], contents)]
    used = {
        *inventory.batch_of.values(),
        *inventory.content_batches[np.isin(inventory.contents["content"], contents)].tolist(),
    }
    used |= {*inventory.stored_batches[np.isin(inventory.stored["id"], wanted)].tolist()}
    if not archive.under("jobs") and (spent := [key for batch, key in enumerate(inventory.keys) if batch not in used]):
        number = archive.number
        archive.commit({}, spent, lambda: archive.number == number)
    return sweep(archive, idle_seconds)
