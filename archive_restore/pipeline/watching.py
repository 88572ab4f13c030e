"""Watches a folder, and offers each scan only once it has stopped changing."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from threading import Event

import psutil

from archive_restore.archive.folders import DiskFolder
from archive_restore.archive.tables import Scan
from archive_restore.stages.scan_listing import Delivery


def _being_written() -> set[str]:
    """The files that any process of this machine, as far as it may be seen, holds open for writing."""
    paths = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            paths |= {file.path for file in process.open_files() if getattr(file, "mode", "w") != "r"}
    return paths


def settled_deliveries(take: Callable[[], Delivery], quiet_seconds: float, stop: Event) -> Iterator[Delivery]:
    """Yields the scans that have settled since last time, until `stop` is set.

    A file has settled when its size and time, and its mask's, have stood for `quiet_seconds` and nothing has it open
    for writing. An object on S3 appears only when it is whole, but waits as well, in case a mask follows.
    """
    since: dict[str, tuple[Scan, float]] = {}
    offered: dict[str, object] = {}
    while not stop.is_set():
        delivery, now = take(), time.monotonic()
        since = {
            url: since[url] if url in since and since[url][0] == scan else (scan, now)
            for url, scan in delivery.scans.items()
        }
        states = {
            url: (scan, delivery.details.get(scan.file))
            for url, (scan, at) in since.items()
            if now - at >= quiet_seconds
        }
        due = {url: since[url][0] for url, state in states.items() if offered.get(url) != state}
        if due and isinstance(delivery.folder, DiskFolder):
            busy = _being_written()
            due = {url: s for url, s in due.items() if busy.isdisjoint({url, f"{delivery.folder.url}/{s.mask}"})}
        if due:
            offered |= {url: states[url] for url in due}
            yield replace(delivery, scans=due, whole=False)
        stop.wait(max(quiet_seconds / 3, time.monotonic() - now if not due else 0))
