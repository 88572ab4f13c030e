"""Which scans the catalogue or the file names call the two sides of the same pieces."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator

from archive_restore.archive.scan_records import Scan
from archive_restore.readers.file_names import side_of

MAX_SCANS_PER_SHEET = 8  # more under one inventory number is a box, not a sheet


def stated_side(scan: Scan) -> str:
    return scan.side or side_of(scan.file)[1]


def _pairs_within(group: list[Scan]) -> Iterator[tuple[int, int]]:
    """Each scan with the few before it, the recto first. Many share a name where box follows box at one path."""
    for place, scan in enumerate(group):
        for earlier in group[max(place - MAX_SCANS_PER_SHEET + 1, 0) : place]:
            recto, verso = sorted((earlier, scan), key=lambda side: (stated_side(side) == "verso", side.content))
            if recto.content != verso.content:
                yield recto.content, verso.content


def scan_pairs(scans: Iterable[Scan]) -> list[tuple[int, int]]:
    """The contents to try as two sides; their outlines have the last word. `scans` come in order of arrival."""
    by_name: dict[str, dict[int, Scan]] = defaultdict(dict)
    by_number: dict[str, dict[int, Scan]] = defaultdict(dict)
    for scan in scans:
        name, side = side_of(scan.file)
        if side:
            by_name[posixpath.join(scan.folder, name)][scan.content] = scan
        if scan.inventory and not scan.moved:
            by_number[scan.inventory.casefold()][scan.content] = scan
    sheets = [*by_name.values(), *(group for group in by_number.values() if len(group) <= MAX_SCANS_PER_SHEET)]
    return sorted({pair for sheet in sheets for pair in _pairs_within(list(sheet.values()))})
