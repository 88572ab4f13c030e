"""Hands this process's measurements to Ray, whose agent on each node serves them to Prometheus."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from ray.util import metrics

from archive_restore.meters import METERS, drain


@cache
def _recorder(name: str) -> Callable[..., None]:
    """A function that takes a value and its tags."""
    meter = METERS[name]
    options: dict[str, Any] = {
        "name": f"archive_restore_{name}",
        "description": meter.help,
        "tag_keys": (meter.label,) if meter.label else (),
    }
    if meter.kind == "histogram":
        return metrics.Histogram(boundaries=list(meter.bounds), **options).observe
    if meter.kind == "gauge":
        return metrics.Gauge(**options).set
    return metrics.Counter(**options).inc


def publish() -> None:
    for series, values in drain().items():
        meter = METERS[series.name]
        tags = {meter.label: series.label} if series.label else None
        for value in values:
            if value or meter.kind != "counter":  # Ray refuses to count nothing
                _recorder(series.name)(value, tags)


def forget() -> None:
    """Metrics belong to one connection to Ray."""
    _recorder.cache_clear()
