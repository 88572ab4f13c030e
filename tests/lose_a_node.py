"""Starts a three-node Ray, submits `restore` to it, and kills the node that the encoder is on.

Usage: lose_a_node.py SCANS WORK_FOLDER
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
import ray
from ray.cluster_utils import Cluster
from servers import offline_environment

scans, work = sys.argv[1], Path(sys.argv[2])
programs = Path(sys.executable).parent
with tempfile.TemporaryDirectory(dir="/tmp") as home:
    os.environ |= offline_environment(Path(home))
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500, "health_check_failure_threshold": 6}
    head = {"num_cpus": 0, "include_dashboard": True, "_system_config": quick}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        nodes = [cluster.add_node(num_cpus=1, num_gpus=1, object_store_memory=2**27) for _ in range(2)]
        ray.init(cluster.address)
        restore = [programs / "archive-restore", "restore", scans, "--archive", work / "archive", "--out", work / "out"]
        job = subprocess.Popen(
            [programs / "ray", "job", "submit", "--address", f"http://{cluster.webui_url}", "--", *restore]
        )
        busy = {}
        while not busy and job.poll() is None:
            time.sleep(0.1)
            free = ray._private.state.available_resources_per_node()
            busy = {node: held for node in nodes if (held := 1 - free[node.node_id].get("GPU", 0))}
        print(f"encoder actors held {sum(busy.values()):g} GPU")
        cluster.remove_node(next(iter(busy)), allow_graceful=False)
        sys.exit(job.wait())
    finally:
        ray.shutdown()
        cluster.shutdown()
