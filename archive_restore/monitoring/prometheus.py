"""An archive's state for Prometheus. It outlives any job, so it is what the alerts rest on."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily, Metric

from archive_restore.archive.archive import Archive
from archive_restore.errors import CAUSES, RestoreError
from archive_restore.meters import METERS
from archive_restore.monitoring.status import status_of
from archive_restore.results.stored_result import LAYOUT, last_joins

log = logging.getLogger(__name__)

_GAUGES = {  # a field of `Status`: its metric, its help, and the label if it is a table
    "scans": ("scans", "Usable scans", ""),
    "rejected_by_cause": ("rejected_scans", "Scans that could not be used", "cause"),
    "withdrawn": ("withdrawn_scans", "Scans taken out with `remove`", ""),
    "fragments": ("fragments", "Fragments in usable scans", ""),
    "materials": ("fragment_sides", "Sides of fragments", "material"),
    "blank": ("blank_strips", "Strips set aside as blank", ""),
    "assemblies": ("assemblies", "Assemblies of two fragments or more", ""),
    "lone": ("lone_fragments", "Fragments with no match", ""),
    "joins": ("joins", "Joins in the result", ""),
    "verdicts": ("verdicts", "Verdicts in force", "verdict"),
    "runs": ("finished_runs", "Runs that have finished", ""),
    "pending": ("pending_fragments", "Fragments that a run has still to deal with", "step"),
    "up_to_date": ("up_to_date", "1 if the result reflects every scan and verdict", ""),
    "jobs": ("jobs", "Jobs that are running, or were killed and not yet cleared by `gc`", ""),
    "last_commit": ("last_commit_timestamp_seconds", "When anything was last committed", ""),
    "last_ingest": ("last_ingest_timestamp_seconds", "When scans were last added or changed", ""),
    "bytes": ("size_bytes", "The size of the archive", ""),
}


def _gauge(name: str, help_text: str, label: str, values: dict[str, float] | float) -> Metric:
    family = GaugeMetricFamily(f"archive_restore_{name}", help_text, labels=[label] if label else [])
    for key, value in values.items() if isinstance(values, dict) else [("", values)]:
        family.add_metric([key] if label else [], float(value))
    return family


class ArchiveCollector:
    """A scrape gets the last reading, so that a large or slow archive cannot make it time out."""

    def __init__(self, archive: Archive) -> None:
        self.archive, self.families, self.readable = archive, list[Metric](), True
        self.read()

    def collect(self) -> Iterator[Metric]:
        yield from self.families
        yield _gauge("archive_readable", "1 if the last reading of the archive succeeded", "", self.readable)

    def read(self) -> None:
        (archive := self.archive).refresh()
        status = vars(status_of(archive))
        status["rejected_by_cause"] = dict.fromkeys(CAUSES, 0) | status["rejected_by_cause"]
        bounds, doubtful = METERS["join_probability"].bounds, np.zeros(len(METERS["join_probability"].bounds))
        for part in last_joins(archive).parts() if LAYOUT in archive.entries else ():
            doubtful += (part["probability"][part["used"], None] < bounds).sum(0)
        below = dict(zip(map(str, bounds), doubtful.tolist(), strict=True))
        self.families = [
            *(_gauge(*_GAUGES[field], status[field]) for field in _GAUGES),
            _gauge("doubtful_joins", "Used rows of joins.csv under a probability", "below", below),
        ]

    def keep_reading(self, every_seconds: float, stop: threading.Event) -> None:
        """Only when something has changed, and never for more than a fifth of the time."""
        folder, pause, seen = self.archive.folder, every_seconds, None
        while not stop.wait(pause):
            began = time.monotonic()
            try:
                if (now := (len(folder.list("manifests")), len(folder.list("verdicts")))) != seen or not self.readable:
                    self.read()
                self.readable, seen = True, now
            except RestoreError as error:
                log.warning("%s", error)
                self.readable = False
            pause = max(every_seconds, 4 * (time.monotonic() - began))


@contextmanager
def serve_metrics(archive: Archive, host: str, port: int, every_seconds: float) -> Iterator[str]:
    """Yields the URL."""
    collector, registry, stop = ArchiveCollector(archive), CollectorRegistry(), threading.Event()
    registry.register(collector)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise RestoreError(f"cannot listen on {host}:{port}: {error.strerror or error}") from error
    threading.Thread(target=collector.keep_reading, args=(every_seconds, stop), daemon=True).start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}/metrics"
    finally:
        stop.set()
        server.shutdown()
        server.server_close()
