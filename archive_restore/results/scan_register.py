"""The register of scans: what all the records, taken in order, say of each scan and each path.

The records lie on a shelf. In memory is only a small row for each, from which it follows which of them count.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from archive_restore.archive.migrations import displaced_record
from archive_restore.archive.scan_records import Scan
from archive_restore.readers.file_names import side_of
from archive_restore.results.key_index import KeyIndex, key_number, last_of_each
from archive_restore.results.scan_shelf import ScanGroups, ScanShelf
from archive_restore.results.scan_sides import stated_side

_ROW = np.dtype(
    [
        ("path", "<u8"),  # the `key_number` of its URL
        ("file", "<u8"),  # and of its name
        ("content", "<u8"),
        ("change", "S1"),  # its first letter
        ("accepted", "?"),
        ("moved", "?"),
        ("in_use", "?"),
        ("erased", "?"),
        ("stated", "?"),  # the user has given its resolution or its material
        ("corrected", "?"),
    ]
)


def _row_of(scan: Scan) -> tuple[int | str, ...]:
    names = key_number(scan.url), key_number(scan.file)
    is_stated = bool(scan.dpi or scan.material)
    state = not scan.reason, scan.moved, scan.in_use, scan.erased
    return *names, scan.content, scan.change[:1], *state, is_stated, bool(scan.corrections)


def _last(rows: np.ndarray) -> int | None:
    return int(rows[-1]) if len(rows) else None


def with_details_of(scan: Scan, earlier: Scan) -> Scan:
    """A scan with what the user said of an earlier record of it, wherever they have said nothing since."""
    scan = replace(scan, material=scan.material or earlier.material)
    if scan.catalogued:
        return scan
    side = earlier.side if side_of(scan.file)[1] else stated_side(earlier)  # its old name may have told the side
    return replace(scan, inventory=earlier.inventory, side=side, dpi=scan.dpi or earlier.dpi, columns=earlier.columns)


def _read_again(scan: Scan, earlier: Scan, content_there: int | None) -> Scan:
    """A known scan stays as it was, wherever it turns up; but put back over its own rescan, it is in use again."""
    scan = replace(with_details_of(scan, earlier), withdrawn=earlier.withdrawn, erased=earlier.erased)
    scan = replace(scan, corrections=earlier.corrections)
    if earlier.rescan and earlier.url != scan.url and earlier.rescan != content_there:
        return replace(scan, superseded=True, rescan=earlier.rescan)
    return scan


def distinct(scans: Iterable[Scan]) -> list[Scan]:
    """The same file in a folder that has been mounted at two places counts once, by its later record."""
    return list({(scan.content, scan.file): scan for scan in scans}.values())


class _History:
    """Every record that was ever stored, the oldest first."""

    def __init__(self, batches: Iterable[tuple[str, list[Scan]]]) -> None:
        self.keys: list[str] = []
        self.scans = ScanShelf()
        self.batch_ends: list[int] = []
        self.rows = np.fromiter(map(_row_of, self._shelved(batches)), _ROW)
        # These records say that a scan has been found at their path.
        self.is_arrival = self.rows["accepted"] & (self.rows["change"] != b"a")
        self._at_path = KeyIndex(self.rows["path"])
        self._of_content = KeyIndex(self.rows["content"])

    def _shelved(self, batches: Iterable[tuple[str, list[Scan]]]) -> Iterator[Scan]:
        for key, scans in batches:
            for scan in scans:
                self.scans.append(scan)
                yield scan
            self.keys.append(key)
            self.batch_ends.append(len(self.scans))

    def settle(self) -> None:
        """Rewrites the records that depend on others, in order."""
        rows = self.rows
        displaces = (rows["change"] == b"") & _follows_another(rows["path"])
        inherits = (rows["change"] == b"r") & rows["accepted"] & _follows_another(rows["content"])
        for row in map(int, np.flatnonzero(displaces | inherits)):
            if displaces[row]:
                self._displace(row)
            else:
                self._inherit(row)

    def _rewrite(self, row: int, scan: Scan) -> None:
        self.scans[row] = scan
        self.rows[row] = _row_of(scan)

    def _content_before(self, row: int, url: str) -> int | None:
        """Of the scan that had last been found there."""
        there = self._at_path.rows_of(url)
        arrival = _last(there[(there < row) & self.is_arrival[there]])
        return None if arrival is None else int(self.rows["content"][arrival])

    def _records_before(self, row: int, content: int) -> np.ndarray:
        records = self._of_content.rows_of(content)
        return records[(records < row) & self.rows["accepted"][records]]

    def _last_at(self, url: str, records: np.ndarray) -> int | None:
        return _last(records[self.rows["path"][records] == np.uint64(key_number(url))])

    def _displace(self, row: int) -> None:
        scan = self.scans[row]
        content = self._content_before(row, scan.url)
        earlier = None if content is None else self._last_at(scan.url, self._records_before(row, content))
        if earlier is not None and (displaced := displaced_record(self.scans[earlier], scan)):
            self._rewrite(earlier, displaced)

    def _inherit(self, row: int) -> None:
        """From the scan's record at this path, unless it had left that; or else from its latest anywhere."""
        scan = self.scans[row]
        records = self._records_before(row, scan.content)
        earlier = self._last_at(scan.url, records)
        if earlier is None or self.rows["moved"][earlier]:
            earlier = _last(records[~self.rows["moved"][records]])
        if earlier is not None:
            self._rewrite(row, _read_again(scan, self.scans[earlier], self._content_before(row, scan.url)))


