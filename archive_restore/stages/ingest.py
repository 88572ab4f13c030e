"""Ingest: read the scans that are new or changed, and store each content once."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment
from archive_restore.archive.tables import Scan, pack_scans
from archive_restore.errors import RestoreError, WorkerError, rejection_cause
from archive_restore.meters import observe
from archive_restore.models.weights import Weights
from archive_restore.results.inventory import Inventory
from archive_restore.runtime.workers import Workers
from archive_restore.stages.read_scans import Batch, read_batch
from archive_restore.stages.scan_listing import Delivery

FEWEST_SCANS_PER_BATCH, SCANS_PER_BATCH = 32, 256
BATCHES_WANTED = 8  # so that a small delivery of heavy scans still reaches several cores
BYTES_PER_BATCH = 12 * 2**20


@dataclass(frozen=True)
class Ingested:
    read: int
    unchanged: int
    rejected: int
    withdrawn: int  # found in the folder, and left out
    not_found: list[str]  # files that the catalogue lists and the folder lacks


def _batches(scans: Sequence[Scan], delivered: int) -> Iterator[list[Scan]]:
    """A batch does not depend on those before it, so a resumed ingest makes the batches that were still to come."""
    batch, size, most = [], 0, min(max(-(-delivered // BATCHES_WANTED), FEWEST_SCANS_PER_BATCH), SCANS_PER_BATCH)
    for scan in scans:
        batch.append(scan)
        size += scan.size
        if len(batch) == most or size >= BYTES_PER_BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _commit(inventory: Inventory, scans: Sequence[Scan], segment: Segment, folder: str = "") -> None:
    """The key names these very changes, so two writers that make the same ones store them once."""
    last = [inventory.keys[inventory.batch_of[scan.url]] if scan.url in inventory.scans else "" for scan in scans]
    inventory.archive.commit(
        {f"scans/{digest(pack_scans(scans), last)}": Entry(segment, {"folder": folder, "time": time.time()})}
    )


def _amend(inventory: Inventory, scans: list[Scan]) -> None:
    if scans:
        _commit(inventory, scans, Batch(scans).write(inventory.archive.segments))


class _Reader:
    def __init__(self, inventory: Inventory, workers: Workers, delivery: Delivery, weights: Weights) -> None:
        self.inventory, self.executor, self.folder, self.stored = (
            inventory,
            workers.executor,
            delivery.folder.url,
            set[int](),
        )
        self.arguments = inventory.archive.segments, delivery.folder, self.executor.share(weights)
        self.known = self.executor.share(np.unique(inventory.contents["content"]))

    def start(self, batch: Sequence[Scan], known: np.ndarray | None = None) -> Any:
        return self.executor.submit(
            read_batch, *self.arguments, self.known if known is None else known, batch, retries=1
        )

    def finish(self, batch: Sequence[Scan], future: Any) -> None:
        try:
            segment, contents = self.executor.result(future)
        except WorkerError:  # some file kills its worker: halve the batch until it stands alone
            observe("retries", 1, label="worker")
            if len(batch) == 1:
                reason = "reading it crashed the decoder or ran out of memory"
                observe("rejections", 1, label=rejection_cause(reason))
                return _amend(self.inventory, [replace(batch[0], stamp="", reason=reason)])
            for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
                self.finish(half, self.start(half))
            return None
        if copies := contents & self.stored:  # an earlier batch, which ran at the same time, has them too
            self.inventory.archive.segments.discard(segment)
            known = np.union1d(self.inventory.contents["content"], np.array(list(copies), np.uint64))
            return self.finish(batch, self.start(batch, known))
        self.stored |= contents
        return _commit(self.inventory, batch, segment, self.folder)


def ingest(inventory: Inventory, workers: Workers, delivery: Delivery, weights: Weights) -> tuple[Ingested, Inventory]:
    """Also returns the inventory as it is afterwards."""
    scans = delivery.scans
    contents, pending, amended, withdrawn = set(inventory.contents["content"].tolist()), [], [], 0
    for url, scan in scans.items():
        last = inventory.scans.get(url, replace(scan, stamp=""))
        now = delivery.update(last, scan)
        if (
            not last.stamp
            or (last.size, last.stamp, last.units) != (now.size, now.stamp, now.units)
            or not (last.reason or last.content in contents)
        ):
            pending.append(replace(now, reason=""))
        elif last.withdrawn:
            withdrawn += 1
        elif now != last:
            amended.append(now)
    for url, last in inventory.scans.items() if delivery.whole else ():
        cleared_away = last.reason and url.startswith(f"{delivery.folder.url}/") and url not in scans
        if (cleared_away or url in delivery.masks) and not last.withdrawn:  # or it has turned out to be a mask
            amended.append(replace(last, stamp="", withdrawn=True))
    _amend(inventory, amended)
    if pending:
        reader = _Reader(inventory, workers, delivery, weights)
        for batch, future in workers.finished(
            "ingest", list(_batches(pending, len(scans))), reader.start, ordered=True
        ):
            reader.finish(batch, future)
    inventory = inventory.current()
    rejected = sum(bool(inventory.scans[url].reason) for url in scans)
    return Ingested(
        len(pending), len(scans) - len(pending) - withdrawn, rejected, withdrawn, delivery.not_found
    ), inventory


def withdraw(archive: Archive, urls_of: dict[str, str], undo: bool) -> int:
    """Withdraws the scans named, or takes them back. `urls_of` gives each name as typed with the URL it would be."""
    inventory, chosen = Inventory(archive), dict[str, Scan]()
    for name, url in urls_of.items():
        found = [scan for scan in inventory.scans.values() if scan.url == url or scan.url.startswith(f"{url}/")]
        if not found and len(found := [s for s in inventory.scans.values() if s.file == name.removeprefix("./")]) > 1:
            raise RestoreError(f"{name} is ambiguous: give one of {', '.join(scan.url for scan in found)}")
        if not found:
            raise RestoreError(f"{name} is not a scan of this archive")
        chosen |= {scan.url: replace(scan, withdrawn=not undo) for scan in found if scan.withdrawn == undo}
    _amend(inventory, list(chosen.values()))
    return len(chosen)
