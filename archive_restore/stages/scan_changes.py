"""Compares a listing with the register: which files to read, which records to amend, and which paths were left."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from archive_restore.archive.archive import digest
from archive_restore.archive.locations import open_folder
from archive_restore.archive.scan_records import Scan, pack_scans
from archive_restore.archive.segment_files import Label
from archive_restore.errors import StorageError
from archive_restore.readers.file_names import solid_kind
from archive_restore.results.inventory import Inventory
from archive_restore.results.scan_register import ScanRegister, with_details_of
from archive_restore.stages.batch_writer import BatchWriter
from archive_restore.stages.scan_listing import ScanListing


@dataclass
class Changes:
    to_read: list[Scan] = field(default_factory=list)
    amended: list[Scan] = field(default_factory=list)


def label_for(register: ScanRegister, label: Label, records: Sequence[Scan]) -> Label:
    """Its key names these very changes, so two writers that make the same ones store them once."""
    before = [register.last_key.get(record.url, "") for record in records]
    return label._replace(key=f"scans/{digest(pack_scans(records), before)}")


def store_records(inventory: Inventory, records: Sequence[Scan]) -> None:
    """Stores records that come with no file."""
    archive = inventory.archive
    label = label_for(inventory.register, archive.label(""), records)
    archive.commit_lasting(archive.segments.write(BatchWriter().columns(records), label), label)


def amend(inventory: Inventory, records: Sequence[Scan]) -> Inventory:
    """Returns the inventory as it is afterwards."""
    if records:
        store_records(inventory, [replace(record, change="amended") for record in records])
    return inventory.current()


def as_stated(scan: Scan, listing: ScanListing) -> Scan:
    """A record with what the options and the catalogue say. What was said before stands until they say otherwise."""
    options = listing.options
    units = (options.units or scan.units) if solid_kind(scan.file) else ""
    scan = replace(scan, material=options.material or scan.material, dpi=options.dpi or scan.dpi, units=units)
    details = listing.details.get(scan.file)
    if not details:
        return scan
    dpi = details.dpi or options.dpi or 0
    return replace(scan, inventory=details.inventory, side=details.side, dpi=dpi, columns=details.columns)


def _is_unchanged(last: Scan, listed: Scan, units: str | None, inventory: Inventory) -> bool:
    same_file = bool(last.stamp) and (last.size, last.stamp) == (listed.size, listed.stamp)
    same_units = not solid_kind(listed.file) or units in (None, last.units)
    accounted_for = bool(last.reason) or last.erased or last.content in inventory.batches.held
    return same_file and same_units and accounted_for and not last.moved


def _to_read(listed: Scan, last: Scan | None) -> Scan:
    """A file that was rejected has been catalogued for the day that it is whole. Any other may be a new scan."""
    if last and last.reason:
        listed = with_details_of(listed, last)
    return replace(listed, units=last.units if last else "", change="read")


def _no_longer_scans(register: ScanRegister, listing: ScanListing) -> Iterator[Scan]:
    """Rejected files that have been cleared away, and files that have turned out to be masks or textures."""
    for url, rejected in register.rejected.items():
        if url.startswith(f"{listing.folder.url}/") and url not in listing.scans:
            yield replace(rejected, moved=True)
    for url in sorted(listing.companions):
        scan = register.scan_at(url)
        if scan and not scan.superseded:
            yield replace(scan, stamp="", superseded=True)


def find_changes(inventory: Inventory, listing: ScanListing) -> Changes:
    changes = Changes()
    for url, listed in listing.scans.items():
        last = inventory.register.file_at(url)
        if not last or not _is_unchanged(last, listed, listing.options.units, inventory):
            changes.to_read.append(_to_read(listed, last))
            continue
        stated = as_stated(replace(last, file=listed.file, mask=listed.mask), listing)
        if stated != last:
            changes.amended.append(stated)
    if listing.whole:
        changes.amended += _no_longer_scans(inventory.register, listing)
    return changes


def paths_left(register: ScanRegister, listing: ScanListing, just_read: Collection[str]) -> list[Scan]:
    """The records of the listed scans at other paths where they lie no more, marked as moved."""

    @cache
    def files_in(folder: str) -> set[str] | None:
        """None if there is no telling. An ingest from a disk contacts no server."""
        if "://" in folder and "://" not in listing.folder.url:
            return None
        try:
            return {file.name for file in open_folder(folder).list()}
        except StorageError:
            return None

    def has_left(other: Scan, here: Scan) -> bool:
        if register.is_displaced(other):
            return True
        if other.url in listing.scans:
            return False
        files = files_in(other.folder)
        return here.url in just_read if files is None else other.file not in files

    left: dict[tuple[str, int], Scan] = {}
    for url in listing.scans:
        here = register.file_at(url)
        if here and not here.reason:
            others = (other for other in register.by_content[here.content] if other.url != url and not other.moved)
            left |= {(other.url, other.content): other for other in others if has_left(other, here)}
    return [replace(other, moved=True) for other in left.values()]
