"""What a run measures about itself. Any layer may report here; the executor hands it on to Prometheus."""

from __future__ import annotations

import threading
from collections import defaultdict
from typing import Literal, NamedTuple


class Meter(NamedTuple):
    kind: Literal["counter", "gauge", "histogram"]
    help: str
    label: str = ""  # its values come from a fixed list, never from a file or a user
    bounds: tuple[float, ...] = ()


METERS = {
    "stage_items_done": Meter("counter", "Tasks finished", "stage"),
    "stage_items_pending": Meter("gauge", "Tasks of the running stage that are not finished", "stage"),
    "stage_latency_seconds": Meter(
        "histogram", "From a task's submission to its end", "stage", (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)
    ),
    "rejections": Meter("counter", "Scans that could not be used", "cause"),
    "retries": Meter("counter", "Work begun again", "reason"),
    "store_bytes": Meter("counter", "Bytes of segments read and written", "direction"),
    "shard_stretches": Meter("histogram", "Stretches searched in a shard", "", (1e3, 1e4, 1e5, 3e5, 1e6, 3e6)),
    "cluster_fragments": Meter("histogram", "Fragments in an assembled cluster", "", (4, 16, 64, 256, 1024, 4096)),
    "propagation_rounds": Meter("counter", "Sweeps of label propagation"),
    "join_probability": Meter("histogram", "Probabilities of the joins made", "", (0.7, 0.8, 0.9, 0.98, 0.995)),
    "gpu_memory_bytes": Meter("gauge", "The most that an encoder actor has held on its GPU; 0 on a CPU"),
    "unusable_gpus": Meter("counter", "Times that the encoder was given a GPU which torch could not use"),
}


class Series(NamedTuple):
    name: str  # a key of METERS
    label: str


Observations = dict[Series, list[float]]

_lock = threading.Lock()
_waiting: Observations = defaultdict(list)


def observe(name: str, *values: float, label: str = "") -> None:
    """Until the next `drain`, a counter keeps its sum, a gauge its last value and a histogram every value."""
    kind = METERS[name].kind
    with _lock:
        seen = _waiting[Series(name, label)]
        seen.extend(values)
        if kind == "counter":
            seen[:] = [sum(seen)]
        elif kind == "gauge":
            del seen[:-1]


def observe_all(observations: Observations) -> None:
    """Takes over what another process has observed."""
    for series, values in observations.items():
        observe(series.name, *values, label=series.label)


def drain() -> Observations:
    """All that has been observed in this process since the last call."""
    with _lock:
        seen = dict(_waiting)
        _waiting.clear()
    return seen
