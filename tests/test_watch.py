import queue
import shutil
import threading
import time

import pytest
import torch
from servers import eventually, fetch

from archive_restore import api
from archive_restore.models.batching import Batcher


def test_scans_are_taken_as_they_arrive_and_never_while_they_are_copied(heap, tmp_path):
    (scans := tmp_path / "scans").mkdir()
    first, slow, paused = sorted((heap / "scans").iterdir())[:3]
    stop, deliveries = threading.Event(), queue.Queue()
    watching = api.watch(scans, tmp_path / "archive", quiet_seconds=1, stop=stop)
    thread = threading.Thread(target=lambda: [deliveries.put(done) for done in watching])
    thread.start()
    try:
        with (scans / "paused.png").open("wb", buffering=0) as copy:  # open, and still for longer than the wait
            copy.write(paused.read_bytes()[:500])
            shutil.copy(first, scans)
            assert deliveries.get(timeout=60).read == 1
            for start in range(0, len(data := slow.read_bytes()), len(data) // 20):  # closed, but growing
                with (scans / "slow.png").open("ab") as part:
                    part.write(data[start : start + len(data) // 20])
                time.sleep(0.1)
            assert deliveries.get(timeout=60).read == 1
            copy.write(paused.read_bytes()[500:])
        assert deliveries.get(timeout=60).read == 1
    finally:
        stop.set()
        thread.join()
    status = api.status(tmp_path / "archive")
    assert (status.scans, status.rejected, status.jobs) == (3, 0, 0) and deliveries.empty()


def test_the_exporter_follows_the_archive_and_says_when_it_cannot(own_archive, restored):
    with api.metrics(own_archive, port=0, every_seconds=0.1) as url:
        assert url.startswith("http://127.0.0.1:") and "archive_restore_scans 36.0" in fetch(url)
        api.remove([next((restored / "scans").iterdir())], own_archive)
        eventually(lambda: "archive_restore_scans 35.0" in fetch(url))
        (own_archive / "manifests").rename(own_archive / "gone")
        eventually(lambda: "archive_restore_archive_readable 0.0" in fetch(url))


def test_batches_hold_outlines_of_like_length_and_shrink_after_running_out_of_memory():
    nodes, batches, batcher = [900, 10, 500, 20, 510, 30], [], Batcher()

    def run(batch):
        if sum(nodes[item] for item in batch) > 950:
            raise torch.OutOfMemoryError
        batches.append(batch)
        return [-item for item in batch]

    assert batcher(run, nodes, torch.device("cuda")) == [0, -1, -2, -3, -4, -5]
    assert batches[0][:3] == [1, 3, 5] and batcher.most_nodes < 1000
    nodes[0] = 1000
    with pytest.raises(torch.OutOfMemoryError):
        batcher(run, nodes, torch.device("cuda"))
