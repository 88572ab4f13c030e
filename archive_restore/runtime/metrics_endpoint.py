"""Serves a local run's measurements as a Ray node serves a job's, so that one Prometheus set-up reads both."""

from __future__ import annotations

import logging
import os
import secrets
import socketserver
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from archive_restore.errors import RestoreError
from archive_restore.meters import METERS, Meter, drain

log = logging.getLogger(__name__)

HOST = "127.0.0.1"
TOKEN_VARIABLE = "RAY_AUTH_TOKEN"  # other users of this machine can reach loopback
NAME_PREFIX = "ray_archive_restore_"
SHUTDOWN_POLL_SECONDS = 0.05


class MetricsEndpoint(socketserver.ThreadingTCPServer):
    """Not an `HTTPServer`, which asks DNS for its own name."""

    allow_reuse_address = os.name == "posix"  # on Windows it would let two servers share the port
    daemon_threads = True

    def __init__(self, port: int) -> None:
        try:
            super().__init__((HOST, port), _ScrapeHandler)
        except (OSError, OverflowError) as error:
            raise RestoreError(f"cannot listen on {HOST}:{port}: {error}") from error
        self._token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not self._token:
            log.warning(
                "warning: port %d will refuse every scrape: set %s to the scraper's token", port, TOKEN_VARIABLE
            )
        self._registry = CollectorRegistry()
        self._recorders = {name: _recorder(name, meter, self._registry) for name, meter in METERS.items()}
        threading.Thread(target=self.serve_forever, args=(SHUTDOWN_POLL_SECONDS,), daemon=True).start()

    def admits(self, authorization: str) -> bool:
        return bool(self._token) and secrets.compare_digest(authorization.encode(), f"Bearer {self._token}".encode())

    def publish(self) -> None:
        for series, values in drain().items():
            for value in values:
                self._recorders[series.name](series.label, value)

    def page(self) -> bytes:
        self.publish()
        return generate_latest(self._registry)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("a scrape failed", exc_info=True)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _ScrapeHandler(BaseHTTPRequestHandler):
    server: MetricsEndpoint

    def do_GET(self) -> None:
        if not self.server.admits(self.headers.get("Authorization", "")):
            self.send_error(HTTPStatus.UNAUTHORIZED)
            return
        page = self.server.page()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", CONTENT_TYPE_LATEST)
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page)

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes stay out of the run's log."""


def _recorder(name: str, meter: Meter, registry: CollectorRegistry) -> Callable[[str, float], None]:
    """A function that takes a label and a value."""
    options: dict[str, Any] = {
        "name": NAME_PREFIX + name,
        "documentation": meter.help,
        "labelnames": [meter.label] if meter.label else [],
        "registry": registry,
    }

    def labelled(metric: Any, label: str) -> Any:
        return metric.labels(label) if meter.label else metric

    if meter.kind == "histogram":
        histogram = Histogram(buckets=meter.bounds, **options)
        return lambda label, value: labelled(histogram, label).observe(value)
    if meter.kind == "gauge":
        gauge = Gauge(**options)
        return lambda label, value: labelled(gauge, label).set(value)
    counter = Counter(**options)
    return lambda label, value: labelled(counter, label).inc(value)
