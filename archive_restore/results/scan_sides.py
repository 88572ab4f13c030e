"""Which scans the catalogue or the file names call the two sides of the same pieces."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from archive_restore.archive.scan_records import Scan
from archive_restore.readers.file_names import side_of
from archive_restore.results.scan_shelf import ScanShelf, grouped_by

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


def _sheet_name(scan: Scan) -> str:
    return posixpath.join(scan.folder, side_of(scan.file)[0])


def _sheet_number(scan: Scan) -> str:
    return scan.inventory.casefold()


def _sheets(key: Callable[[Scan], str], scans: ScanShelf) -> Iterator[list[Scan]]:
    """The scans that share a key, with each content once."""
    for group in grouped_by(key, scans).with_several():
        yield list({scan.content: scan for scan in group}.values())


def scan_pairs(scans: Iterable[Scan]) -> np.ndarray:
    """The contents to try as two sides, in sorted rows; their outlines have the last word.

    `scans` come in order of arrival.
    """
    named = ScanShelf()
    numbered = ScanShelf()
    for scan in scans:
        if side_of(scan.file)[1]:
            named.append(scan)
        if scan.inventory and not scan.moved:
            numbered.append(scan)
    by_number = (sheet for sheet in _sheets(_sheet_number, numbered) if len(sheet) <= MAX_SCANS_PER_SHEET)
    pairs = chain.from_iterable(map(_pairs_within, chain(_sheets(_sheet_name, named), by_number)))
    return np.unique(np.fromiter(pairs, np.dtype((np.uint64, 2))), axis=0)
