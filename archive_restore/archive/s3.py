"""The folder contract on S3, with the standard AWS settings, `AWS_ENDPOINT_URL` among them."""

from __future__ import annotations

import errno
import os
import posixpath
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import IO

import s3fs
from aiohttp import ClientError as ConnectionTrouble
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from archive_restore.archive.folders import Listed, Span
from archive_restore.errors import StorageError

REQUESTS_AT_ONCE = 16
MOST_KEYS_PER_DELETE = 1000  # S3's limit
_CREDENTIALS = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile or role"
_CAUSES = {
    "NoSuchBucket": "the bucket does not exist",
    "InvalidAccessKeyId": f"the credentials are not known to the server: {_CREDENTIALS}",
    "SignatureDoesNotMatch": f"the credentials are wrong: {_CREDENTIALS}",
    "ExpiredToken": f"the credentials have expired: {_CREDENTIALS}",
    "AccessDenied": f"access is denied with these credentials: {_CREDENTIALS}",
}
_ABOUT_ONE_FILE = {"NoSuchKey", "AccessDenied", "InvalidRange", "InvalidObjectState"}
_LOST_A_RACE = {"PreconditionFailed", "ConditionalRequestConflict"}
# Without its type, a browser downloads a page and does not show it. Python's own table differs between machines.
_CONTENT_TYPES = {
    ".csv": "text/csv; charset=utf-8",
    ".glb": "model/gltf-binary",
    ".html": "text/html; charset=utf-8",
    ".jpg": "image/jpeg",
    ".json": "application/json",
    ".ora": "image/openraster",
    ".pdf": "application/pdf",
    ".png": "image/png",
    ".tif": "image/tiff",
    ".webp": "image/webp",
}


@lru_cache(maxsize=2)
def _connect(_aws_environment: tuple[tuple[str, str], ...]) -> s3fs.S3FileSystem:
    """botocore retries throttling, server errors and dropped connections; s3fs retries a body cut short."""
    retries = {"mode": "standard", "total_max_attempts": int(os.environ.get("AWS_MAX_ATTEMPTS", "6"))}
    return s3fs.S3FileSystem(
        use_listings_cache=False,
        skip_instance_cache=True,
        max_concurrency=1,  # any more, and s3fs asks for each object's size before it reads it
        config_kwargs={"retries": retries, "max_pool_connections": REQUESTS_AT_ONCE},
    )


def _code(error: BaseException) -> str:
    cause = error if isinstance(error, ClientError) else error.__cause__
    return cause.response["Error"].get("Code", "") if isinstance(cause, ClientError) else ""


def _content_type(name: str) -> str:
    """A segment's files all go without, so that they can be sent at once."""
    suffix = "" if name.endswith("/zarr.json") else posixpath.splitext(name)[1]
    return _CONTENT_TYPES.get(suffix, "application/octet-stream")


@dataclass(frozen=True)
class S3Folder:
    url: str
    gap_bytes: int = 512 * 1024

    @contextmanager
    def _s3(self) -> Iterator[s3fs.S3FileSystem]:
        try:
            yield _connect(tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_"))))
        except NoCredentialsError as error:
            raise StorageError(f"{self.url}: no AWS credentials were found: {_CREDENTIALS}") from error
        except (OSError, BotoCoreError, ClientError, ConnectionTrouble) as error:
            raise StorageError(f"{self.url}: {_CAUSES.get(_code(error), str(error) or repr(error))}") from error

    @property
    def _bucket(self) -> str:
        return self.url.removeprefix("s3://").partition("/")[0]

    def _key(self, name: str) -> str:
        return f"{self.url}/{name}".removeprefix(f"s3://{self._bucket}/")

    def list(self, prefix: str = "") -> Sequence[Listed]:
        """Pages through the listing itself, because s3fs reports a missing bucket as an empty one."""
        request = {"Bucket": self._bucket, "Prefix": self._key(f"{prefix}/" if prefix else "")}
        root = self._key("")
        found = []
        with self._s3() as s3:
            while True:
                page = s3.call_s3("list_objects_v2", **request)
                files = (item for item in page.get("Contents", []) if not item["Key"].endswith("/"))
                found += [Listed(item["Key"][len(root) :], item["Size"], item["ETag"].strip('"')) for item in files]
                if not page.get("IsTruncated"):
                    return sorted(found)
                request["ContinuationToken"] = page["NextContinuationToken"]

    def read(self, spans: Sequence[Span]) -> Sequence[bytes | OSError]:
        if not spans:
            return []
        paths = [f"{self.url}/{span.name}" for span in spans]
        starts = [None if span.end is None and not span.start else span.start for span in spans]
        ends = [span.end for span in spans]
        with self._s3() as s3:
            replies = s3.cat_ranges(paths, starts, ends, batch_size=REQUESTS_AT_ONCE, on_error="return")
            return [self._as_on_disk(s3, span.name, reply) for span, reply in zip(spans, replies, strict=True)]

    def _as_on_disk(self, s3: s3fs.S3FileSystem, name: str, reply: bytes | OSError) -> bytes | OSError:
        if not isinstance(reply, BaseException):
            return reply
        code = _code(reply)
        if code not in _ABOUT_ONE_FILE:
            raise reply
        if code == "InvalidRange":  # the span begins past the file's end
            return b""
        if code == "InvalidObjectState":
            return PermissionError(errno.EACCES, "it is in cold storage: restore it there first")
        if code == "AccessDenied" and self._is_unlisted(s3, name):
            return FileNotFoundError(errno.ENOENT, "No such file")
        return reply

    def _is_unlisted(self, s3: s3fs.S3FileSystem, name: str) -> bool:
        """To a reader who may list only some prefixes of a bucket, S3 says "denied" of a key that does not exist."""
        try:
            page = s3.call_s3("list_objects_v2", Bucket=self._bucket, Prefix=self._key(name), MaxKeys=1)
        except PermissionError:
            return False
        return all(item["Key"] != self._key(name) for item in page.get("Contents", []))

    def write(self, files: Mapping[str, bytes], durable: bool = True) -> None:
        by_type: dict[str, dict[str, bytes]] = defaultdict(dict)
        for name, data in files.items():
            by_type[_content_type(name)][f"{self.url}/{name}"] = data
        with self._s3() as s3:
            for content_type, objects in by_type.items():
                s3.pipe(objects, batch_size=REQUESTS_AT_ONCE, ContentType=content_type)

    def upload(self, name: str, stream: IO[bytes], durable: bool = True) -> None:
        with self._s3() as s3:
            copy = s3.open(f"{self.url}/{name}", "wb", ContentType=_content_type(name))
            shutil.copyfileobj(stream, copy)
            copy.close()

    def create(self, name: str, data: bytes) -> bool:
        with self._s3() as s3:
            try:
                s3.pipe_file(f"{self.url}/{name}", data, mode="create", ContentType=_content_type(name))
            except OSError as error:
                if _code(error) not in _LOST_A_RACE:
                    raise
                return self.read([Span(name)]) == [data]  # a retried request can lose to its own first try
        return True

    def delete(self, names: Sequence[str]) -> None:
        keys = [{"Key": self._key(name)} for name in names]
        with self._s3() as s3:  # not `rm`, which takes brackets and stars in a name for patterns
            for first in range(0, len(keys), MOST_KEYS_PER_DELETE):
                objects = keys[first : first + MOST_KEYS_PER_DELETE]
                reply = s3.call_s3("delete_objects", Bucket=self._bucket, Delete={"Objects": objects})
                if reply.get("Errors"):
                    raise OSError(reply["Errors"][0]["Message"])
