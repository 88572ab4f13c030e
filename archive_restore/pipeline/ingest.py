"""Ingest: read the scans that are new or changed, cut their fragments out, and store each content once."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.folders import Folder, Listed, Span
from archive_restore.archive.manifests import Entry, manifest_name
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import FRAGMENT, Scan, pack_pixels, pack_scans
from archive_restore.errors import RestoreError, ScanError, StorageError, WorkerError
from archive_restore.pipeline.inventory import Inventory, find_ids
from archive_restore.runtime.workers import Workers
from archive_restore.scans.listing import is_clutter

SCANS_PER_BATCH = 256
BYTES_PER_BATCH = 48 * 2**20
MAX_FILE_BYTES = 4 * 2**30
OUTPUT_MARK = ".archive-restore"  # `export` leaves this in its folder, whose pictures are no scans


@dataclass(frozen=True)
class Ingested:
    read: int
    unchanged: int
    rejected: int
    withdrawn: int  # found in the folder, and left out


def _write(store: Segments, scans: Sequence[Scan], fragments: Sequence[Any] = (), pixels: Sequence[np.ndarray] = ()) -> Segment:
    rows = pixels or [np.empty(0, np.uint8)]
    return store.write({"scans": pack_scans(scans), "fragments": np.array(list(fragments), FRAGMENT), "pixels": rows})


def _read_batch(store: Segments, source: Folder, scans: Sequence[Scan], known: np.ndarray) -> tuple[Segment, set[int]]:
    """`scans` carry the content and withdrawal of their last record. Also returns the contents that it stored."""
    from archive_restore.scans.cutouts import find_cutouts
    from archive_restore.scans.decode import decode

    if isinstance(store.folder.read([Span(manifest_name(0))])[0], OSError):
        raise StorageError(f"{store.folder.url} is not there on every node: a cluster needs s3:// or a shared disk")
    records, fragments, pixels, stored = [], [], [], set[int]()
    files = iter(source.read([Span(scan.file) for scan in scans if scan.size <= MAX_FILE_BYTES]))
    for scan in scans:
        try:
            if scan.size > MAX_FILE_BYTES:
                raise ScanError(f"the file is over the limit of {MAX_FILE_BYTES // 2**30} GB")
            if isinstance(data := next(files), OSError):
                scan = replace(scan, stamp="")
                raise ScanError(f"it cannot be read: {data.strerror or data}")
            content = int.from_bytes(hashlib.sha256(data).digest()[:8])
            scan = replace(scan, content=content, withdrawn=scan.withdrawn and content == scan.content)
            if content not in stored and not find_ids(known, np.array([content], np.uint64))[1][0]:
                for cutout in find_cutouts(decode(data)):
                    fragments.append((cutout.id, content, cutout.origin, cutout.centre, cutout.area_px))
                    pixels.append(pack_pixels(cutout.rgba))
                stored.add(content)
        except ScanError as error:
            scan = replace(scan, reason=str(error))
        records.append(scan)
    return _write(store, records, fragments, pixels), stored


def _batches(scans: Sequence[Scan]) -> Iterator[list[Scan]]:
    """A batch closes on its own content alone, so a resumed ingest makes the batches that were still to come."""
    batch, size = [], 0
    for scan in scans:
        batch.append(scan)
        size += scan.size
        if len(batch) == SCANS_PER_BATCH or size >= BYTES_PER_BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _commit(inventory: Inventory, scans: Sequence[Scan], segment: Segment, folder: str = "") -> None:
    """The key names these very changes, so two writers that make the same ones store them once."""
    last = [inventory.keys[inventory.batch_of[s.url]] if s.url in inventory.scans else "" for s in scans]
    key = f"scans/{digest(pack_scans(scans), last)}"
    inventory.archive.commit({key: Entry(segment, {"folder": folder, "scans": len(scans)})})


def _record(inventory: Inventory, scans: Sequence[Scan]) -> None:
    if scans:
        _commit(inventory, scans, _write(inventory.archive.segments, scans))


def list_scans(source: Folder) -> list[Listed]:
    """The files meant as scans: not clutter, and not part of an archive or an export kept in the same folder."""
    files = source.list()
    marks = (manifest_name(0), OUTPUT_MARK)
    if any(file.name in marks for file in files):
        raise RestoreError(f"{source.url} is an archive or an output folder: give the scans a folder of their own")
    ours = tuple(file.name.removesuffix(mark) for file in files for mark in marks if file.name.endswith(f"/{mark}"))
    return [file for file in files if not is_clutter(file.name) and not file.name.startswith(ours)]


class _Reader:
    def __init__(self, inventory: Inventory, workers: Workers, source: Folder) -> None:
        self.inventory, self.workers, self.source = inventory, workers, source
        self.store, self.stored = inventory.archive.segments, set[int]()
        self.known = workers.ray.share(np.unique(inventory.stored["content"]))

    def start(self, batch: Sequence[Scan]) -> Any:
        return self.workers.ray.submit(_read_batch, self.store, self.source, batch, self.known)

    def finish(self, batch: Sequence[Scan], future: Any) -> None:
        try:
            segment, contents = self.workers.ray.result(future)
        except WorkerError:  # some file kills its worker: halve the batch until it stands alone
            if len(batch) == 1:
                reason = "reading it crashed the decoder or ran out of memory"
                return _record(self.inventory, [replace(batch[0], stamp="", reason=reason)])
            for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
                self.finish(half, self.start(half))
            return None
        if copies := contents & self.stored:  # an earlier batch, which ran at the same time, has them too
            self.store.discard(segment)
            known = np.union1d(self.inventory.stored["content"], np.array(list(copies), np.uint64))
            segment, contents = self.workers.call(_read_batch, self.store, self.source, batch, known)
        self.stored |= contents
        return _commit(self.inventory, batch, segment, self.source.url)


def ingest(archive: Archive, workers: Workers, source: Folder, files: Sequence[Listed], whole_folder: bool = True) -> Ingested:
    inventory = Inventory(archive)
    contents = set(inventory.stored["content"].tolist())
    listed, pending, amended, withdrawn = set(), [], [], 0
    for file in files:
        listed.add(url := f"{source.url}/{file.name}")
        last = inventory.scans.get(url, Scan(url, file.name, -1, ""))
        if not last.stamp or (last.size, last.stamp) != (file.size, file.stamp) or not (last.reason or last.content in contents):
            pending.append(replace(last, file=file.name, size=file.size, stamp=file.stamp, reason=""))
        elif last.withdrawn:
            withdrawn += 1
        elif last.file != file.name:
            amended.append(replace(last, file=file.name))
    here = (scan for url, scan in inventory.scans.items() if url.startswith(f"{source.url}/") and url not in listed)
    amended += [replace(scan, stamp="", withdrawn=True) for scan in here if whole_folder and scan.reason and not scan.withdrawn]
    _record(inventory, amended)  # a rejected file that has been cleared away is no longer worth listing
    if pending:
        reader = _Reader(inventory, workers, source)
        for batch, future in workers.finished("Reading scans", list(_batches(pending)), reader.start, ordered=True):
            reader.finish(batch, future)
        inventory = Inventory(archive)
    rejected = sum(bool(inventory.scans[url].reason) for url in listed)
    return Ingested(len(pending), len(files) - len(pending) - withdrawn, rejected, withdrawn)


def withdraw(archive: Archive, urls_of: dict[str, str], undo: bool) -> int:
    """Withdraws the scans named, or takes them back. `urls_of` gives each name as typed with the URL it would be."""
    inventory, chosen = Inventory(archive), []
    for name, url in urls_of.items():
        found = [scan for scan in inventory.scans.values() if scan.url == url or scan.url.startswith(f"{url}/")]
        if not found and len(found := [s for s in inventory.scans.values() if s.file == name.removeprefix("./")]) > 1:
            raise RestoreError(f"{name} is ambiguous: give one of {', '.join(scan.url for scan in found)}")
        if not found:
            raise RestoreError(f"{name} is not a scan of this archive")
        chosen += [replace(scan, withdrawn=not undo) for scan in found if scan.withdrawn == undo]
    _record(inventory, chosen := list(dict.fromkeys(chosen)))
    return len(chosen)
