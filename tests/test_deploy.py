"""The files that bring a cluster up, as far as they can be checked without one."""

import json
import re
import shutil
import subprocess
import tomllib

import kubernetes_validate
import pytest
import yaml
from servers import ROOT
from support import need

from archive_restore.runtime.executor import RETRIES

DEPLOY = ROOT / "deploy"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.fixture
def prepared(tmp_path):
    folder = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns("secrets"))
    assert subprocess.run([folder / "make-secrets"], capture_output=True, check=True).stdout == b""
    return folder


def test_the_cluster_file_fits_rays_schema_and_opens_nothing():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = yaml.safe_load((ROOT / "ray_cluster.yaml").read_text())
    validate_config(prepare_config(config))
    nodes = config["available_node_types"]
    assert nodes["head"]["resources"] == {"CPU": 0} and nodes["gpu"]["min_workers"] == 0 < nodes["gpu"]["max_workers"]
    assert nodes["cpu-spot"]["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    assert not any(n["node_config"]["NetworkInterfaces"][0]["AssociatePublicIpAddress"] for n in nodes.values())
    assert config["auth_mode"] == "token"
    assert config["docker"]["image"].endswith(f":{PROJECT['version']}")


def test_the_launcher_can_start_a_node_twice_with_its_token_and_its_gpu():
    from ray.autoscaler._private.docker import docker_start_cmds
    from ray.autoscaler._private.util import prepare_config

    config = prepare_config(yaml.safe_load((ROOT / "ray_cluster.yaml").read_text()))
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    home = re.search(r"^ENV HOME=(\S+)", dockerfile, re.M)[1]
    docker = config["docker"]
    start = docker_start_cmds(
        "ubuntu", docker["image"], {"~/.ray/auth_token": ""}, "ray", docker["run_options"], "name", home, "docker"
    )
    assert ":/home/ray/.ray/auth_token " in start
    assert "--env NVIDIA_VISIBLE_DEVICES=all" in start
    assert all("ImageId" in node["node_config"] for node in config["available_node_types"].values())
    for role in ("head", "worker"):
        assert config[f"{role}_setup_commands"] == []
        assert config[f"{role}_start_ray_commands"][0] == "ray stop"
    assert "/source[aws]" in dockerfile and PROJECT["optional-dependencies"]["aws"][0].startswith("boto3")


def test_the_image_and_the_job_bound_the_retries_after_running_out_of_memory():
    assert f"RAY_task_oom_retries={RETRIES} " in (DEPLOY / "Dockerfile").read_text()
    assert yaml.safe_load((DEPLOY / "runtime-env.yaml").read_text())["env_vars"]["RAY_task_oom_retries"] == str(RETRIES)


def test_the_rayjobs_pods_are_valid_and_it_has_the_jobs_environment():
    spec = yaml.safe_load((DEPLOY / "rayjob.yaml").read_text())["spec"]
    cluster = spec["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, **group["template"]}
        kubernetes_validate.validate(pod, kubernetes_validate.latest_version(), strict=True)
        assert pod["spec"]["containers"][0]["image"].endswith(f":{PROJECT['version']}")
    assert cluster["authOptions"]["mode"] == "token" and cluster["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
    assert yaml.safe_load(spec["runtimeEnvYAML"]) == yaml.safe_load((DEPLOY / "runtime-env.yaml").read_text())


def test_compose_reads_its_file_with_ports_on_loopback_and_secrets_in_files(prepared):
    command = [need("docker-compose"), "--file", prepared / "compose.yaml", "config", "--format", "json"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    services = json.loads(text)["services"].values()
    assert {port["host_ip"] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
    secrets = {path.read_text() for path in (prepared / "secrets").iterdir()}
    assert len(secrets) == 5 and not any(secret in text for secret in secrets)
    assert (prepared / "secrets").stat().st_mode & 0o077 == 0
    assert "/deploy/secrets/" in (ROOT / ".gitignore").read_text()


def test_the_image_copies_only_what_exists_and_is_let_through():
    sources = [
        name
        for line in re.findall(r"^COPY (.+) \S+$", (DEPLOY / "Dockerfile").read_text(), re.M)
        for name in line.split()
    ]
    assert all((ROOT / name).exists() for name in sources)
    assert {f"!{name}" for name in sources} <= set((ROOT / ".dockerignore").read_text().split())


def test_promtool_accepts_the_configuration_and_the_alerts_fire_when_they_should(prepared):
    for arguments in (["check", "config", "prometheus.yml"], ["test", "rules", "alerts-test.yml"]):
        done = subprocess.run(
            [need("promtool"), *arguments], cwd=prepared / "prometheus", capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
    for alert in re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/alerts.yml").read_text()):
        assert alert in (DEPLOY / "prometheus/alerts-test.yml").read_text()
        assert alert in (ROOT / "docs/operations.md").read_text()
