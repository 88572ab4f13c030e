"""Ingest: read the files that are new or changed, and store each content once. No scan takes another's place here."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from archive_restore.archive.history import manifest_name
from archive_restore.archive.scan_records import Scan
from archive_restore.errors import WorkerError, rejection_cause
from archive_restore.meters import observe
from archive_restore.models.weights import Weights
from archive_restore.results.inventory import Inventory
from archive_restore.results.scan_shelf import ScanShelf
from archive_restore.runtime.executor import Future
from archive_restore.runtime.workers import Workers
from archive_restore.stages.cataloguing import claim_waiting_rows, keep_waiting_rows, read_waiting_rows, with_newer_rows
from archive_restore.stages.read_scans import ReadContext, read_batch
from archive_restore.stages.recognise import recognise
from archive_restore.stages.scan_changes import amend, as_stated, find_changes, label_for, paths_left, store_records
from archive_restore.stages.scan_listing import ScanListing

FEWEST_SCANS_PER_BATCH = 32
SCANS_PER_BATCH = 256
BATCHES_WANTED = 8  # so that a small box of heavy scans still reaches several cores
BYTES_PER_BATCH = 12 * 2**20


@dataclass(frozen=True)
class Ingested:
    read: int
    unchanged: int
    rejected: int
    withdrawn: int  # found in the folder, and left out
    not_found: list[str]  # files that the catalogue lists and the folder lacks; their rows wait for them
    catalogued_earlier: int = 0  # files that an earlier catalogue's rows were waiting for
    moved: int = 0  # known scans that have left another path
    notices: list[str] = field(default_factory=list)  # of sheets that were left out of the catalogue
    # Each of the rest lists files of this folder.
    rescans: list[str] = field(default_factory=list)  # that supersede the scan which lay at their path
    same_name: list[str] = field(default_factory=list)  # that lie where another scan did; both are in use
    spoilt: list[str] = field(default_factory=list)  # that are rejected now; their stored scan stays in use
    repeats: list[str] = field(default_factory=list)  # that show a piece which another scan shows too


def _batches(scans: ScanShelf, listed: int) -> Iterator[ScanShelf]:
    """A batch does not depend on those before it, so a resumed ingest makes the batches that were still to come."""
    most = min(max(math.ceil(listed / BATCHES_WANTED), FEWEST_SCANS_PER_BATCH), SCANS_PER_BATCH)
    first = 0
    size = 0
    for end, scan in enumerate(scans, start=1):
        size += scan.size
        is_full = end - first == most or size >= BYTES_PER_BATCH or scan.attached  # those may be far larger than it
        if is_full or end == len(scans):
            yield scans[first:end]
            first = end
            size = 0


class _Reading:
    """Starts the tasks that read batches, and commits what they bring."""

    def __init__(self, inventory: Inventory, workers: Workers, listing: ScanListing, weights: Weights) -> None:
        self.inventory = inventory
        self.archive = archive = inventory.archive
        self.executor = workers.executor
        self.label = archive.label("")
        erased_files = frozenset(scan.sha256 for scan in inventory.register.present if scan.erased and scan.sha256)
        context = ReadContext(archive.segments, manifest_name(archive.number), listing.folder, weights, erased_files)
        self.shared_context = self.executor.share(context)
        erased = np.array(list(inventory.register.erased), np.uint64)
        self.known = np.union1d(inventory.batches.contents["content"], erased)
        self.shared_known = self.executor.share(self.known)
        self.stored: set[int] = set()

    def start(self, batch: Sequence[Scan], known: np.ndarray | None = None) -> Future:
        label = label_for(self.inventory.register, self.label, batch)
        arguments = self.shared_context, self.shared_known if known is None else known, label, list(batch)
        return self.executor.submit(read_batch, *arguments, retries=1)

    def finish(self, batch: Sequence[Scan], future: Future) -> None:
        try:
            segment, contents = self.executor.result(future)
        except WorkerError:
            self._find_the_killer(batch)
            return
        label = label_for(self.inventory.register, self.label, batch)
        copies = contents & self.stored  # an earlier batch, which ran at the same time, has them too
        if copies:
            self.archive.refresh()
        if copies and label.key not in self.archive.entries:
            self.archive.segments.discard(segment)
            self.finish(batch, self.start(batch, np.union1d(self.known, np.array(list(copies), np.uint64))))
            return
        self.stored |= contents
        self.archive.commit_lasting(segment, label)

    def _find_the_killer(self, batch: Sequence[Scan]) -> None:
        """Some file kills its worker: halve the batch until that file stands alone."""
        observe("retries", 1, label="worker")
        if len(batch) > 1:
            for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
                self.finish(half, self.start(half))
            return
        reason = "reading it crashed the decoder or ran out of memory"
        observe("rejections", 1, label=rejection_cause(reason))
        store_records(self.inventory, [replace(batch[0], stamp="", reason=reason)])


def _read(
    inventory: Inventory, workers: Workers, listing: ScanListing, to_read: Iterable[Scan], weights: Weights
) -> None:
    scans = ScanShelf(as_stated(scan, listing) for scan in to_read)
    if not scans:
        return
    reading = _Reading(inventory, workers, listing, weights)
    batches = list(_batches(scans, len(listing.scans)))
    for batch, future in workers.finished("ingest", batches, reading.start, ordered=True):
        reading.finish(batch, future)


def _summary(inventory: Inventory, listing: ScanListing, read_urls: Collection[str]) -> Ingested:
    register = inventory.register
    found = ScanShelf(record for url in listing.scans if (record := register.file_at(url)))
    arrived = found[np.fromiter((record.url in read_urls for record in found), bool)]
    usable = arrived[np.fromiter((record.in_use for record in arrived), bool)]
    rescanned = {(record.url, record.rescan) for record in register.displaced if record.superseded}
    shared_paths = {record.url for record in register.displaced if record.in_use}
    repeated = inventory.repeated_scans()
    return Ingested(
        read=len(read_urls),
        unchanged=sum(record.url not in read_urls and not record.withdrawn for record in found),
        rejected=sum(bool(record.reason) for record in found),
        withdrawn=sum(record.withdrawn for record in found),
        not_found=[entry.row.file for entry in listing.waiting],
        notices=listing.notices,
        rescans=[record.file for record in usable if (record.url, record.content) in rescanned],
        same_name=[
            record.file
            for record in usable
            if record.url in shared_paths and (record.url, record.content) not in rescanned
        ],
        spoilt=[record.file for record in arrived if record.reason and _holds_a_scan_from(inventory, record.url)],
        repeats=[record.file for record in usable if record.content in repeated],
    )


def _holds_a_scan_from(inventory: Inventory, url: str) -> bool:
    scan = inventory.register.scan_at(url)
    return scan is not None and scan.in_use


def ingest_listing(
    inventory: Inventory, workers: Workers, listing: ScanListing, weights: Weights
) -> tuple[Ingested, Inventory]:
    """Also returns the inventory as it is afterwards."""
    archive = inventory.archive
    changes = find_changes(inventory, listing)
    waited = read_waiting_rows(archive)
    arrivals = [scan.file for scan in changes.to_read.values()] if waited else []
    claimed, still_waiting = claim_waiting_rows(waited, listing.folder.url, arrivals)
    late = claimed.keys() - listing.details.keys()

    inventory = amend(inventory, changes.amended)
    _read(inventory, workers, replace(listing, details=claimed | listing.details), changes.to_read.values(), weights)
    waiting = with_newer_rows(still_waiting, listing.waiting)
    if waiting != waited:
        keep_waiting_rows(archive, waiting)

    inventory = inventory.current()
    left = paths_left(inventory.register, listing, changes.to_read)
    inventory = recognise(amend(inventory, left), workers)
    summary = _summary(inventory, listing, changes.to_read)
    return replace(
        summary, catalogued_earlier=len(late), moved=len({scan.content for scan in left if scan.moved})
    ), inventory
