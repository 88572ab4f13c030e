"""A folder of scans as it is handed over: listed, with its masks and its catalogue, and nothing decoded yet."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from archive_restore.archive.folders import Folder, Listed, Span
from archive_restore.archive.locations import Location, open_folder, open_parent
from archive_restore.archive.scan_records import Scan
from archive_restore.errors import CatalogueError, RestoreError, SettingsError
from archive_restore.materials.registry import material_named
from archive_restore.readers.catalogue import DPI_RANGE, Details, read_catalogue_rows
from archive_restore.readers.file_names import is_clutter
from archive_restore.readers.mask_names import find_masks
from archive_restore.readers.mesh_references import is_library
from archive_restore.readers.meshes import MM_PER_UNIT
from archive_restore.readers.table_rows import MAX_BYTES
from archive_restore.results.export_ledger import OUTPUT_MARK, exported_files
from archive_restore.results.scan_shelf import ScansByUrl
from archive_restore.stages.cataloguing import WaitingRow, split_catalogue
from archive_restore.stages.mesh_listing import find_mesh_files

# An archive's own files, wherever it lies. Those of its manifests and verdicts are passed over as JSON.
_IN_AN_ARCHIVE = re.compile(r"(^|/)(segments|spares|damaged)/[0-9a-f]{12}-[0-9a-f]{16}/")


@dataclass(frozen=True)
class IngestOptions:
    """What the user says of a whole folder. Whatever is empty, they have not said."""

    material: str = ""
    catalogue: Location | None = None
    dpi: float | None = None
    units: str | None = None

    def __post_init__(self) -> None:
        if self.material:
            material_named(self.material)
        if self.units not in (None, *MM_PER_UNIT):
            raise SettingsError(f"the units must be one of {', '.join(MM_PER_UNIT)}")
        if self.dpi is not None and not DPI_RANGE[0] <= self.dpi <= DPI_RANGE[1]:
            raise SettingsError(f"dpi must lie between {DPI_RANGE[0]} and {DPI_RANGE[1]}, not {self.dpi:g}")


@dataclass(frozen=True)
class ScanListing:
    folder: Folder
    scans: Mapping[str, Scan]  # by URL
    companions: Mapping[str, Scan]  # masks and textures, by URL
    options: IngestOptions = field(default_factory=IngestOptions)
    details: dict[str, Details] = field(default_factory=dict)  # from the catalogue, by file
    waiting: list[WaitingRow] = field(default_factory=list)  # the catalogue's rows for files that are not here
    notices: list[str] = field(default_factory=list)  # of what was left out of the catalogue
    whole: bool = True  # whether `scans` is all that the folder holds


def _export_prefixes(files: Sequence[Listed]) -> Iterator[str]:
    for file in files:
        if file.name.rpartition("/")[2] == OUTPUT_MARK:
            yield file.name.removesuffix(OUTPUT_MARK)


def _users_files(folder: Folder) -> list[Listed]:
    """All but clutter, and the very files that an archive or an export keeps in the same folder."""
    files = folder.list()
    exported = {name for prefix in _export_prefixes(files) for name in exported_files(folder, prefix)}
    return [
        file
        for file in files
        if not (is_clutter(file.name) or file.name in exported or _IN_AN_ARCHIVE.search(file.name))
    ]


def _listed_scan(folder: Folder, file: Listed) -> Scan:
    return Scan(f"{folder.url}/{file.name}", file.name, file.size, file.stamp)


def list_scans(folder: Folder) -> ScanListing:
    files = _users_files(folder)
    attachments, textures = find_mesh_files(folder, [file.name for file in files])
    files_but_libraries = [file for file in files if not is_library(file.name)]
    masks = find_masks([file.name for file in files_but_libraries]) | textures
    companion_names = {*masks.values(), *(name for attached in attachments.values() for name in attached.values())}
    companions = {file.name: file for file in files if file.name in companion_names}

    def with_companions(scan: Scan) -> Scan:
        if scan.file in attachments:  # stamped apart from a lone texture, which is stored in another way
            scan = replace(scan, stamp=f"{scan.stamp} with", attached=attachments[scan.file])
        elif scan.file in masks:
            scan = replace(scan, mask=masks[scan.file])
        for name in scan.companions:
            scan = replace(scan, stamp=f"{scan.stamp} {companions[name].size} {companions[name].stamp}")
        return scan

    scans = (with_companions(_listed_scan(folder, file)) for file in files_but_libraries if file.name not in companions)
    return ScanListing(
        folder, ScansByUrl(scans), ScansByUrl(_listed_scan(folder, file) for file in companions.values())
    )


def read_table_file(location: Location) -> bytes:
    folder, name = open_parent(location)
    (data,) = folder.read([Span(name, 0, MAX_BYTES + 1)])
    if isinstance(data, OSError):
        raise CatalogueError(f"{location}: {data.strerror or data}")
    return data


def _refuse_if_empty(listing: ScanListing, may_be_empty: bool) -> None:
    url = listing.folder.url
    is_folder = "://" in url or Path(url).is_dir()
    if listing.scans or (may_be_empty and is_folder):
        return
    if is_folder:
        raise RestoreError(f"{url} holds no scans")
    if Path(url).exists():
        raise RestoreError(f"{url} is a file; give the folder that holds the scans")
    raise RestoreError(f"{url} does not exist")


def take_listing(location: Location, options: IngestOptions, may_be_empty: bool = False) -> ScanListing:
    """Refuses a folder with no scans, or a bad catalogue, before anything is written."""
    listing = replace(list_scans(open_folder(location)), options=options)
    _refuse_if_empty(listing, may_be_empty)
    if not options.catalogue:
        return listing
    notices: list[str] = []
    rows = read_catalogue_rows(os.fspath(options.catalogue), read_table_file(options.catalogue), notices.append)
    details, waiting = split_catalogue(rows, listing.folder.url, [scan.file for scan in listing.scans.values()])
    if waiting and not details and not may_be_empty:
        first = waiting[0].row.file
        mismatch = f"{options.catalogue}: none of its files is among the scans; the first is {first!r}"
        raise CatalogueError("\n".join([mismatch, *notices]))
    return replace(listing, details=details, waiting=waiting, notices=notices)
