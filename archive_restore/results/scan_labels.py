"""What to call a scan in front of a person: its file's name, and more only where two different scans share that."""

from __future__ import annotations

from collections.abc import Iterable

from archive_restore.archive.scan_records import Scan
from archive_restore.results.scan_shelf import ScanShelf, grouped_by


def _identity(scan: Scan) -> str:
    """Copies of a scan are the same scan. A file that was never read is known only by where it lay."""
    return scan.name or scan.url


def _box_and_file(scan: Scan) -> str:
    return f"{scan.box}/{scan.file}"


def _any_other(namesakes: Iterable[Scan], scan: Scan) -> bool:
    return any(_identity(other) != _identity(scan) for other in namesakes)


class ScanLabels:
    def __init__(self, scans: Iterable[Scan]) -> None:
        shelf = ScanShelf(scans)
        self._with_file = grouped_by(lambda scan: scan.file, shelf)
        self._with_box_and_file = grouped_by(_box_and_file, shelf)

    def file(self, scan: Scan) -> str:
        """Such as `0001.png`; or `0001.png [box 7]`; or, if boxes do not tell them apart either, with the scan's id."""
        if not _any_other(self._with_file.each(scan.file), scan):
            return scan.file
        if scan.name and _any_other(self._with_box_and_file.each(_box_and_file(scan)), scan):
            return f"{scan.file} [{scan.name}]"
        return f"{scan.file} [{scan.box}]"

    def title(self, scan: Scan) -> str:
        """Its inventory number, if it has one."""
        return scan.inventory or self.file(scan)
