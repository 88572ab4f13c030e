import io

import pytest
import s3fs
from flaky_s3 import FlakyS3

from archive_restore import api
from archive_restore.archive.folders import Span
from archive_restore.archive.locations import open_folder
from archive_restore.errors import StorageError


def test_scans_archive_and_output_on_s3_give_what_the_disk_gives(restored, bucket):
    open_folder(f"{bucket}/scans").write({path.name: path.read_bytes() for path in (restored / "scans").iterdir()})
    api.restore(f"{bucket}/scans", f"{bucket}/archive", f"{bucket}/out")
    out = open_folder(f"{bucket}/out")
    assert out.read([Span("placements.csv")]) == [(restored / "out/placements.csv").read_bytes()]
    assert len(out.list("assemblies")) == 3
    assert api.restore(f"{bucket}/scans", f"{bucket}/archive", f"{bucket}/out").ingested.read == 0


@pytest.mark.parametrize("fault", ["throttle", "drop", "lose reply", "cut body"])
def test_every_kind_of_request_is_retried(minio, bucket, monkeypatch, fault):
    seen = set()

    def script(method, path):
        first = (method, path) not in seen
        seen.add((method, path))
        return fault if first else None

    with FlakyS3(minio, script) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        folder = open_folder(bucket)
        folder.write({"a": b"0123456789"})
        assert folder.create("b", b"mine"), "a retry must not lose to its own first try"
        assert folder.read([Span("a", 2, 8)]) == [b"234567"]
        assert [file.name for file in folder.list()] == ["a", "b"]


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("AWS_SECRET_ACCESS_KEY", "wrong", "credentials are wrong"),
        ("AWS_ACCESS_KEY_ID", "stranger", "credentials are not known"),
        ("AWS_ACCESS_KEY_ID", "", "no AWS credentials"),
    ],
)
def test_bad_credentials_are_named(bucket, monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    with pytest.raises(StorageError, match=cause):
        api.status(f"{bucket}/archive")


@pytest.mark.parametrize("missing", ["scans", "archive", "out"])
def test_a_missing_bucket_is_named_before_any_work(minio, heap, tmp_path, missing):
    places = {"scans": heap / "scans", "archive": tmp_path / "archive", "out": tmp_path / "out"}
    with pytest.raises(StorageError, match="s3://no-such-bucket/x: the bucket does not exist"):
        api.restore(**places | {missing: "s3://no-such-bucket/x"})
    assert not (tmp_path / "archive/segments").exists()


def test_outputs_carry_their_content_type(bucket):
    folder = open_folder(bucket)
    folder.write({"index.html": b"", "thumbnails/a.webp": b""})
    folder.upload("joins.csv", io.BytesIO(b"a,b"))
    types = [
        s3fs.S3FileSystem(skip_instance_cache=True).info(f"{bucket}/{f.name}")["ContentType"] for f in folder.list()
    ]
    assert types == ["text/html; charset=utf-8", "text/csv; charset=utf-8", "image/webp"]
