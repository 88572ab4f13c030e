"""Real servers on loopback, for the tests and the benchmarks. Run as a script, it is a Ray cluster."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROGRAMS = Path(sys.executable).parent
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(condition, seconds=60):
    """The first true value that `condition` gives. A server that is not up yet counts as false."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if value := condition():
                return value
        time.sleep(0.2)
    raise TimeoutError(f"not within {seconds} s")


def fetch(url, token=None):
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=20) as reply:
        return reply.read().decode()


@contextmanager
def running(command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def s3_environment(port):
    """Nothing here leads off this machine."""
    return {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": "tester-secret",
        "NO_PROXY": "127.0.0.1",
    }


@contextmanager
def minio_server(program, folder):
    """At the address and with the credentials that this process's environment names."""
    url = os.environ["AWS_ENDPOINT_URL"]
    environment = os.environ | dict.fromkeys(("MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"), "off")
    environment["MINIO_ROOT_USER"] = os.environ["AWS_ACCESS_KEY_ID"]
    environment["MINIO_ROOT_PASSWORD"] = os.environ["AWS_SECRET_ACCESS_KEY"]
    options = ["--quiet", "--address", url.removeprefix("http://"), "--certs-dir", folder / "certs", folder / "data"]
    with running([program, "server", *options], env=environment, **QUIET):
        eventually(lambda: fetch(f"{url}/minio/health/cluster") == "")
        yield


@contextmanager
def prometheus_server(program, folder, token, targets, every="500ms"):
    """With deploy/'s configuration. Yields a function from a query to its series."""
    import yaml

    shutil.copytree(ROOT / "deploy/prometheus", folder / "prometheus")
    (folder / "secrets").mkdir()
    (folder / "secrets/ray_token").write_text(token)
    config = yaml.safe_load((path := folder / "prometheus/prometheus.yml").read_text())
    config["global"]["scrape_interval"] = every
    for job in config["scrape_configs"]:
        job.pop("dns_sd_configs", None)  # Compose's names, which must not be looked up here
        ports = targets[job["job_name"]]
        (folder / f"prometheus/targets/{job['job_name']}.json").write_text(
            json.dumps([{"targets": [f"127.0.0.1:{port}" for port in ports]}])
        )
    path.write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"

    def query(text):
        reply = fetch(f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': text})}")
        return json.loads(reply)["data"]["result"]

    options = [f"--config.file={path}", f"--web.listen-address={address}", f"--storage.tsdb.path={folder / 'data'}"]
    with running([program, *options], **QUIET):
        eventually(lambda: query("up"))
        yield query


def offline_environment(home):
    """What Ray needs, before it is imported, in order not to call out. `home` must be a private folder."""
    # Without this file the dashboard process probes cloud metadata addresses, even when it is switched off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "RAY_TMPDIR": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",  # one report is posted even with statistics off
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps Ray on 127.0.0.1
        "RAY_AUTH_MODE": "token",  # other users of this machine can reach loopback
        "RAY_AUTH_TOKEN": secrets.token_hex(16),
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@dataclass
class RayCluster:
    process: subprocess.Popen
    token: str
    environment: dict
    address: str
    dashboard: str
    metrics_ports: list

    def add_node(self, **resources):
        print(json.dumps(resources), file=self.process.stdin, flush=True)
        self.metrics_ports.append(json.loads(self.process.stdout.readline()))

    def job(self, *arguments, cwd=ROOT):
        environment = self.environment | {"RAY_API_SERVER_ADDRESS": self.dashboard}
        command = [PROGRAMS / "ray", "job", *map(str, arguments)]
        return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=900)

    def api(self, path):
        return json.loads(fetch(f"{self.dashboard}/api/{path}", self.token))


@contextmanager
def ray_cluster(nodes, wrapper=()):
    """A head with no cores and these nodes, behind a token, on loopback."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        environment = os.environ | offline_environment(Path(home))
        token = environment["RAY_AUTH_TOKEN"]
        environment |= {"PATH": f"{PROGRAMS}:{os.environ['PATH']}", "RAY_metrics_report_interval_ms": "1000"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([*wrapper, sys.executable, __file__], env=environment, **pipes) as process:
            cluster = RayCluster(process, token, environment, *json.loads(process.stdout.readline()))
            for node in nodes:
                cluster.add_node(**node)
            yield cluster


def _be_a_cluster():
    """Adds a node for each line of input, and ends when the input does."""
    from ray.cluster_utils import Cluster

    def node():
        return {"object_store_memory": 2**28, "dashboard_agent_listen_port": free_port()}

    head = {"num_cpus": 0, "include_dashboard": True, "dashboard_port": free_port(), "metrics_export_port": free_port()}
    cluster = Cluster(initialize_head=True, head_node_args=head | node())
    try:
        print(json.dumps([cluster.address, f"http://{cluster.webui_url}", [head["metrics_export_port"]]]), flush=True)
        for line in sys.stdin:
            cluster.add_node(**node(), metrics_export_port=(port := free_port()), **json.loads(line))
            print(port, flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    _be_a_cluster()
