import os
import shutil
import subprocess
import time
import urllib.request
import uuid
from pathlib import Path

import hypothesis
import pytest
from support import PHOTOS, free_port, need

from archive_restore import api
from archive_restore.settings import SimulationSettings

hypothesis.settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")

for variable in [name for name in os.environ if name.startswith("AWS_") or name == "RAY_ADDRESS"]:
    del os.environ[variable]
S3_PORT = free_port()
os.environ |= {  # before any Ray starts, so that its workers inherit it; nothing here leads off this machine
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_ENDPOINT_URL": f"http://127.0.0.1:{S3_PORT}",
    "AWS_ACCESS_KEY_ID": "tester",
    "AWS_SECRET_ACCESS_KEY": "tester-secret",
    "NO_PROXY": "127.0.0.1",
}


@pytest.fixture(scope="session")
def shared_ray():
    """One private Ray for all the tests that call the API."""
    from archive_restore.runtime.workers import Workers

    with Workers(2) as workers:
        assert workers.ray.cpus == 2
        yield workers


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    environment = os.environ | {
        "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_BROWSER": "off",
    }
    data = tmp_path_factory.mktemp("minio")
    command = [
        need("minio"),
        "server",
        "--quiet",
        "--address",
        f"127.0.0.1:{S3_PORT}",
        "--certs-dir",
        data / "c",
        data / "d",
    ]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(200):
                try:
                    urllib.request.urlopen(f"http://127.0.0.1:{S3_PORT}/minio/health/cluster", timeout=1).close()
                    break
                except OSError:
                    time.sleep(0.1)
            yield S3_PORT
        finally:
            server.kill()


@pytest.fixture
def bucket(minio):
    import s3fs

    name = f"test-{uuid.uuid4().hex[:8]}"
    s3fs.S3FileSystem(skip_instance_cache=True).mkdir(name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def heap(tmp_path_factory):
    """Three photographs in twelve pieces each. Tests that change it take `own_heap`."""
    folder = tmp_path_factory.mktemp("heap")
    api.simulate(PHOTOS[:3], folder, SimulationSettings(pieces=(12, 12), longest_side_px=380))
    return folder


@pytest.fixture(scope="session")
def restored(shared_ray, heap, tmp_path_factory):
    """A folder with the heap's `scans`, `truth.json`, `archive` and `out`."""
    folder = Path(shutil.copytree(heap, tmp_path_factory.mktemp("restored") / "heap"))
    api.restore(folder / "scans", folder / "archive", folder / "out")
    return folder


@pytest.fixture
def own_heap(heap, tmp_path):
    return Path(shutil.copytree(heap, tmp_path / "heap"))


@pytest.fixture
def own_archive(restored, tmp_path):
    return Path(shutil.copytree(restored / "archive", tmp_path / "archive"))
