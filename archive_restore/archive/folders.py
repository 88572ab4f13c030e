"""A folder of scans, of outputs or of an archive, on disk or on S3, behind one small contract."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
        """Each span's bytes, as far as the file has them, or why that one file could not be read.

        The error is a `FileNotFoundError` only if the file is known not to exist.
        """

    def write(self, files: Mapping[str, bytes], durable: bool = True) -> None:
        """Each file appears whole or not at all. If `durable`, it survives a power cut once this returns."""

    def upload(self, name: str, stream: IO[bytes], durable: bool = True) -> None:
        """Writes one file of any size, whole or not at all."""

    def create(self, name: str, data: bytes) -> bool:
        """Writes a durable file only if it does not exist, and says whether this call was the one that did."""

    def delete(self, names: Sequence[str]) -> None: ...


def read_if_present(folder: Folder, spans: Sequence[Span]) -> list[bytes | None]:
    """None for a file that is gone. One that is only out of reach, as in cold storage, raises `StorageError`."""
    found: list[bytes | None] = []
    for span, data in zip(spans, folder.read(spans), strict=True):
        if isinstance(data, FileNotFoundError):
            found.append(None)
        elif isinstance(data, OSError):
            raise StorageError(f"{folder.url}/{span.name} cannot be read now ({data.strerror or data})") from data
        else:
            found.append(data)
    return found


def read_files(folder: Folder, names: Sequence[str]) -> list[bytes | None]:
    """`read_if_present` for whole files."""
    return read_if_present(folder, [Span(name) for name in names])
