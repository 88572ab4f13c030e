"""Runs slow calls on a pool of actors, on the cluster that RAY_ADDRESS names, and prints the actors that ran any."""

import json
import os
import time

import ray

from archive_restore.runtime.workers import Workers


def build(has_gpu):
    def call(preparer):
        time.sleep(0.5)
        if not has_gpu:
            return None
        assert preparer != os.getpid()
        return ray.get_runtime_context().get_node_id(), os.getpid(), has_gpu, os.environ["CUDA_VISIBLE_DEVICES"]

    return call


with Workers() as workers:
    places = set()
    for _, place in workers.pooled("embed", dict.fromkeys(range(2000), (lambda: os.getpid(),)), build):
        if place is None:
            continue
        if not places:
            print("working", flush=True)
        places.add(place)
        if len(places) == 6:
            break
    deadline = time.monotonic() + 30
    while ray.available_resources().get("GPU", 0) < 3 and time.monotonic() < deadline:
        time.sleep(0.1)
    print(json.dumps({"places": sorted(places), "free": ray.available_resources().get("GPU", 0)}))
