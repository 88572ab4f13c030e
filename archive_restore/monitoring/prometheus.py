"""An archive's state for Prometheus. It outlives any job, so it is what the alerts rest on."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily, Metric

from archive_restore.archive.archive import Archive
from archive_restore.errors import CAUSES, RestoreError
from archive_restore.meters import METERS
from archive_restore.monitoring.status import status_of
from archive_restore.results.stored_result import LAYOUT, last_joins

REST_PER_READING = 4  # times as long as the reading took

log = logging.getLogger(__name__)


class _Gauge(NamedTuple):
    name: str
    help: str
    label: str = ""  # if its value is a table

    def holding(self, values: dict[str, float] | float) -> Metric:
        family = GaugeMetricFamily(f"archive_restore_{self.name}", self.help, labels=[self.label] if self.label else [])
        if isinstance(values, dict):
            for key, value in values.items():
                family.add_metric([key], float(value))
        else:
            family.add_metric([], float(values))
        return family


_STATUS_GAUGES = {  # by the field of `Status`
    "scans": _Gauge("scans", "Usable scans"),
    "rejected_by_cause": _Gauge("rejected_scans", "Scans that could not be used", "cause"),
    "withdrawn": _Gauge("withdrawn_scans", "Scans taken out with `remove`"),
    "fragments": _Gauge("fragments", "Fragments in usable scans"),
    "materials": _Gauge("fragment_sides", "Sides of fragments", "material"),
    "blank": _Gauge("blank_strips", "Fragments set aside as blank"),
    "assemblies": _Gauge("assemblies", "Assemblies of two fragments or more"),
    "lone": _Gauge("lone_fragments", "Fragments with no match"),
    "joins": _Gauge("joins", "Joins in the result"),
    "verdicts": _Gauge("verdicts", "Verdicts in force", "verdict"),
    "runs": _Gauge("finished_runs", "Runs that have finished"),
    "pending": _Gauge("pending_fragments", "Fragments that a run has still to deal with", "step"),
    "up_to_date": _Gauge("up_to_date", "1 if the result reflects every scan and verdict"),
    "jobs": _Gauge("jobs", "Jobs that are running, or were killed and not yet cleared by `gc`"),
    "last_commit": _Gauge("last_commit_timestamp_seconds", "When anything was last committed"),
    "last_ingest": _Gauge("last_ingest_timestamp_seconds", "When scans were last added or changed"),
    "bytes": _Gauge("size_bytes", "The size of the archive"),
}
_DOUBTFUL = _Gauge("doubtful_joins", "Used rows of joins.csv under a probability", "below")
_READABLE = _Gauge("archive_readable", "1 if the last reading of the archive succeeded")


def _doubtful_joins(archive: Archive) -> dict[str, float]:
    bounds = METERS["join_probability"].bounds
    counts = np.zeros(len(bounds))
    if LAYOUT in archive.entries:
        for part in last_joins(archive).parts():
            counts += (part["probability"][part["used"], None] < bounds).sum(0)
    return dict(zip(map(str, bounds), counts.tolist(), strict=True))


class ArchiveCollector:
    """A scrape gets the last reading, so that a large or slow archive cannot make it time out."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.families: list[Metric] = []
        self.readable = True
        self.read()

    def collect(self) -> Iterator[Metric]:
        yield from self.families
        yield _READABLE.holding(self.readable)

    def read(self) -> None:
        self.archive.refresh()
        status = asdict(status_of(self.archive))
        status["rejected_by_cause"] = dict.fromkeys(CAUSES, 0) | status["rejected_by_cause"]
        families = [gauge.holding(status[field]) for field, gauge in _STATUS_GAUGES.items()]
        self.families = [*families, _DOUBTFUL.holding(_doubtful_joins(self.archive))]

    def keep_reading(self, every_seconds: float, stop: threading.Event) -> None:
        """It reads only when something has changed."""
        pause = every_seconds
        last_counts = None
        while not stop.wait(pause):
            began = time.monotonic()
            try:
                counts = [len(self.archive.folder.list(kind)) for kind in ("manifests", "verdicts")]
                if counts != last_counts or not self.readable:
                    self.read()
                self.readable = True
                last_counts = counts
            except RestoreError as error:
                log.warning("%s", error)
                self.readable = False
            pause = max(every_seconds, REST_PER_READING * (time.monotonic() - began))


@contextmanager
def serve_metrics(archive: Archive, host: str, port: int, every_seconds: float) -> Iterator[str]:
    """Yields the URL."""
    collector = ArchiveCollector(archive)
    registry = CollectorRegistry()
    registry.register(collector)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise RestoreError(f"cannot listen on {host}:{port}: {error.strerror or error}") from error
    stop = threading.Event()
    threading.Thread(target=collector.keep_reading, args=(every_seconds, stop), daemon=True).start()
    address = f"[{host}]" if ":" in host else host
    try:
        yield f"http://{address}:{server.server_port}/metrics"
    finally:
        stop.set()
        server.shutdown()
        server.server_close()
