"""Hands this process's measurements to Ray, whose agent on each node serves them to Prometheus."""

from __future__ import annotations

from functools import cache
from typing import Any

from ray.util import metrics

from archive_restore.meters import METERS, drain


@cache
def _metric(name: str) -> Any:
    meter = METERS[name]
    options: dict[str, Any] = {"description": meter.help, "tag_keys": (meter.label,) if meter.label else ()}
    if meter.kind == "histogram":
        return metrics.Histogram(f"archive_restore_{name}", boundaries=list(meter.bounds), **options).observe
    if meter.kind == "gauge":
        return metrics.Gauge(f"archive_restore_{name}", **options).set
    return metrics.Counter(f"archive_restore_{name}", **options).inc


def publish() -> None:
    for (name, label), values in drain().items():
        for value in values:
            if value or METERS[name].kind != "counter":  # Ray refuses to count nothing
                _metric(name)(value, {METERS[name].label: label} if label else None)


def forget() -> None:
    """Metrics belong to one connection to Ray."""
    _metric.cache_clear()
