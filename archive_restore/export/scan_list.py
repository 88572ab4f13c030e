"""`scans`: every scan that an archive holds or has held, and a way to get the files back."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from archive_restore.archive.folders import Folder, read_files
from archive_restore.archive.scan_records import Scan
from archive_restore.errors import DamageError, RestoreError
from archive_restore.readers.mesh_references import unpack_attachments
from archive_restore.results.inventory import Inventory


@dataclass(frozen=True)
class HeldScan:
    scan: str  # its id, as in `placements.csv`
    file: str
    state: str  # in use, withdrawn, superseded, erased, to be erased or rejected
    note: str  # why it was rejected, or which scan superseded it
    fragments: int
    inventory: str
    size: int
    sha256: str  # empty if it was ingested before format 3
    paths: list[str]  # where it was last found
    former_paths: list[str]


def _state(scan: Scan, held: bool) -> str:
    if scan.reason:
        return "rejected"
    if not held:
        return "erased"
    if scan.erased:
        return "to be erased"
    if scan.withdrawn:
        return "withdrawn"
    return "superseded" if scan.superseded else "in use"


def list_held_scans(inventory: Inventory) -> list[HeldScan]:
    register = inventory.register
    found = []
    for scan in [*register.present, *register.set_aside]:
        records = [scan] if scan.reason else register.by_content[scan.content]
        held = HeldScan(
            scan="" if scan.reason else scan.name,
            file=scan.file,
            state=_state(scan, scan.content in inventory.batches.held),
            note=scan.reason or (f"by s{scan.rescan:016x}" if scan.rescan else ""),
            fragments=0 if scan.reason else len(inventory.pieces_on(scan.content)),
            inventory=scan.inventory,
            size=scan.size,
            sha256=scan.sha256,
            paths=[record.url for record in records if record.file == scan.file and not record.moved],
            former_paths=[record.url for record in records if record.moved],
        )
        found.append(held)
    return sorted(found, key=lambda held: (held.paths, held.scan))


def _stored_files(inventory: Inventory, scan: Scan) -> Iterator[tuple[str, bytes]]:
    """Before format 3, mask files were not kept, nor the files of empty plates."""
    read = inventory.batches.read
    companion = read(scan.content, "textures") or read(scan.content, "mask_files")
    attachments = unpack_attachments(companion) if scan.attached else {}
    files = {scan.file: read(scan.content, "solids") or read(scan.content, "files"), scan.mask: companion}
    files |= {name: attachments[reference] for reference, name in scan.attached.items()}
    for name, data in files.items():
        if name and data:
            yield posixpath.join(scan.name, *(part for part in name.split("/") if part not in ("", ".."))), data


def _save(inventory: Inventory, scan: Scan, out: Folder) -> None:
    for name, data in _stored_files(inventory, scan):
        (present,) = read_files(out, [name])
        if present is None:
            out.write({name: data})
        elif present != data:
            raise RestoreError(f"{out.url}/{name} exists and is another file: choose a new folder")


def save_held_scans(inventory: Inventory, out: Folder) -> None:
    """Writes each scan's own file as `ID/FILE`, with its companions. Damaged ones are named at the end."""
    damaged = []
    for scan in inventory.register.present:
        if scan.content in inventory.batches.held and not scan.erased:
            try:
                _save(inventory, scan, out)
            except DamageError:
                damaged.append(f"{scan.file} ({scan.name})")
    if damaged:
        raise DamageError(f"all scans were saved but these, whose stored bytes are damaged: {', '.join(damaged)}")
