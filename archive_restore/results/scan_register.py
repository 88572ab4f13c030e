"""The register of scans: what all the records, taken in order, say of each scan and each path."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from archive_restore.archive.migrations import displaced_record
from archive_restore.archive.scan_records import Scan
from archive_restore.readers.file_names import side_of
from archive_restore.results.scan_sides import stated_side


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
    if earlier.rescan and earlier.url != scan.url and earlier.rescan != content_there:
        return replace(scan, superseded=True, rescan=earlier.rescan)
    return scan


def distinct(scans: Iterable[Scan]) -> list[Scan]:
    """The same file in a folder that has been mounted at two places counts once, by its later record."""
    return list({(scan.content, scan.file): scan for scan in scans}.values())


class ScanRegister:
    def __init__(self, batches: Iterable[tuple[str, list[Scan]]]) -> None:
        """`batches` are keys with their records, the oldest revision first."""
        self.records: dict[tuple[str, int], Scan] = {}  # by URL and content, the latest last
        self.rejected: dict[str, Scan] = {}  # by URL. A rejected file takes no scan's place
        self.last_key: dict[str, str] = {}  # of the batch that last spoke of each URL
        self._content_at: dict[str, int] = {}  # of the scan that was last found at each URL
        self._latest: dict[int, Scan] = {}  # by content
        for key, scans in batches:
            for scan in scans:
                self._take(scan)
                self.last_key[scan.url] = key

    def _take(self, scan: Scan) -> None:
        if not scan.change and (displaced := displaced_record(self.scan_at(scan.url), scan)):
            self.records[displaced.url, displaced.content] = displaced
        if scan.reason and not scan.moved:
            self.rejected[scan.url] = scan
        elif scan.reason:
            self.rejected.pop(scan.url, None)
        else:
            self._take_accepted(scan)

    def _take_accepted(self, scan: Scan) -> None:
        own = self.records.pop((scan.url, scan.content), None)
        earlier = own if own and not own.moved else self._latest.get(scan.content)
        if scan.change == "read" and earlier:
            scan = _read_again(scan, earlier, self._content_at.get(scan.url))
        if scan.change != "amended":
            self.rejected.pop(scan.url, None)
            self._content_at[scan.url] = scan.content
        self.records[scan.url, scan.content] = scan
        if not scan.moved:
            self._latest[scan.content] = scan

    def scan_at(self, url: str) -> Scan | None:
        """The scan that was last found there."""
        return self.records.get((url, self._content_at.get(url, 0)))

    def file_at(self, url: str) -> Scan | None:
        """The record of whatever was last found there, even if that was rejected."""
        return self.rejected.get(url) or self.scan_at(url)

    def is_displaced(self, scan: Scan) -> bool:
        """Whether another scan has been found at its path since."""
        return self._content_at.get(scan.url) != scan.content

    @cached_property
    def by_content(self) -> dict[int, list[Scan]]:
        """Each scan's records, with those of the paths that it has left."""
        found = defaultdict(list)
        for scan in self.records.values():
            found[scan.content].append(scan)
        return dict(found)

    @cached_property
    def present(self) -> list[Scan]:
        """Every scan, in whatever state, under each name that it has not left."""
        return distinct(scan for scan in self.records.values() if not scan.moved)

    @cached_property
    def erased(self) -> set[int]:
        return {scan.content for scan in self.records.values() if scan.erased and not scan.moved}

    @property
    def set_aside(self) -> list[Scan]:
        """The rejected files that the user has not withdrawn."""
        return [scan for scan in self.rejected.values() if not scan.withdrawn]
