"""A folder of scans as it is handed over: listed, with its masks and its catalogue, and nothing decoded yet."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from archive_restore.archive.folders import Folder, Listed, Span, open_folder
from archive_restore.archive.manifests import manifest_name
from archive_restore.archive.tables import Scan
from archive_restore.errors import CatalogueError, RestoreError, SettingsError
from archive_restore.readers.catalogue import DPI_RANGE, Details, read_catalogue
from archive_restore.readers.file_names import find_masks, find_textures, is_clutter, solid_kind
from archive_restore.readers.meshes import MM_PER_UNIT
from archive_restore.readers.spreadsheets import MAX_BYTES
from archive_restore.settings import MATERIALS

OUTPUT_MARK = ".archive-restore"  # `export` leaves this in its folder, whose pictures are no scans


@dataclass(frozen=True)
class Delivery:
    folder: Folder
    scans: dict[str, Scan]  # by URL
    masks: set[str] = field(default_factory=set)  # URLs, of textures too
    details: dict[str, Details] = field(default_factory=dict)  # by file
    dpi: float = 0
    material: str = ""
    units: str = ""
    not_found: list[str] = field(default_factory=list)
    whole: bool = True  # whether `scans` is all that the folder holds

    def update(self, last: Scan, listed: Scan) -> Scan:
        """A scan's record as of this delivery. What an earlier catalogue said stands until another lists the file."""
        scan = replace(
            last, file=listed.file, size=listed.size, stamp=listed.stamp, mask=listed.mask, dpi=self.dpi or last.dpi
        )
        units = (self.units or last.units) if solid_kind(listed.file) else ""
        scan = replace(scan, material=self.material or last.material, units=units)
        if details := self.details.get(listed.file):
            scan = replace(replace(scan, **vars(details)), dpi=details.dpi or self.dpi)
        return scan


def _files(folder: Folder) -> dict[str, Listed]:
    """What is neither clutter, nor part of an archive or an export kept in the same folder."""
    files, marks = folder.list(), (manifest_name(0), OUTPUT_MARK)
    if any(file.name in marks for file in files):
        raise RestoreError(f"{folder.url} is an archive or an output folder: give the scans a folder of their own")
    ours = tuple(file.name.removesuffix(mark) for file in files for mark in marks if file.name.endswith(f"/{mark}"))
    return {file.name: file for file in files if not is_clutter(file.name) and not file.name.startswith(ours)}


def list_delivery(folder: Folder) -> Delivery:
    files = _files(folder)
    masks, scans = find_masks(list(files)) | find_textures(list(files)), {}
    for name in sorted(files.keys() - masks.values()):
        _, size, stamp = files[name]
        stamp += f" {files[masks[name]].size} {files[masks[name]].stamp}" if name in masks else ""
        scans[f"{folder.url}/{name}"] = Scan(f"{folder.url}/{name}", name, size, stamp, mask=masks.get(name, ""))
    return Delivery(folder, scans, {f"{folder.url}/{name}" for name in masks.values()})


def read_file(location: str | os.PathLike[str]) -> bytes:
    """A table, on disk or on S3."""
    folder, _, name = open_folder(location).url.rpartition("/")
    if isinstance(data := open_folder(folder or "/").read([Span(name, 0, MAX_BYTES + 1)])[0], OSError):
        raise CatalogueError(f"{location}: {data.strerror or data}")
    return data


def take_delivery(
    location: str | os.PathLike[str],
    catalogue: str | os.PathLike[str] | None,
    dpi: float | None,
    material: str,
    units: str | None,
    may_be_empty: bool = False,
) -> Delivery:
    """Refuses a folder with no scans, or a bad catalogue, before anything is written."""
    if material not in ("", *MATERIALS) or units not in (None, *MM_PER_UNIT):
        raise SettingsError(
            f"the material must be auto, {', '.join(MATERIALS)}, and the units {', '.join(MM_PER_UNIT)}"
        )
    if dpi is not None and not DPI_RANGE[0] <= dpi <= DPI_RANGE[1]:
        raise SettingsError(f"dpi must lie between {DPI_RANGE[0]} and {DPI_RANGE[1]}, not {dpi:g}")
    delivery = replace(list_delivery(open_folder(location)), dpi=dpi or 0, material=material, units=units or "")
    path = Path(url := delivery.folder.url)
    if not delivery.scans and not (may_be_empty and ("://" in url or path.is_dir())):
        cause = "is a file; give the folder that holds the scans" if path.is_file() else "holds no scans"
        raise RestoreError(f"{url} {cause if '://' in url or path.exists() else 'does not exist'}")
    if not catalogue:
        return delivery
    files = [scan.file for scan in delivery.scans.values()]
    details, not_found = read_catalogue(os.fspath(catalogue), read_file(catalogue), files)
    if not_found and not details and not may_be_empty:
        raise CatalogueError(f"{catalogue}: none of its files is among the scans; the first is {not_found[0]!r}")
    return replace(delivery, details=details, not_found=not_found)
