"""Lists of scans of any length. A record takes over 1,000 bytes as an object, so they lie in a scratch file."""

from __future__ import annotations

import pickle
import tempfile
import threading
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import overload

import numpy as np

from archive_restore.archive.scan_records import Scan
from archive_restore.errors import StorageError
from archive_restore.results.key_index import KeyIndex, key_number

BYTES_IN_MEMORY = 2**20  # about 4,000 records: a small archive needs no file
LENGTH_BYTES = 4  # in front of each record

_values_of = attrgetter(*Scan.__slots__)


class _ScratchFile:
    """It has no name, so it goes when its last user does, or the process."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115 (closed by the next line)
        weakref.finalize(self, self._file.close)
        self._end = 0
        self._lock = threading.Lock()  # the review page reads from several threads

    def put(self, scan: Scan) -> int:
        """Returns where the record starts."""
        data = pickle.dumps(_values_of(scan))
        with self._lock:
            start = self._end
            try:
                self._file.seek(start)
                self._end += self._file.write(len(data).to_bytes(LENGTH_BYTES) + data)
            except OSError as error:
                raise StorageError(f"{tempfile.gettempdir()}: {error.strerror or error}") from error
        return start

    def get(self, start: int) -> Scan:
        with self._lock:
            self._file.seek(start)
            data = self._file.read(int.from_bytes(self._file.read(LENGTH_BYTES)))
        return Scan(*pickle.loads(data))


class ScanShelf(Sequence[Scan]):
    """A list that holds 8 bytes for each scan, and makes the record when it is asked for."""

    def __init__(self, scans: Iterable[Scan] = (), file: _ScratchFile | None = None) -> None:
        self._file = file or _ScratchFile()
        self._starts = array("q", map(self._file.put, scans))

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Scan]:
        return map(self._file.get, self._starts)

    @overload
    def __getitem__(self, rows: int) -> Scan: ...

    @overload
    def __getitem__(self, rows: slice | np.ndarray) -> ScanShelf: ...

    def __getitem__(self, rows: int | slice | np.ndarray) -> Scan | ScanShelf:
        """A slice, a mask or an array of rows gives a shelf, and copies no record."""
        if not isinstance(rows, slice | np.ndarray):
            return self._file.get(self._starts[rows])
        part = ScanShelf(file=self._file)
        part._starts.frombytes(np.frombuffer(self._starts, np.int64)[rows].tobytes())
        return part

    def __setitem__(self, row: int, scan: Scan) -> None:
        self._starts[row] = self._file.put(scan)

    def append(self, scan: Scan) -> None:
        self._starts.append(self._file.put(scan))


class ScanGroups:
    """The scans of a shelf by a key. A key that no scan has gives an empty list."""

    def __init__(self, scans: ScanShelf, numbers: np.ndarray) -> None:
        """`numbers` has the `key_number` of each scan's key."""
        self._scans = scans
        self._index = KeyIndex(numbers)

    def __contains__(self, key: int | str) -> bool:
        return key in self._index

    def __getitem__(self, key: int | str) -> list[Scan]:
        return list(self.each(key))

    def each(self, key: int | str) -> Iterator[Scan]:
        """It reads only as many as are taken."""
        return map(self._scans.__getitem__, self._index.rows_of(key).tolist())

    def with_several(self) -> Iterator[ScanShelf]:
        """Each group of more than one scan, in no set order."""
        return (self._scans[rows] for rows in self._index.shared_rows())


def grouped_by(key: Callable[[Scan], str], scans: ScanShelf) -> ScanGroups:
    return ScanGroups(scans, np.fromiter((key_number(key(scan)) for scan in scans), np.uint64, len(scans)))


class ScansByUrl(Mapping[str, Scan]):
    """Scans that each have a URL of their own, in the order given."""

    def __init__(self, scans: Iterable[Scan]) -> None:
        self._scans = ScanShelf(scans)
        self._at = grouped_by(attrgetter("url"), self._scans)

    def __len__(self) -> int:
        return len(self._scans)

    def __iter__(self) -> Iterator[str]:
        return (scan.url for scan in self._scans)

    def __contains__(self, url: object) -> bool:
        return isinstance(url, str) and url in self._at

    def __getitem__(self, url: str) -> Scan:
        found = self._at[url]
        if not found:
            raise KeyError(url)
        return found[0]
