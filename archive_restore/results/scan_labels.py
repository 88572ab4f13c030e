"""What to call a scan in front of a person: its file's name, and more only where two different scans share that."""

from __future__ import annotations

from collections.abc import Iterable

from archive_restore.archive.scan_records import Scan
from archive_restore.results.scan_shelf import ScanShelf, grouped_by


def _identity(scan: Scan) -> str:
    """Copies of a scan are the same scan. A file that was never read is known only by where it lay."""
    return scan.name or scan.url


class ScanLabels:
    def __init__(self, scans: Iterable[Scan]) -> None:
        self._with_file = grouped_by(lambda scan: scan.file, ScanShelf(scans))

    def file(self, scan: Scan) -> str:
        """Such as `0001.png`; or `0001.png [box 7]`; or, if boxes do not tell them apart either, with the scan's id."""
        namesakes = [other for other in self._with_file[scan.file] if _identity(other) != _identity(scan)]
        if not namesakes:
            return scan.file
        if scan.name and any(other.box == scan.box for other in namesakes):
            return f"{scan.file} [{scan.name}]"
        return f"{scan.file} [{scan.box}]"

    def title(self, scan: Scan) -> str:
        """Its inventory number, if it has one."""
        return scan.inventory or self.file(scan)
