"""Watches a folder, and offers each scan only once it has stopped changing."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from threading import Event
from typing import NamedTuple

import psutil

from archive_restore.archive.disk import DiskFolder
from archive_restore.archive.scan_records import Scan
from archive_restore.readers.catalogue import Details
from archive_restore.stages.scan_listing import ScanListing

LOOKS_PER_WAIT = 3


class _Seen(NamedTuple):
    scan: Scan
    since: float


def _being_written() -> set[str]:
    """The files that any process of this machine, as far as it may be seen, holds open for writing."""
    paths = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            paths |= {file.path for file in process.open_files() if getattr(file, "mode", "w") != "r"}
    return paths


def _closed(scans: list[Scan], listing: ScanListing) -> list[Scan]:
    if not scans or not isinstance(listing.folder, DiskFolder):
        return scans
    busy = _being_written()
    url = listing.folder.url
    return [scan for scan in scans if busy.isdisjoint(f"{url}/{name}" for name in (scan.file, *scan.companions))]


def settled_listings(take: Callable[[], ScanListing], quiet_seconds: float, stop: Event) -> Iterator[ScanListing]:
    """Yields the scans that have settled since last time, until `stop` is set.

    A file has settled when its size and time, and its mask's, have stood for `quiet_seconds` and nothing has it open
    for writing. An object on S3 appears only when it is whole, but waits as well, in case a mask follows.
    """
    seen: dict[str, _Seen] = {}
    offered: dict[str, tuple[Scan, Details | None]] = {}
    while not stop.is_set():
        began = time.monotonic()
        listing = take()
        now = time.monotonic()
        unchanged = {url: last for url, last in seen.items() if listing.scans.get(url) == last.scan}
        seen = {url: unchanged.get(url) or _Seen(scan, now) for url, scan in listing.scans.items()}
        quiet = [scan for scan, since in seen.values() if now - since >= quiet_seconds]
        due = _closed(
            [scan for scan in quiet if offered.get(scan.url) != (scan, listing.details.get(scan.file))], listing
        )
        if due:
            offered |= {scan.url: (scan, listing.details.get(scan.file)) for scan in due}
            yield replace(listing, scans={scan.url: scan for scan in due}, whole=False)
        stop.wait(max(quiet_seconds / LOOKS_PER_WAIT, now - began))  # listing takes half the time at most
