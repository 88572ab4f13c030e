"""The folder contract on S3, with the standard AWS settings, `AWS_ENDPOINT_URL` among them."""

from __future__ import annotations

import os
import shutil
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
_CREDENTIALS = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile or role"
_CAUSES = {
    "NoSuchBucket": "the bucket does not exist",
    "InvalidAccessKeyId": f"the credentials are not known to the server: {_CREDENTIALS}",
    "SignatureDoesNotMatch": f"the credentials are wrong: {_CREDENTIALS}",
    "ExpiredToken": f"the credentials have expired: {_CREDENTIALS}",
    "AccessDenied": f"access is denied with these credentials: {_CREDENTIALS}",
}
_ONE_FILE = {"NoSuchKey", "AccessDenied", "InvalidRange", "InvalidObjectState"}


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

    def list(self, prefix: str = "") -> Sequence[Listed]:
        """Pages through the listing itself, because s3fs reports a missing bucket as an empty one."""
        bucket, _, root = self.url.removeprefix("s3://").partition("/")
        root = f"{root}/" if root else ""
        request, found = {"Bucket": bucket, "Prefix": root + (f"{prefix}/" if prefix else "")}, []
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
        starts = [None if span.end is None and not span.start else span.start for span in spans]
        with self._s3() as s3:
            paths, ends = [f"{self.url}/{span.name}" for span in spans], [span.end for span in spans]
            results = s3.cat_ranges(paths, starts, ends, batch_size=REQUESTS_AT_ONCE, on_error="return")
            for result in results:
                if isinstance(result, BaseException) and _code(result) not in _ONE_FILE:
                    raise result
        return results

    def write(self, files: Mapping[str, bytes], durable: bool = True) -> None:
        with self._s3() as s3:
            s3.pipe({f"{self.url}/{name}": data for name, data in files.items()}, batch_size=REQUESTS_AT_ONCE)

    def upload(self, name: str, stream: IO[bytes], durable: bool = True) -> None:
        with self._s3() as s3:
            copy = s3.open(f"{self.url}/{name}", "wb")
            shutil.copyfileobj(stream, copy)
            copy.close()

    def create(self, name: str, data: bytes) -> bool:
        with self._s3() as s3:
            try:
                s3.pipe_file(f"{self.url}/{name}", data, mode="create")
            except OSError as error:
                if _code(error) not in ("PreconditionFailed", "ConditionalRequestConflict"):
                    raise
                return self.read([Span(name)]) == [data]  # a retried request can lose to its own first try
        return True

    def delete(self, names: Sequence[str]) -> None:
        bucket, _, root = self.url.removeprefix("s3://").partition("/")
        keys = [{"Key": f"{root}/{name}" if root else name} for name in names]
        with self._s3() as s3:  # not `rm`, which takes brackets and stars in a name for patterns
            for first in range(0, len(keys), 1000):
                reply = s3.call_s3("delete_objects", Bucket=bucket, Delete={"Objects": keys[first : first + 1000]})
                if reply.get("Errors"):
                    raise OSError(reply["Errors"][0]["Message"])
