"""Values on their way between local processes. Each is a file, written once and mapped by whoever needs it.

Arrays lie outside the pickle, so that all workers read one copy of them, and none can change it.
"""

from __future__ import annotations

import mmap
import pickle
import struct
from pathlib import Path
from typing import Any

import cloudpickle

from archive_restore.errors import StorageError

ALIGNMENT_BYTES = 64  # enough for any dtype and any vector instruction
SMALLEST_MAPPED_BYTES = 2**20  # a mapping holds a file descriptor, which a small value is not worth
_LENGTH = struct.Struct("<Q")


def write_value(path: Path, value: object) -> None:
    """The file holds the pickle and then each array's bytes, each part aligned and preceded by its length."""
    arrays: list[pickle.PickleBuffer] = []
    pickled = cloudpickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    parts = [memoryview(pickled), *(array.raw() for array in arrays)]
    try:
        with path.open("wb") as file:
            for part in parts:
                file.write(_LENGTH.pack(part.nbytes))
                file.write(bytes(_padding(file.tell())))
                file.write(part)
    except OSError as error:
        raise StorageError(f"{path.parent}: {error.strerror or error} (TMPDIR chooses this folder's place)") from error


def read_value(path: Path) -> Any:
    content = _content(path)
    parts = []
    position = 0
    while position < len(content):
        (length,) = _LENGTH.unpack_from(content, position)
        position += _LENGTH.size
        position += _padding(position)
        parts.append(content[position : position + length])
        position += length
    pickled, *arrays = parts
    return pickle.loads(pickled, buffers=arrays)


def _padding(position: int) -> int:
    return -position % ALIGNMENT_BYTES


def _content(path: Path) -> memoryview:
    if path.stat().st_size < SMALLEST_MAPPED_BYTES:
        return memoryview(path.read_bytes())
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
