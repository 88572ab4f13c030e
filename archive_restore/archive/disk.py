"""The folder contract on a file system."""

from __future__ import annotations

import os
import shutil
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from archive_restore.archive.folders import Listed, Span
from archive_restore.errors import StorageError


def _identity(path: Path) -> tuple[int, int] | Path:
    """The same for every way to one folder. Some network file systems number nothing, so there it is the real path."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _files_in(path: Path, start: str, folders: list[os.DirEntry[str]]) -> Iterator[Listed]:
    """Adds its subfolders to `folders`. No file's entry is kept, since with its status each takes 700 bytes."""
    with os.scandir(path) as entries:
        for entry in entries:
            name = start + entry.name
            try:
                if entry.is_dir():
                    folders.append(entry)
                elif entry.is_file() or not Path(entry).exists():  # pipes and devices are no files
                    yield Listed(name, entry.stat().st_size, str(entry.stat().st_mtime_ns))
            except OSError:  # such as a broken link
                yield Listed(name, 0, "")


def _walk(top: Path, prefix: str) -> Iterator[Listed]:
    """Goes into each folder once, however many links lead to it, and never up above `top`."""
    seen = {_identity(parent) for parent in top.parents}
    waiting = deque([(top, prefix)])
    while waiting:
        path, start = waiting.popleft()
        folders: list[os.DirEntry[str]] = []
        try:
            if _identity(path) in seen:
                continue
            seen.add(_identity(path))
            yield from _files_in(path, start, folders)
        except OSError:
            if path == top:
                raise
            yield Listed(start.removesuffix("/"), 0, "")  # reading it will give the cause
        for entry in sorted(folders, key=lambda entry: entry.name):
            if entry.is_symlink():  # last, so that a folder goes by its own name
                waiting.append((Path(entry).resolve(), f"{start}{entry.name}/"))
            else:
                waiting.appendleft((Path(entry), f"{start}{entry.name}/"))


def _flush(stream: IO[bytes], durable: bool) -> None:
    stream.flush()
    if durable:
        os.fsync(stream.fileno())
    stream.close()  # Windows renames no file that is open


@dataclass(frozen=True)
class DiskFolder:
    url: str
    gap_bytes: int = 16 * 1024

    def list(self, prefix: str = "") -> Sequence[Listed]:
        with self._named_errors():
            top = Path(self.url, prefix)
            if not top.is_dir():
                return []
            return sorted(_walk(top.resolve(), f"{prefix}/" if prefix else ""))

    def read(self, spans: Sequence[Span]) -> Sequence[bytes | OSError]:
        return [self._read_span(span) for span in spans]

    def write(self, files: Mapping[str, bytes], durable: bool = True) -> None:
        for name, data in files.items():
            with self._draft(name) as (stream, draft):
                stream.write(data)
                _flush(stream, durable)
                draft.replace(Path(self.url, name))
        if durable:
            self._sync_folders(files)

    def upload(self, name: str, stream: IO[bytes], durable: bool = True) -> None:
        with self._draft(name) as (copy, draft):
            shutil.copyfileobj(stream, copy)
            _flush(copy, durable)
            draft.replace(Path(self.url, name))

    def create(self, name: str, data: bytes) -> bool:
        with self._draft(name) as (stream, draft):
            stream.write(data)
            _flush(stream, durable=True)
            try:
                os.link(draft, Path(self.url, name))
            except FileExistsError:
                return False
        self._sync_folders([name])
        return True

    def delete(self, names: Sequence[str]) -> None:
        with self._named_errors():
            for name in names:
                Path(self.url, name).unlink(missing_ok=True)
        emptied = {parent for name in names for parent in Path(name).parents if len(parent.parts) > 1}
        for parent in sorted(emptied, reverse=True):
            with suppress(OSError):
                Path(self.url, parent).rmdir()

    def _read_span(self, span: Span) -> bytes | OSError:
        try:
            with open(f"{self.url}/{span.name}", "rb") as stream:  # noqa: PTH123 (a Path costs more than the read)
                stream.seek(span.start)
                return stream.read(-1 if span.end is None else span.end - span.start)
        except OSError as error:
            return error

    @contextmanager
    def _draft(self, name: str) -> Iterator[tuple[IO[bytes], Path]]:
        """A hidden file beside `name`, which is gone afterwards unless it has been renamed."""
        draft = Path(self.url, name).with_name(f".{uuid.uuid4().hex}.draft")
        with self._named_errors():
            draft.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as stream:
                    yield stream, draft
            finally:
                draft.unlink(missing_ok=True)

    def _sync_folders(self, names: Iterable[str]) -> None:
        """A new file survives a power cut only once its folder is flushed too. Windows has no call for that."""
        if os.name != "posix":
            return
        with self._named_errors():
            for parent in {parent for name in names for parent in Path(name).parents}:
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
