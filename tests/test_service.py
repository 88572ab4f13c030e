"""Jobs on a real head, with MinIO and Prometheus."""

import json
import re
import shlex
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from executor_contract import CHECKS
from servers import ROOT, eventually, fetch, free_port, prometheus_server, ray_cluster, running
from support import COMMAND, command, need, table

from archive_restore import api
from archive_restore.archive.folders import Span
from archive_restore.archive.locations import open_folder
from archive_restore.errors import ArchiveError
from archive_restore.meters import METERS

HIDE = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"']


@pytest.fixture(scope="module")
def hidden(tmp_path_factory):
    """A folder that the cluster's nodes cannot see, if this machine allows that."""
    folder = tmp_path_factory.mktemp("hidden")
    return folder if subprocess.run([*HIDE, folder, "true"], capture_output=True).returncode == 0 else None


@pytest.fixture(scope="module")
def cluster(minio, hidden):
    with ray_cluster([{"num_cpus": 1, "num_gpus": 1}] * 2, [*HIDE, hidden] if hidden else ()) as started:
        yield started


def readme_job(bucket):
    printed = re.search(r"^ray job (submit .*?[^\\])$", (ROOT / "README.md").read_text(), re.M | re.S)[1]
    return shlex.split(printed.replace("\\\n", " ").replace("s3://museum", bucket))


def upload(heap, bucket, **more):
    open_folder(f"{bucket}/scans").write({path.name: path.read_bytes() for path in (heap / "scans").iterdir()} | more)


def placements(bucket):
    return open_folder(f"{bucket}/restored").read([Span("placements.csv")])[0]


def test_the_readmes_job_runs_under_prometheus_and_every_panel_has_data(cluster, bucket, restored, tmp_path):
    upload(restored, bucket, **{"empty.png": b""})
    port = free_port()
    targets = {"archive": [port], "ray": cluster.metrics_ports}
    with prometheus_server(need("prometheus"), tmp_path, cluster.token, targets) as query:
        done = cluster.job(*readme_job(bucket))
        assert done.returncode == 0, done.stdout + done.stderr
        assert re.search(r"^Describing edges +done in", done.stdout, re.M)
        assert re.search(r"the GPU of node \S+ cannot be used, so the encoder runs on the CPU: torch", done.stdout)
        assert "\r" not in done.stdout and "━" not in done.stdout
        assert cluster.token not in done.stdout + done.stderr and "tester-secret" not in done.stdout + done.stderr
        assert placements(bucket) == (restored / "out/placements.csv").read_bytes()

        with running([COMMAND, "metrics", "--archive", f"{bucket}/archive", "--port", port]):
            eventually(lambda: query("archive_restore_fragments"))

            def empty_panels():
                boards = (json.loads(path.read_text()) for path in (ROOT / "deploy/grafana/dashboards").iterdir())
                asked = [target["expr"] for board in boards for panel in board["panels"] for target in panel["targets"]]
                over_time = {text: query(f"max_over_time(({text})[5m:500ms])") for text in asked}
                return [text for text, series in over_time.items() if all(one["value"][1] == "NaN" for one in series)]

            with suppress(TimeoutError):
                eventually(lambda: not empty_panels(), 10)
            assert not empty_panels()
            status = json.loads(command("status", "--archive", f"{bucket}/archive", "--json").stdout)

            def value(text):
                return float(query(text)[0]["value"][1])

            for field in ("scans", "fragments", "assemblies", "joins", "jobs", "up_to_date"):
                assert value(f"archive_restore_{field}") == status[field]
            assert value("archive_restore_lone_fragments") == status["lone"]
            assert value("archive_restore_size_bytes") == status["bytes"]
            assert value('archive_restore_rejected_scans{cause="damaged"}') == status["rejected"] == 1
            assert value("sum(archive_restore_rejections_total)") == 1
            assert value("sum(archive_restore_join_probability_count)") == status["joins"]
            assert value('max(last_over_time(archive_restore_stage_items_done_total{stage="embed"}[5m]))') == 2
            seen = {one["metric"]["__name__"] for one in query('last_over_time({__name__=~"archive_restore_.+"}[5m])')}
            assert all(any(name in found for found in seen) for name in METERS.keys() - {"retries"})
            checked = subprocess.run(
                [need("promtool"), "check", "metrics"], input=fetch(f"http://127.0.0.1:{port}/metrics"), text=True
            )
            assert checked.returncode == 0
    with pytest.raises(OSError, match=r"401"):
        fetch(f"http://127.0.0.1:{cluster.metrics_ports[0]}/metrics")


