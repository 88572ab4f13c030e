"""The records that segments hold. They are the archive's format: a change here needs a new format version."""

from __future__ import annotations

import json
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from archive_restore.geometry.relief import Slab

CONTENT = np.dtype([("content", "<u8"), ("dpi", "<f8"), ("has_preview", "?")])
FRAGMENT = np.dtype(
    [
        ("id", "<u8"),
        ("content", "<u8"),
        ("origin", "<c16"),  # where the first pixel of its mask lies in the scan
        ("centre", "<c16"),
        ("area_px", "<f8"),
        ("fringe_px", "<f8"),
        ("length_px", "<f8"),  # the diameter of its hull
        ("slab", "?"),  # it comes from a 3D scan
    ]
)
SIDE_PAIR = np.dtype([("recto", "<u8"), ("verso", "<u8"), ("rotation", "<c16"), ("translation", "<c16")])
PLACEMENT = np.dtype(
    [
        ("id", "<u8"),
        ("assembly", "<u8"),
        ("cluster", "<u8"),
        ("reverse_side", "<u8"),  # the id of its other side, or its own
        ("scale", "<f8"),  # reference pixels to each of its own
        ("rotation", "<c16"),  # with the shift: its mask's pixels times its scale -> its assembly's reference pixels
        ("translation", "<c16"),
        ("wear_px", "<f8"),
        ("room_px", "<f8"),  # the area that its assembly lacks, if that has all four sides of a sheet; else infinite
        ("free", "<u8", 5),  # at each working scale, one bit for each sector of the outline
        ("run", "<u4"),  # the run in which its assembly last gained or lost a fragment
        ("material", "u1"),  # a place in `MATERIALS`
        ("blank", "?"),  # a strip with nothing on it
    ]
)
FORMER = np.dtype([("id", "<u8"), ("assembly", "<u8")])
JOIN = np.dtype(
    [
        ("a", "<u8"),
        ("b", "<u8"),
        ("probability", "<f4"),
        ("used", "?"),
        ("locked", "?"),  # made on a verdict
        ("rotation", "<c8"),  # with the shift: b's mask -> a's mask
        ("translation", "<c8"),
        ("place", "<c8"),  # a point of the seam, on b's mask
        ("votes", "<f4"),
        ("reasons", "<i2", 3),  # see `reason_code`
        ("ribbon_error", "<f4"),
        ("margins", "<f2", 2),  # of its score over the best rival's, at each of its two edges
        ("entropies", "<f2", 2),  # of the softmax over the scores at each edge
    ]
)


def widened(table: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A writable copy. The fields that an earlier format lacked are NaN, or zero if they are whole numbers."""
    if table.dtype == dtype:
        return table.view(np.uint8).copy().view(dtype)
    wider = np.zeros(len(table), dtype)
    for name in dtype.names or ():
        wider[name] = (
            table[name] if name in (table.dtype.names or ()) else np.nan if dtype[name].base.kind in "fc" else 0
        )
    return wider


def stretch_dtype(width: int) -> np.dtype:
    return np.dtype([("code", "i1", width), ("list", "<i4"), ("fragment", "<u8"), ("sector", "u1")])


@dataclass(frozen=True, slots=True)
class Scan:
    """The latest record for a URL is the one that counts."""

    url: str
    file: str  # relative to the folder that it was last ingested from
    size: int
    stamp: str  # empty if the file should be tried again
    content: int = 0  # the first 64 bits of the SHA-256 of the file, and of its mask file if it has one
    reason: str = ""  # why it was rejected
    withdrawn: bool = False
    mask: str = ""
    inventory: str = ""  # this and the rest come from a catalogue, or the command's options
    side: str = ""
    dpi: float = 0
    material: str = ""  # as stated; otherwise each fragment's shape decides
    units: str = ""  # of a 3D scan
    columns: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """Its id in the outputs, which no move or rename changes. A file that was never read has none."""
        return f"s{self.content:016x}" if self.content else ""

    @property
    def folder(self) -> str:
        """The URL of the folder that it was ingested from."""
        return self.url.removesuffix(f"/{self.file}")

    @property
    def box(self) -> str:
        """That folder's own name, which says nothing of the machine."""
        return self.folder.rpartition("/")[2]


def pack_json(value: object) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def unpack_json(column: np.ndarray) -> Any:
    return json.loads(column.tobytes())


def pack_scans(scans: Sequence[Scan]) -> np.ndarray:
    always = ("url", "file", "size", "stamp")
    return pack_json(
        [{n: value for n in Scan.__slots__ if (value := getattr(scan, n)) or n in always} for scan in scans]
    )


def unpack_scans(column: np.ndarray) -> list[Scan]:
    return [Scan(**fields) for fields in unpack_json(column)]


def pack_mask(alpha: np.ndarray) -> np.ndarray:
    """Height and width, then the bytes under Zstandard."""
    from numcodecs import zstd

    return np.frombuffer(struct.pack("<II", *alpha.shape) + zstd.compress(alpha, 1), np.uint8)


def unpack_mask(row: np.ndarray) -> np.ndarray:
    from numcodecs import zstd

    return np.frombuffer(zstd.decompress(row[8:]), np.uint8).reshape(struct.unpack("<II", row[:8].tobytes()))


_SLAB_HEAD = 17 * 8
_SLAB_POINT = np.dtype([("contour", "<c8"), ("offsets_px", "<f2", 24)])


def pack_slab(slab: Slab, origin: complex) -> np.ndarray:
    """Frame and thickness, then the relief with its contour on the fragment's mask, which begins at `origin`."""
    points = np.empty(len(slab.relief.contour), _SLAB_POINT)
    points["contour"], points["offsets_px"] = slab.relief.contour - origin, slab.relief.offsets_px
    return np.concatenate(
        [np.append(slab.frame, slab.thickness_mm).astype("<f8").view(np.uint8), points.view(np.uint8)]
    )


def unpack_slab(row: np.ndarray) -> Slab:
    from archive_restore.geometry.relief import Relief, Slab

    head, points = row[:_SLAB_HEAD].view("<f8"), row[_SLAB_HEAD:].view(_SLAB_POINT)
    return Slab(head[:16].reshape(4, 4), Relief(points["contour"], points["offsets_px"].astype(np.float32)), head[16])
