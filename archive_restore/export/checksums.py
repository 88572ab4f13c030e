"""The sizes and checksums that the ledger keeps, of bytes, of streams and of the files in a folder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from typing import IO

import xxhash

from archive_restore.archive.folders import Folder, Span
from archive_restore.results.export_ledger import Written

PART_BYTES = 8 * 2**20  # a larger file is read in parts
FILES_AT_ONCE = 32  # S3 serves them side by side


def _checksum_of_parts(parts: Iterable[bytes]) -> Written:
    state = xxhash.xxh3_128()
    size = 0
    for part in parts:
        state.update(part)
        size += len(part)
    return Written(size, state.hexdigest())


def checksum_of(data: bytes) -> Written:
    return _checksum_of_parts([data])


def checksum_of_stream(stream: IO[bytes]) -> Written:
    """Leaves the stream at its start."""
    stream.seek(0)
    state = _checksum_of_parts(iter(partial(stream.read, PART_BYTES), b""))
    stream.seek(0)
    return state


def read_in_parts(folder: Folder, name: str) -> Iterator[bytes]:
    """Raises `OSError` if the file cannot be read. Each read asks for a byte more, so that none begins past the end."""
    for start in count(0, PART_BYTES):
        data = folder.read([Span(name, start, start + PART_BYTES + 1)])[0]
        if isinstance(data, OSError):
            raise data
        yield data[:PART_BYTES]
        if len(data) <= PART_BYTES:
            return


def checksum_files(folder: Folder, expected_sizes: Mapping[str, int]) -> dict[str, Written]:
    """Of those that can be read. One that has grown may be read only far enough for its checksum to differ."""
    found = {}
    small = [name for name, size in expected_sizes.items() if size < PART_BYTES]
    for first in range(0, len(small), FILES_AT_ONCE):
        spans = [Span(name, 0, expected_sizes[name] + 1) for name in small[first : first + FILES_AT_ONCE]]
        for span, data in zip(spans, folder.read(spans), strict=True):
            if not isinstance(data, OSError):
                found[span.name] = checksum_of(data)
    for name in expected_sizes.keys() - small:
        with suppress(OSError):
            found[name] = _checksum_of_parts(read_in_parts(folder, name))
    return found