class TestTheExecutorContract:
    @pytest.fixture(scope="class", params=["--ray-address", "--ray-init"])
    @staticmethod
    def driver(cluster, request):
        script = [sys.executable, Path(__file__).with_name("executor_contract.py"), request.param]
        environment = cluster.environment | {"RAY_ADDRESS": cluster.address}
        with subprocess.Popen(script, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
            yield run

    @pytest.mark.parametrize("name", CHECKS)
    def test_it_holds_on_ray(self, driver, name):
        print(name, file=driver.stdin, flush=True)
        assert json.loads(driver.stdout.readline()) == "passed on RayExecutor"


def test_a_stopped_job_resumes_when_it_is_submitted_again(cluster, bucket, restored):
    upload(restored, bucket)
    submit, *job = readme_job(bucket)
    assert cluster.job(submit, "--no-wait", "--submission-id", "stopped", *job).returncode == 0

    def ingested():
        try:
            return api.status(f"{bucket}/archive").scans
        except ArchiveError:
            return 0

    eventually(ingested)
    assert cluster.job("stop", "stopped").returncode == 0
    assert cluster.api("jobs/stopped")["status"] == "STOPPED"
    status = api.status(f"{bucket}/archive")
    assert (status.jobs, status.up_to_date) == (0, False)
    again = cluster.job(submit, *job)
    assert "Read 0 scans; 36 unchanged" in again.stdout, again.stdout + again.stderr
    assert placements(bucket) == (restored / "out/placements.csv").read_bytes()


@pytest.mark.parametrize(
    ("archive", "cause"), [("s3://no-such-bucket/a", "the bucket does not exist"), ("here", "job's working directory")]
)
def test_a_failure_gives_a_failed_job_and_its_cause(cluster, heap, archive, cause, tmp_path):
    (tmp_path / "settings.toml").touch()
    ingest = ["archive-restore", "ingest", heap / "scans", "--archive", archive]
    done = cluster.job("submit", "--working-dir", ".", "--", *ingest, cwd=tmp_path)
    assert done.returncode == 1
    assert cause in done.stdout and "Traceback" not in done.stdout
    last = max(cluster.api("jobs/"), key=lambda job: job["start_time"] * (job["type"] == "SUBMISSION"))
    assert last["status"] == "FAILED" and cause in last["message"]


def test_a_path_that_other_nodes_cannot_see_is_refused_with_the_remedy(cluster, hidden, heap, tmp_path):
    if not hidden:
        pytest.skip("mount namespaces are not available")
    (hidden / "one.png").write_bytes(next((heap / "scans").iterdir()).read_bytes())
    done = command("ingest", hidden, "--archive", tmp_path, env=cluster.environment | {"RAY_ADDRESS": cluster.address})
    assert done.returncode == 1
    assert f"{hidden} is not there on every node" in done.stderr and "s3://" in done.stderr
    assert api.status(tmp_path).rejected == 0


def test_actors_share_each_gpu_take_those_of_a_new_node_and_give_them_all_back(cluster):
    environment = cluster.environment | {"RAY_ADDRESS": cluster.address, "ARCHIVE_RESTORE_GPU_SHARE": "0.5"}
    script = [sys.executable, Path(__file__).with_name("use_a_pool.py")]
    with running(script, env=environment, stdout=subprocess.PIPE, text=True) as driver:
        assert driver.stdout.readline() == "working\n"

        def unplaced():
            actors = cluster.api("v0/actors?detail=1")["data"]["result"]["result"]
            return [actor["required_resources"] for actor in actors if actor["state"] == "PENDING_CREATION"]

        eventually(lambda: unplaced() == [{"GPU": 0.5}])  # what an autoscaler acts on
        cluster.add_node(num_cpus=0, num_gpus=1)
        report = json.loads(driver.communicate(timeout=120)[0].splitlines()[-1])
    assert sorted(Counter(node for node, *_ in report["places"]).values()) == [2, 2, 2]
    assert {(has_gpu, visible) for *_, has_gpu, visible in report["places"]} == {(True, "0")}
    assert report["free"] == 3


def test_a_laptop_run_can_be_scraped_with_its_token(heap, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", token := "a-token-of-the-operators-own")
    port = free_port()
    places = ["--archive", tmp_path / "a", "--out", tmp_path / "o"]
    with running([COMMAND, "restore", heap / "scans", *places, "--metrics-port", port]) as run:
        eventually(lambda: "archive_restore_stage_items_done_total" in fetch(f"http://127.0.0.1:{port}/metrics", token))
        assert run.wait() == 0
    assert len(table(tmp_path / "o/placements.csv")) == 36
