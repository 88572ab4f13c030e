"""The cost of metrics and of `ray job submit`, and what a second node brings, on torn pictures."""

import os
import secrets
import time
from statistics import median

from common import Bench, main, servers
from timing import report

from archive_restore.meters import observe
from archive_restore.runtime.workers import Workers


def _reporting_seconds(joins: int, tasks: int) -> float:
    from archive_restore.runtime.ray_metrics import publish

    began = time.perf_counter()
    for _ in range(tasks):
        observe("join_probability", *[0.99] * (joins // tasks))
        for name in ("store_bytes", "stage_items_done", "stage_items_pending", "stage_latency_seconds"):
            observe(name, 1, label="read")
        publish()
    return time.perf_counter() - began


def metrics(bench: Bench) -> None:
    """Three runs under Prometheus, in turn with three plain ones; and, since runs differ by more, the calls alone."""
    scans, port = bench.heap(300) / "scans", servers.free_port()
    os.environ["RAY_AUTH_TOKEN"] = token = secrets.token_hex(16)
    with servers.prometheus_server(
        "prometheus", bench.fresh("prometheus"), token, {"archive": [], "ray": [port]}, "10s"
    ) as query:
        rotations = [(), ("--metrics-port", port)] * 3
        seconds = [bench.restore(scans, bench.fresh("archive"), *options).seconds for options in rotations]
        plain, scraped = median(seconds[::2]), median(seconds[1::2])
        assert query("max_over_time(archive_restore_stage_items_done_total[5m])")
    with Workers() as workers:
        calls = workers.call(_reporting_seconds, len(bench.table("joins.csv")), 1000)
    report(
        "metrics", plain=plain, scraped=scraped, over_plain=scraped / plain, calls_share=calls / plain / os.cpu_count()
    )


def nodes(bench: Bench) -> None:
    """The head and its one-core nodes share this machine."""
    scans, seconds = bench.heap(1000) / "scans", []
    local = bench.restore(scans, bench.fresh("archive")).seconds
    with servers.ray_cluster([]) as cluster:
        for _ in range(2):
            cluster.add_node(num_cpus=1)
            began, paths = time.monotonic(), ["--archive", bench.fresh("archive"), "--out", bench.work / "out"]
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
