"""The cost of metrics and of `ray job submit`, and what a second node brings, on torn pictures."""

import os
import secrets
import time
from statistics import median

from common import Bench, main, servers
from timing import report

from archive_restore.meters import observe
from archive_restore.runtime.metrics_endpoint import MetricsEndpoint


def _reporting_seconds(joins: int, tasks: int) -> float:
    """What a local run's driver spends on its metrics."""
    endpoint = MetricsEndpoint(servers.free_port())
    began = time.perf_counter()
    for _ in range(tasks):
        observe("join_probability", *[0.99] * (joins // tasks))
        for name in ("store_bytes", "stage_items_done", "stage_items_pending", "stage_latency_seconds"):
            observe(name, 1, label="read")
        endpoint.publish()
    seconds = time.perf_counter() - began
    endpoint.close()
    return seconds


def metrics(bench: Bench) -> None:
    """Three runs under Prometheus, in turn with three plain ones; and, since runs differ by more, the calls alone."""
    scans = bench.heap(300) / "scans"
    port = servers.free_port()
    os.environ["RAY_AUTH_TOKEN"] = token = secrets.token_hex(16)
    with servers.prometheus_server(
        "prometheus", bench.fresh("prometheus"), token, {"archive": [], "ray": [port]}, "10s"
    ) as query:
        alternating = [(), ("--metrics-port", port)] * 3
        seconds = [bench.restore(scans, bench.fresh("archive"), *options).seconds for options in alternating]
        plain = median(seconds[::2])
        scraped = median(seconds[1::2])
        assert query("max_over_time(archive_restore_stage_items_done_total[5m])")
    calls = _reporting_seconds(len(bench.table("joins.csv")), tasks=1000)
    report(
        "metrics", plain=plain, scraped=scraped, over_plain=scraped / plain, calls_share=calls / plain / os.cpu_count()
    )


def nodes(bench: Bench) -> None:
    """The head and its one-core nodes share this machine."""
    scans = bench.heap(1000) / "scans"
    seconds = []
    local = bench.restore(scans, bench.fresh("archive")).seconds
    with servers.ray_cluster([]) as cluster:
        for _ in range(2):
            cluster.add_node(num_cpus=1)
            paths = ["--archive", bench.fresh("archive"), "--out", bench.work / "out"]
            began = time.monotonic()
            done = cluster.job(
                "submit", "--working-dir", ".", "--", "archive-restore", "restore", scans, *paths, "--no-pictures"
            )
            assert done.returncode == 0, done.stdout
            seconds.append(time.monotonic() - began)
    one, two = seconds
    report(
        "job",
        local=local,
        one_node=one,
        two_nodes=two,
        over_local=two - local,
        speed_up=one / two,
        **bench.scores(scans.parent, "f1"),
    )


if __name__ == "__main__":
    main(__doc__, metrics, nodes)
