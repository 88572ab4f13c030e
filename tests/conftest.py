import os
import shutil
import uuid
from pathlib import Path

import hypothesis
import pytest
from servers import CHROMIUM_FLAGS, free_port, minio_server, s3_environment
from support import PHOTOS, need, printed_page, save

from archive_restore import api
from archive_restore.runtime.workers import Workers
from archive_restore.settings import SimulationSettings

hypothesis.settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")

for variable in [name for name in os.environ if name.startswith("AWS_") or name == "RAY_ADDRESS"]:
    del os.environ[variable]
S3_PORT = free_port()
os.environ |= s3_environment(S3_PORT)  # before any cluster starts, so that its nodes inherit it


@pytest.fixture(scope="session")
def workers():
    """Two local workers, for tests that call a stage themselves. Calls to the API bring their own."""
    with Workers(2) as started:
        yield started


@pytest.fixture
def shared_workers(workers, monkeypatch):
    """Calls to the API use the session's workers too, which have their libraries loaded."""
    monkeypatch.setattr(workers.executor, "close", lambda: None)
    monkeypatch.setattr("archive_restore.runtime.workers.start_executor", lambda *_: workers.executor)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with minio_server(need("minio"), tmp_path_factory.mktemp("minio")):
        yield S3_PORT


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        program = os.environ.get("CHROMIUM") or need("chromium")
        yield (started := playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS))
        started.close()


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
def restored(heap, tmp_path_factory):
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


@pytest.fixture
def own_result(restored, tmp_path):
    return Path(shutil.copytree(restored, tmp_path / "set"))


@pytest.fixture(scope="session")
def shredded(tmp_path_factory):
    """Like `restored`, for two shredded `pages`."""
    folder = tmp_path_factory.mktemp("shredded")
    for number, font in enumerate(("DejaVuSerif", "STIXGeneral")):
        save(folder / f"pages/{number}.png", printed_page(font, number))
    api.simulate([folder / "pages"], folder, SimulationSettings(material="strips"))
    api.restore(folder / "scans", folder / "archive", folder / "out")
    return folder
