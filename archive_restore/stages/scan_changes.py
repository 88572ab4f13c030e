"""Compares a listing with the register: which files to read, which records to amend, and which paths were left."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from archive_restore.archive.archive import digest
from archive_restore.archive.locations import open_folder
from archive_restore.archive.scan_records import Scan, pack_scans
from archive_restore.archive.segment_files import Label
from archive_restore.errors import ArchiveError, StorageError
from archive_restore.readers.file_names import solid_kind
from archive_restore.results.inventory import Inventory
from archive_restore.results.scan_register import ScanRegister, with_details_of
from archive_restore.results.scan_shelf import ScansByUrl, ScanShelf, grouped_by
from archive_restore.stages.batch_writer import BatchWriter
from archive_restore.stages.scan_listing import ScanListing


@dataclass
class Changes:
    to_read: Mapping[str, Scan]  # by URL
    amended: list[Scan]


def label_for(register: ScanRegister, label: Label, records: Sequence[Scan]) -> Label:
    """Its key names these very changes, so two writers that make the same ones store them once."""
    before = [register.last_key(record.url) for record in records]
    return label._replace(key=f"scans/{digest(pack_scans(records), before)}")


def store_records(inventory: Inventory, records: Sequence[Scan], writer: BatchWriter | None = None) -> None:
    """Stores records, with whatever the writer holds."""
    archive = inventory.archive
    label = label_for(inventory.register, archive.label(""), records)
    segment = archive.segments.write((writer or BatchWriter()).columns(records), label)

    def nobody_came_between() -> bool:
        seen = inventory.register.last_key
        now = inventory.current().register.last_key
        return all(now(record.url) in (seen(record.url), label.key) for record in records)

    if not archive.commit_lasting(segment, label, nobody_came_between):
        raise ArchiveError(f"{archive.folder.url}: another job changed the same scans meanwhile; run the command again")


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
    stays_rejected = bool(last.reason and last.change)  # earlier releases read fewer formats
    accounted_for = stays_rejected or last.erased or last.content in inventory.batches.held
    return same_file and same_units and accounted_for and not last.moved


def _to_read(listed: Scan, last: Scan | None, same_box: bool) -> Scan:
    """A file that was rejected has been catalogued for the day that it is whole. Any other may be a new scan."""
    if last and last.reason and same_box:
        listed = with_details_of(listed, last)
    if last and last.own_stamp == listed.own_stamp:  # only its texture has changed
        listed = replace(listed, units=last.units)
    return replace(listed, change="read")


def _cleared_away(register: ScanRegister, listing: ScanListing) -> Iterator[Scan]:
    """Rejected files that are there no more."""
    for rejected in register.rejected:
        if rejected.url.startswith(f"{listing.folder.url}/") and rejected.url not in listing.scans:
            yield replace(rejected, moved=True)


def _found_to_be_companions(register: ScanRegister, listing: ScanListing) -> Iterator[Scan]:
    """Files that were taken for scans, and have turned out to be masks or textures."""
    for url, file in listing.companions.items():
        scan = register.scan_at(url)
        if scan and not scan.superseded and scan.own_stamp == (file.size, file.stamp):
            yield replace(scan, stamp="", superseded=True)


def find_changes(inventory: Inventory, listing: ScanListing) -> Changes:
    register = inventory.register
    amended = []
    changed = ScanShelf()
    any_was_whole = False
    any_is_still_whole = False
    for url, listed in listing.scans.items():
        last = register.file_at(url)
        was_whole = last is not None and not last.reason
        any_was_whole |= was_whole
        if not last or not _is_unchanged(last, listed, listing.options.units, inventory):
            changed.append(listed)
            continue
        any_is_still_whole |= was_whole
        stated = as_stated(replace(last, file=listed.file, mask=listed.mask, attached=listed.attached), listing)
        if stated != last:
            amended.append(stated)

    # Where every file that was whole has changed too, this may be the next box at the same mount point.
    same_box = any_is_still_whole or not any_was_whole
    to_read = ScansByUrl(_to_read(listed, register.file_at(listed.url), same_box) for listed in changed)

    amended += _found_to_be_companions(register, listing)
    if listing.whole:
        amended += _cleared_away(register, listing)
    return Changes(to_read, amended)


def paths_left(register: ScanRegister, listing: ScanListing, just_read: Container[str]) -> list[Scan]:
    """The records of the listed scans at other paths where they lie no more, marked as moved.

    A file that has moved and gained a mask at once brings its earlier record along, for the new one to supersede.
    """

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

    cuts = grouped_by(lambda scan: scan.sha256, register.records)

    left: dict[tuple[str, int], Scan] = {}
    brought_along = []
    for url in listing.scans:
        here = register.file_at(url)
        if not here or here.reason:
            continue
        same_file = [cut for cut in cuts[here.sha256] if not cut.superseded] if here.sha256 else []
        for other in [*register.by_content[here.content], *same_file]:
            if other.url == url or other.moved or (other.url, other.content) in left or not has_left(other, here):
                continue
            left[other.url, other.content] = replace(other, moved=True)
            if other.content != here.content:
                brought_along.append(replace(other, url=url, file=here.file))
    return [*left.values(), *brought_along]
