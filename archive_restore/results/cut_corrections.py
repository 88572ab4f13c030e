"""What users have said of how a scan was cut. Each correction puts some of its fragments out of use, and others in."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from archive_restore.archive.scan_records import Scan
from archive_restore.archive.tables import Standing
from archive_restore.results.scan_batches import ScanBatches


class Correction(NamedTuple):
    action: str
    page: int
    points: list[list[float]]  # x and y, in the file's pixels
    out: list[int]  # fragments' ids
    kept: list[int]

    @property
    def fragments(self) -> set[int]:
        return {*self.out, *self.kept}

    def as_stored(self) -> dict[str, Any]:
        return self._asdict()


class Corrected(NamedTuple):
    """Places among the stored fragments."""

    out: dict[int, str]  # each with the action that put it out of use, or nothing if it was never put in
    kept: set[int]


def corrections_of(scan: Scan) -> list[Correction]:
    """The oldest first."""
    return [Correction(**stored) for stored in scan.corrections]


def _last_words(corrections: Iterable[Correction], stored: Collection[int]) -> dict[int, str]:
    """By id: "keep", or the action that put it out. One whose new fragments have been lost says nothing."""
    words: dict[int, str] = {}
    for correction in corrections:
        if all(fragment in stored for fragment in correction.kept):
            words |= dict.fromkeys(correction.out, correction.action)
            words |= dict.fromkeys(correction.kept, "keep")
    return words


def apply_corrections(batches: ScanBatches, scans: Iterable[Scan]) -> Corrected:
    """`scans` are those that have any."""
    fragments = batches.fragments
    added = np.flatnonzero(fragments["standing"] == Standing.ADDED).tolist()
    corrected = Corrected(out=dict.fromkeys(added, ""), kept=set())
    for scan in {scan.content: scan for scan in scans}.values():
        places = batches.fragments_of(scan.content)
        ids = fragments["id"][places].tolist()
        words = _last_words(corrections_of(scan), set(ids))
        for place, fragment in zip(places.tolist(), ids, strict=True):
            if words.get(fragment) == "keep":
                corrected.out.pop(place, None)
                corrected.kept.add(place)
            elif fragment in words:
                corrected.out[place] = words[fragment]
    return corrected