def _follows_another(keys: np.ndarray) -> np.ndarray:
    """Which rows have the key of an earlier one."""
    follows = np.ones(len(keys), bool)
    follows[np.unique(keys, return_index=True)[1]] = False
    return follows


class ScanRegister:
    """Its masks are over `contents`, which has a place for every record that was ever stored."""

    def __init__(self, batches: Iterable[tuple[str, list[Scan]]]) -> None:
        """`batches` are keys with their records, the oldest revision first."""
        history = _History(batches)
        history.settle()
        rows = history.rows
        self._scans = history.scans
        self._keys = history.keys
        self._batch_ends = history.batch_ends
        self._paths = rows["path"].copy()
        self.contents = rows["content"].copy()

        self._counts = last_of_each(rows["accepted"], self._paths, self.contents)
        is_here = self._counts & ~rows["moved"]
        self.is_present = last_of_each(is_here, self.contents, rows["file"])
        self.is_stated = rows["stated"].copy()
        self.is_corrected = self.is_present & rows["corrected"]
        self.is_in_use = last_of_each(self._counts & rows["in_use"], self.contents, rows["file"])
        self.erased: set[int] = set(self.contents[is_here & rows["erased"]].tolist())

        last_arrivals = last_of_each(history.is_arrival, self._paths)
        self._is_at_its_path = self._counts & self._restates(last_arrivals)
        last_findings = last_of_each(history.is_arrival | ~rows["accepted"], self._paths)
        self._is_rejected = last_findings & ~rows["accepted"] & ~rows["moved"]  # it takes no scan's place

    def _restates(self, arrivals: np.ndarray) -> np.ndarray:
        """Which records have the path and the content of one of the `arrivals`, of which a path has at most one."""
        paths, numbers = np.unique(self._paths, return_inverse=True)
        content_at = np.zeros(len(paths), np.uint64)
        content_at[numbers[arrivals]] = self.contents[arrivals]
        return content_at[numbers] == self.contents

    @cached_property
    def _at_path(self) -> KeyIndex:
        return KeyIndex(self._paths)

    def _one_at(self, url: str, chosen: np.ndarray) -> Scan | None:
        there = self._at_path.rows_of(url)
        row = _last(there[chosen[there]])
        return None if row is None else self._scans[row]

    def scan_at(self, url: str) -> Scan | None:
        """The scan that was last found there."""
        return self._one_at(url, self._is_at_its_path)

    def file_at(self, url: str) -> Scan | None:
        """The record of whatever was last found there, even if that was rejected."""
        return self._one_at(url, self._is_rejected) or self.scan_at(url)

    def last_key(self, url: str) -> str:
        """Of the batch that last spoke of a URL; empty if none has."""
        row = _last(self._at_path.rows_of(url))
        return "" if row is None else self._keys[bisect_right(self._batch_ends, row)]

    def is_displaced(self, scan: Scan) -> bool:
        """Whether another scan has been found at its path since."""
        there = self.scan_at(scan.url)
        return there is None or there.content != scan.content

    def chosen(self, mask: np.ndarray) -> ScanShelf:
        return self._scans[mask]

    @property
    def records(self) -> ScanShelf:
        """The latest for each URL and content, the latest last."""
        return self._scans[self._counts]

    @property
    def displaced(self) -> ScanShelf:
        """The records at whose paths another scan has been found since."""
        return self._scans[self._counts & ~self._is_at_its_path]

    @cached_property
    def by_content(self) -> ScanGroups:
        """Each scan's records, with those of the paths that it has left."""
        return ScanGroups(self.records, self.contents[self._counts])

    @property
    def present(self) -> ScanShelf:
        """Every scan, in whatever state, under each name that it has not left. They are `distinct`."""
        return self._scans[self.is_present]

    @property
    def rejected(self) -> ScanShelf:
        """The files that were rejected when their paths were last read."""
        return self._scans[self._is_rejected]

    @property
    def set_aside(self) -> list[Scan]:
        """The rejected files that the user has not withdrawn."""
        return [scan for scan in self.rejected if not scan.withdrawn]
