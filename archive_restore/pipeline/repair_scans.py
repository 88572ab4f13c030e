"""Repairs a segment of scans where its spare cannot: from the user's files, wherever they have ever lain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from archive_restore.archive.inspection import Inspection, fits_row, intact_rows
from archive_restore.archive.locations import open_folder
from archive_restore.archive.scan_records import Scan
from archive_restore.archive.segment_files import ColumnLayout
from archive_restore.archive.spares import ORIGINAL_COLUMNS
from archive_restore.errors import RestoreError
from archive_restore.readers.file_names import solid_kind
from archive_restore.results.scan_register import ScanRegister
from archive_restore.stages.batch_writer import ScanFiles, fronts_of_solid
from archive_restore.stages.read_scans import fetch_files, files_of


def originals_of(records: Sequence[Scan]) -> Iterator[tuple[Scan, ScanFiles]]:
    """What lies at each path that a scan has ever had, the latest first."""
    for scan in reversed(records):
        with suppress(RestoreError, OSError):
            yield scan, files_of(scan, fetch_files(open_folder(scan.folder), [scan]))


def _from_originals(records: Sequence[Scan], column: str, layout: ColumnLayout, row: int) -> bytes | None:
    for scan, files in originals_of(records):
        candidates = [files.data, files.companion or b""]
        if column == "files" and solid_kind(scan.file):
            with suppress(RestoreError):
                candidates.append(fronts_of_solid(scan, files)[0])
        for data in candidates:
            if fits_row(layout, row, data):
                return data
    return None


def _lost(records: Sequence[Scan]) -> str:
    scan = records[-1]
    return (
        f"the scan {scan.file} ({scan.name}) is lost. Put its file back in {scan.folder}, or ingest it from where it "
        f"is now, and verify again; or give it up with `remove --erase {scan.name}`"
    )


def mend_from_originals(inspection: Inspection, register: ScanRegister) -> list[str]:
    """Puts back each damaged row of the scans' own files. Returns a message for each scan that is lost."""
    assert inspection.header
    columns = inspection.header.columns
    contents = columns["contents"].array(inspection.files.get(columns["contents"].chunk) or b"")["content"].tolist()
    lost = []
    for column in (name for name in ORIGINAL_COLUMNS if name in columns and columns[name].chunk in inspection.damaged):
        layout = columns[column]
        fault = inspection.describe(layout.chunk)
        intact = intact_rows(layout, inspection.files[layout.chunk])
        wanted = {row: register.by_content[content] for row, content in enumerate(contents) if row not in intact}
        found = {row: _from_originals(records, column, layout, row) for row, records in wanted.items()}
        if any(found.values()) or not wanted:
            inspection.mend_rows(layout, {row: data for row, data in found.items() if data})
        lost += [f"{fault}: {_lost(wanted[row])}" for row, data in found.items() if not data and wanted[row]]
    return lost
