"""What an archive records of a scan at one path. A scan is known by its content, and may have many paths."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True, slots=True)
class Scan:
    """Of the records for one URL and content, the latest counts."""

    url: str
    file: str  # relative to the folder that it was last ingested from
    size: int
    stamp: str  # of the file, then of its companions; empty if the file should be tried again
    content: int = 0  # the first 64 bits of the SHA-256 of the file, its companions and its units
    sha256: str = ""  # of the file alone; empty before format 3
    mask: str = ""  # the name of its mask file, or of the texture that has a 3D scan's name
    attached: dict[str, str] = field(default_factory=dict)  # the files that a 3D scan refers to, by the reference
    reason: str = ""  # why it was rejected

    # "read" says what lies at the URL now, and inherits what it leaves empty. "amended" restates an earlier record.
    change: Literal["read", "amended", ""] = ""  # empty before format 3
    moved: bool = False  # the scan has left this path for another
    withdrawn: bool = False
    erased: bool = False  # withdrawn, and its bytes are to go
    superseded: bool = False
    rescan: int = 0  # the content that superseded it, where that shows the same pieces
    corrections: list[dict[str, Any]] = field(default_factory=list)  # of its cut: see `results/cut_corrections.py`

    # These come from a catalogue, or from the command's options.
    inventory: str = ""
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
    def companions(self) -> list[str]:
        """The files that are read and stored with it."""
        return [self.mask] if self.mask else sorted(set(self.attached.values()))

    @property
    def own_stamp(self) -> tuple[int, str]:
        """The size and stamp of the file alone, without its companions'."""
        return self.size, self.stamp.partition(" ")[0]

    @property
    def folder(self) -> str:
        """The URL of the folder that it was ingested from."""
        return self.url.removesuffix(f"/{self.file}")

    @property
    def box(self) -> str:
        """That folder's own name, which says nothing of the machine."""
        return self.folder.rpartition("/")[2]

    @property
    def catalogued(self) -> bool:
        return bool(self.inventory or self.side or self.columns)

    @property
    def in_use(self) -> bool:
        return not (self.reason or self.moved or self.withdrawn or self.superseded)


_ALWAYS_STORED = ("url", "file", "size", "stamp")


def pack_scans(scans: Sequence[Scan]) -> np.ndarray:
    """JSON, without the fields that are empty."""
    records = [
        {name: value for name in Scan.__slots__ if (value := getattr(scan, name)) or name in _ALWAYS_STORED}
        for scan in scans
    ]
    return np.frombuffer(json.dumps(records).encode(), np.uint8)


def unpack_scans(column: np.ndarray) -> list[Scan]:
    return [Scan(**fields) for fields in json.loads(column.tobytes())]
