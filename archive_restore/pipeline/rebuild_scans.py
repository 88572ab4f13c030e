"""The last resort for a damaged segment of scans that has no spare, as before format 3: build it anew."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.folders import read_files
from archive_restore.archive.inspection import Inspection, intact_rows
from archive_restore.archive.locations import open_folder
from archive_restore.archive.losses import DAMAGED, record_loss
from archive_restore.archive.scan_records import Scan, unpack_scans
from archive_restore.archive.spares import ORIGINAL_COLUMNS
from archive_restore.archive.strays import label_of_successor
from archive_restore.errors import DamageError, RestoreError
from archive_restore.models.weights import Weights
from archive_restore.pipeline.repair_scans import originals_of
from archive_restore.readers.file_names import solid_kind
from archive_restore.stages.batch_writer import BatchWriter, ScanFiles
from archive_restore.stages.read_scans import identified
from archive_restore.stages.scan_listing import list_scans


class _Remains(NamedTuple):
    """What can still be read of a segment."""

    records: list[Scan] | None
    files: list[ScanFiles]  # the scans' own, as far as they are whole
    contents: set[int] | None  # those that it stored


def _has_content(record: Scan, files: ScanFiles) -> bool:
    return identified(record, files, lambda _: False).content == record.content


def _intact_column(inspection: Inspection, name: str) -> np.ndarray | None:
    assert inspection.header
    layout = inspection.header.columns[name]
    return None if layout.chunk in inspection.damaged else layout.array(inspection.files.get(layout.chunk) or b"")


def _remains_by_header(inspection: Inspection) -> _Remains:
    assert inspection.header
    rows: dict[str, dict[int, bytes]] = defaultdict(dict)
    for name, layout in inspection.header.columns.items():
        if name in ORIGINAL_COLUMNS:
            rows[name] = intact_rows(layout, inspection.files.get(layout.chunk))
    files = [
        ScanFiles(rows["solids"].get(row) or data, rows["mask_files"].get(row) or rows["textures"].get(row) or None)
        for row, data in rows["files"].items()
        if data
    ]
    records = _intact_column(inspection, "scans")
    contents = _intact_column(inspection, "contents")
    return _Remains(
        records=None if records is None else unpack_scans(records),
        files=files,
        contents=None if contents is None else set(contents["content"].tolist()),
    )


def _remains_without_header(raw: Mapping[str, bytes]) -> _Remains:
    """The files lie end to end in the order of their records, so each record's size and content show where."""
    try:
        records = unpack_scans(np.frombuffer(raw["scans/c/0"], np.uint8))
    except (KeyError, ValueError, TypeError):
        return _Remains(None, [], None)
    files = []
    starts = {"files": 0, "solids": 0}
    for record in (record for record in records if not record.reason):
        column = "solids" if solid_kind(record.file) else "files"
        found = ScanFiles(raw.get(f"{column}/c/0", b"")[starts[column] : starts[column] + record.size], None)
        if record.companions or _has_content(record, found):  # a content includes them, so it is checked later
            files.append(found)
            starts[column] += record.size
    return _Remains(records, files, None)


class _Elsewhere(NamedTuple):
    """The contents that the archive's other segments of scans name, and those that they store."""

    named: set[int]
    stored: set[int]


def _elsewhere(archive: Archive, own_key: str) -> _Elsewhere:
    found = _Elsewhere(set(), set())
    for key in archive.under("scans").keys() - {own_key}:
        with suppress(DamageError):
            (records,) = archive.segments.read([archive.segment(key)], "scans")
            (contents,) = archive.segments.read([archive.segment(key)], "contents")
            found.named.update(record.content for record in unpack_scans(records))
            found.stored.update(contents["content"].tolist())
    return found


def _new_records(kept: Sequence[ScanFiles], original_folder: str, refuge: str, named: set[int]) -> list[Scan]:
    """For files whose list is lost. One that no longer lies in its folder is named by its checksum."""
    by_checksum = {hashlib.sha256(files.data).hexdigest(): files for files in kept}
    sizes = {len(files.data) for files in kept}
    listed: list[Scan] = []
    with suppress(RestoreError):
        listed = [scan for scan in list_scans(open_folder(original_folder)).scans.values() if scan.size in sizes]
    in_folder = [identified(scan, files, lambda _: False) for scan, files in originals_of(listed)]
    records = [replace(record, change="read") for record in in_folder if record.sha256 in by_checksum]
    for sha256 in sorted(by_checksum.keys() - {record.sha256 for record in records}):
        files = by_checksum[sha256]
        record = identified(Scan(f"{refuge}/{sha256}", sha256, len(files.data), ""), files, lambda _: False)
        records.append(replace(record, change="read", moved=record.content in named))
    return records


def _files_of(record: Scan, kept: Sequence[ScanFiles], records: Sequence[Scan]) -> ScanFiles | None:
    """Before format 3, a mask file was not kept, so it must come from its folder."""
    stored = [files for files in kept if len(files.data) == record.size]
    originals = [files for _, files in originals_of([other for other in records if other.content == record.content])]
    mixed = [ScanFiles(files.data, original.companion) for files in stored for original in originals]
    return next((files for files in [*stored, *originals, *mixed] if _has_content(record, files)), None)


def _raw_files(archive: Archive, segment_name: str) -> dict[str, bytes]:
    """By their paths in the segment."""
    prefix = f"segments/{segment_name}"
    names = [file.name for file in archive.folder.list(prefix)]
    found = zip(names, read_files(archive.folder, names), strict=True)
    return {name.removeprefix(f"{prefix}/"): data for name, data in found if data}


def rebuild(archive: Archive, key: str, inspection: Inspection, weights: Weights) -> bool:
    """Says whether all of the segment came back. If not, its remains are first copied to `damaged/`, with a note."""
    name = inspection.segment.name
    entry = archive.entries[key]
    raw = _raw_files(archive, name)
    remains = _remains_by_header(inspection) if inspection.header else _remains_without_header(raw)
    elsewhere = _elsewhere(archive, key)
    losses = []
    records = remains.records
    if records is None:
        refuge = f"{archive.folder.url}/{DAMAGED}/{name}"
        records = _new_records(remains.files, entry.metadata.get("folder", ""), refuge, elsewhere.named)
        losses.append(
            f"its list of scans is lost. {len(remains.files)} are back in use from their stored files, but give "
            "its catalogue, options and withdrawals again"
        )

    writer = BatchWriter()
    wanted = {record.content: record for record in records if not record.reason and not record.erased}
    for content, record in wanted.items():
        was_never_here = remains.records and remains.contents is not None and content not in remains.contents
        if content in elsewhere.stored or was_never_here:
            continue
        if files := _files_of(record, remains.files, records):
            writer.add(record, files, weights)
        else:
            losses.append(f"the scan {record.file} ({record.name}) is lost: ingest it again")
    if losses:
        record_loss(archive.folder, name, f"{inspection.describe(inspection.damaged[0])}: {'; '.join(losses)}", raw)

    label = label_of_successor(entry, key, f"scans/{name}-rebuilt")
    archive.commit_lasting(archive.segments.write(writer.columns(records), label), label)
    archive.segments.discard(inspection.segment)
    return not losses
