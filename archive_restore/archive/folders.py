"""A folder of scans, of outputs or of an archive, on disk or on S3, behind one small contract."""

from __future__ import annotations

import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from archive_restore.errors import StorageError


class Listed(NamedTuple):
    name: str  # relative to the folder, with forward slashes
    size: int
    stamp: str  # changes when the file does


class Span(NamedTuple):
    name: str
    start: int = 0
    end: int | None = None


class Folder(Protocol):
    """Trouble with the storage as a whole raises `StorageError`."""

    @property
    def url(self) -> str: ...

    @property
    def gap_bytes(self) -> int:
        """Two spans closer than this are cheaper read as one."""

    def list(self, prefix: str = "") -> Sequence[Listed]:
        """Every file below the subfolder `prefix`, in order of name; none if there is no such folder."""

    def read(self, spans: Sequence[Span]) -> Sequence[bytes | OSError]:
        """Each span's bytes, or why that one file could not be read."""

    def write(self, files: Mapping[str, bytes], durable: bool = True) -> None:
        """Each file appears whole or not at all. If `durable`, it survives a power cut once this returns."""

    def upload(self, name: str, stream: IO[bytes], durable: bool = True) -> None:
        """Writes one file of any size, whole or not at all."""

    def create(self, name: str, data: bytes) -> bool:
        """Writes a durable file only if it does not exist, and says whether this call was the one that did."""

    def delete(self, names: Sequence[str]) -> None: ...


@dataclass(frozen=True)
class DiskFolder:
    url: str
    gap_bytes: int = 16 * 1024

    def list(self, prefix: str = "") -> Sequence[Listed]:
        with self._named_errors():
            top = Path(self.url, prefix)
            return sorted(self._walk(f"{prefix}/" if prefix else "", (str(top.resolve()),))) if top.is_dir() else []

    def _walk(self, prefix: str, above: tuple[str, ...]) -> Iterator[Listed]:
        """`above` holds the real paths of the folders on the way here, this one last."""
        for entry in list(os.scandir(above[-1])):
            try:
                if entry.is_dir():
                    real = os.path.realpath(entry) if entry.is_symlink() else entry.path
                    if real not in above:  # a link back up would never end
                        yield from self._walk(f"{prefix}{entry.name}/", (*above, real))
                elif entry.is_file() or not Path(entry).exists():  # pipes and devices are no files
                    yield Listed(prefix + entry.name, entry.stat().st_size, str(entry.stat().st_mtime_ns))
            except OSError:  # a broken link or a closed folder: reading it will give the cause
                yield Listed(prefix + entry.name, 0, "")

    def read(self, spans: Sequence[Span]) -> Sequence[bytes | OSError]:
        def one(span: Span) -> bytes | OSError:
            try:
                with open(f"{self.url}/{span.name}", "rb") as stream:  # noqa: PTH123 (a Path costs more than the read)
                    stream.seek(span.start)
                    return stream.read(-1 if span.end is None else span.end - span.start)
            except OSError as error:
                return error

        return [one(span) for span in spans]

    def write(self, files: Mapping[str, bytes], durable: bool = True) -> None:
        for name, data in files.items():
            with self._draft(name) as (stream, draft):
                stream.write(data)
                _finish(stream, durable)
                draft.replace(Path(self.url, name))
        if durable:
            self._sync_folders(files)

    def upload(self, name: str, stream: IO[bytes], durable: bool = True) -> None:
        with self._draft(name) as (copy, draft):
            shutil.copyfileobj(stream, copy)
            _finish(copy, durable)
            draft.replace(Path(self.url, name))

    def create(self, name: str, data: bytes) -> bool:
        with self._draft(name) as (stream, draft):
            stream.write(data)
            _finish(stream, durable=True)
            try:
                os.link(draft, Path(self.url, name))
            except FileExistsError:
                return False
        self._sync_folders({name: data})
        return True

    def delete(self, names: Sequence[str]) -> None:
        with self._named_errors():
            for name in names:
                Path(self.url, name).unlink(missing_ok=True)
        emptied = {parent for name in names for parent in Path(name).parents if len(parent.parts) > 1}
        for parent in sorted(emptied, reverse=True):
            with suppress(OSError):
                Path(self.url, parent).rmdir()

    @contextmanager
    def _draft(self, name: str) -> Iterator[tuple[IO[bytes], Path]]:
        draft = Path(self.url, name).with_name(f".{uuid.uuid4().hex}.draft")
        with self._named_errors():
            draft.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as stream:
                    yield stream, draft
            finally:
                draft.unlink(missing_ok=True)

    def _sync_folders(self, files: Mapping[str, bytes]) -> None:
        with self._named_errors():
            for parent in {parent for name in files for parent in Path(name).parents}:
                descriptor = os.open(Path(self.url, parent), os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"{self.url}: {error.strerror or error}") from error


def _finish(stream: IO[bytes], durable: bool) -> None:
    stream.flush()
    if durable:
        os.fsync(stream.fileno())


def open_folder(location: str | os.PathLike[str]) -> Folder:
    """A path, or an `s3://bucket/prefix` URL. It need not exist yet."""
    url = os.fspath(location)
    if url.lower().startswith("s3://"):
        from archive_restore.archive.s3 import S3Folder  # s3fs takes half a second to import

        return S3Folder("s3://" + url[5:].strip("/"))
    if re.match(r"\w+://", url) or not url:
        raise StorageError(f"{url!r} is neither a path nor an s3:// URL")
    return DiskFolder(str(Path(url).expanduser().resolve()))
