"""Starts a Ray whose memory monitor kills every task, and prints how a task ends for each way of connecting."""

import os
import tempfile
import threading
from pathlib import Path

from servers import offline_environment

from archive_restore.errors import WorkerError
from archive_restore.runtime.workers import Workers

THRESHOLD = "RAY_memory_usage_threshold"


def print_ending(connection):
    with Workers() as workers:
        future = workers.executor.submit(lambda: threading.Event().wait())
        assert workers.executor.first_done([future], 90), "Ray is still retrying"
        try:
            workers.executor.result(future)
        except WorkerError as error:
            print(f"{connection}: {error}", flush=True)


with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
    os.environ |= offline_environment(Path(home)) | {"RAY_task_oom_retry_delay_base_ms": "10"}
    import ray
    from ray.cluster_utils import Cluster

    small = {"object_store_memory": 2**27}
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small})
    try:
        os.environ[THRESHOLD] = "0.001"  # for the next node alone, which is always above it
        cluster.add_node(num_cpus=1, **small)
        del os.environ[THRESHOLD]

        ray.init(cluster.address)
        print_ending("after ray.init")
        ray.shutdown()

        os.environ["RAY_ADDRESS"] = cluster.address
        print_ending("by RAY_ADDRESS")
    finally:
        ray.shutdown()
        cluster.shutdown()
