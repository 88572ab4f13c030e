"""The records that segments hold. They are the archive's format: a change here needs a new format version."""

from __future__ import annotations

import json
import struct
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

FRAGMENT = np.dtype([("id", "<u8"), ("content", "<u8"), ("origin", "<c16"), ("centre", "<c16"), ("area_px", "<f8")])
PLACEMENT = np.dtype(
    [
        ("id", "<u8"),
        ("assembly", "<u8"),
        ("cluster", "<u8"),
        ("turn", "<c16"),  # with the shift: the fragment's working pixels -> its assembly's
        ("shift", "<c16"),
        ("wear_px", "<f8"),
        ("room_px", "<f8"),  # the area that its assembly lacks, if that has all four sides of a sheet; else infinite
        ("free", "<u8"),  # one bit for each sector of the outline
        ("run", "<u4"),  # the run in which its assembly last gained or lost a fragment
    ]
)
FORMER = np.dtype([("id", "<u8"), ("assembly", "<u8")])
JOIN = np.dtype([("a", "<u8"), ("b", "<u8"), ("probability", "<f4"), ("used", "?")])


def stretch_dtype(width: int) -> np.dtype:
    return np.dtype([("code", "i1", width), ("list", "<i4"), ("fragment", "<u8"), ("sector", "u1")])


@dataclass(frozen=True, slots=True)
class Scan:
    """The latest record for a URL is the one that counts."""

    url: str
    file: str  # relative to the folder that it was last ingested from
    size: int
    stamp: str  # empty if the file should be tried again
    content: int = 0  # the first 64 bits of the file's SHA-256
    reason: str = ""  # why it was rejected
    withdrawn: bool = False


def pack_scans(scans: Sequence[Scan]) -> np.ndarray:
    return np.frombuffer(json.dumps([asdict(scan) for scan in scans]).encode(), np.uint8)


def unpack_scans(column: np.ndarray) -> list[Scan]:
    return [Scan(**fields) for fields in json.loads(column.tobytes())]


def pack_pixels(rgba: np.ndarray) -> np.ndarray:
    from numcodecs import zstd

    return np.frombuffer(struct.pack("<II", *rgba.shape[:2]) + zstd.compress(rgba, 1), np.uint8)


def pixels_shape(row: np.ndarray) -> tuple[int, int]:
    return struct.unpack("<II", row[:8].tobytes())


def unpack_pixels(row: np.ndarray) -> np.ndarray:
    from numcodecs import zstd

    return np.frombuffer(zstd.decompress(row[8:]), np.uint8).reshape(*pixels_shape(row), 4)
