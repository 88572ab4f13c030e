"""`remove`: withdraws scans, takes them back, or marks them to be erased. A scan goes under all its paths at once."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Literal

import numpy as np

from archive_restore.archive.locations import open_folder, open_parent
from archive_restore.archive.scan_records import Scan
from archive_restore.errors import RestoreError, ScanError, StorageError
from archive_restore.results.inventory import Inventory
from archive_restore.results.scan_register import ScanRegister, distinct
from archive_restore.stages.read_scans import fetch_files, files_of, identified
from archive_restore.stages.scan_changes import amend
from archive_restore.stages.scan_listing import list_scans

Action = Literal["withdraw", "undo", "erase"]

log = logging.getLogger(__name__)


def _is_at(scan: Scan, url: str) -> bool:
    return scan.url == url or scan.url.startswith(f"{url}/")


def _lying_at(register: ScanRegister, url: str) -> list[Scan]:
    """The known scans that lie at a path now, or below it, going by their content."""
    folder = open_folder(url)
    found: list[Scan] = []
    with suppress(StorageError):
        if not folder.list() and folder.url.rpartition("/")[0] != "s3:/":
            folder, name = open_parent(url)
            if isinstance(fetch_files(folder, [Scan(url, name, 0, "")]).get(name, OSError()), OSError):
                return []
        for listed in list_scans(folder).scans.values():
            if _is_at(listed, url):
                with suppress(ScanError, OSError):
                    files = files_of(listed, fetch_files(folder, [listed]))
                    content = identified(listed, files, register.by_content.__contains__).content
                    found += register.by_content[content]
    return found


def _ambiguous(name: str, scans: Iterable[Scan]) -> RestoreError:
    choices = ", ".join(f"{scan.name or scan.url} (from {scan.folder})" for scan in list(scans)[:8])
    return RestoreError(f"{name} is ambiguous: give one of {choices}. `scans` lists them all")


def _named(register: ScanRegister, name: str) -> list[Scan]:
    """By path or folder, by the name in `placements.csv`, or else by what lies at that path now."""
    url = open_folder(name).url
    file = name.removeprefix("./")
    concerned = [scan for scan in chain(register.records, register.rejected) if _is_at(scan, url) or scan.file == file]
    current = [scan for scan in concerned if not (scan.moved or scan.superseded)]
    by_path = [scan for scan in current if _is_at(scan, url)]
    if max(Counter(scan.url for scan in by_path if not scan.reason).values(), default=0) > 1:  # box after box
        is_one_file = all(scan.url == url for scan in by_path)
        if is_one_file and (lying_there := _lying_at(register, url)):
            return lying_there
        raise _ambiguous(name, by_path)
    by_file = [scan for scan in current if scan.file == file]
    if not by_path and len({scan.url if scan.reason else scan.content for scan in by_file}) > 1:
        raise _ambiguous(name, distinct(by_file))
    by_former_path = [scan for scan in concerned if _is_at(scan, url) and not scan.reason]
    return by_path or by_file or _lying_at(register, url) or by_former_path


def _named_by_id(register: ScanRegister, name: str) -> int | None:
    content = int(name[1:], 16) if re.fullmatch(r"s[0-9a-f]{16}", name) else None
    return content if content is not None and content in register.by_content else None


def one_scan_named(inventory: Inventory, name: str) -> Scan:
    """A scan that is in use."""
    content = _named_by_id(inventory.register, name)
    contents = {content} if content else {scan.content for scan in _named(inventory.register, name) if not scan.reason}
    scans = [inventory.scans_of[content][0] for content in sorted(contents) if content in inventory.scans_of]
    if not scans:
        raise RestoreError(f"{name} is not a scan that this archive has in use")
    if len(scans) > 1:
        raise _ambiguous(name, scans)
    return scans[0]


def _with_earlier_scans(register: ScanRegister, contents: set[int]) -> set[int]:
    """These scans, and all that they are rescans of."""
    while earlier := {scan.content for scan in register.present if scan.rescan in contents} - contents:
        contents = contents | earlier
    return contents


def _with_other_cuts(register: ScanRegister, contents: set[int]) -> set[int]:
    """These scans, and the very same files under other masks."""
    checksums = {scan.sha256 for scan in register.present if scan.content in contents and scan.sha256}
    return contents | {scan.content for scan in register.present if scan.sha256 in checksums}


def _changed(scan: Scan, action: Action, by_id: bool) -> Scan:
    if action != "undo":
        return replace(scan, withdrawn=True, erased=scan.erased or (action == "erase" and not scan.reason))
    scan = replace(scan, withdrawn=False, erased=False)
    return replace(scan, superseded=False, rescan=0) if by_id else scan


def _warn_of_other_scans(inventory: Inventory, contents: set[int]) -> None:
    fragments = inventory.batches.fragments
    gone = np.isin(fragments["content"], np.array(list(contents), np.uint64))
    still_shown = inventory.shown & np.isin(inventory.matched_as, inventory.matched_as[gone])
    for content in np.unique(fragments["content"][still_shown]).tolist():
        scan = inventory.scans_of[content][0]
        log.warning("%s (%s) shows one of the same pieces, and stays in use.", scan.file, scan.name)


def _warn_of_earlier_scans(inventory: Inventory, records: Sequence[Scan]) -> None:
    urls = {scan.url for scan in records}
    for scan in inventory.register.present:
        if scan.url in urls and scan.superseded and not scan.withdrawn:
            message = "%s (%s) lay at the same path before, and is still held. `remove --undo %s` puts it in use."
            log.warning(message, scan.file, scan.name, scan.name)


def _warn_of_erased_scans(inventory: Inventory, records: Sequence[Scan]) -> None:
    for scan in distinct(records):
        if not scan.reason and scan.content not in inventory.batches.held:
            log.warning("%s was erased, so it comes back only when its file is ingested again.", scan.file)


def withdraw(inventory: Inventory, names: Sequence[str], action: Action) -> int:
    """Returns how many scans it changed. It changes none unless every name is clear."""
    register = inventory.register
    by_id: set[int] = set()
    by_name: list[Scan] = []
    for name in names:
        if content := _named_by_id(register, name):
            by_id.add(content)
        elif found := _named(register, name):
            by_name += found
        else:
            raise RestoreError(f"{name} is not a scan of this archive")
    contents = by_id | _with_earlier_scans(register, {scan.content for scan in by_name if not scan.reason})
    if action == "erase":
        contents = _with_other_cuts(register, contents)
    elif action == "undo":
        contents |= _with_other_cuts(register, contents) & register.erased
    records = [scan for scan in register.records if scan.content in contents and not scan.moved]
    records += {scan.url: scan for scan in by_name if scan.reason}.values()
    changed = [after for scan in records if (after := _changed(scan, action, scan.content in by_id)) != scan]
    inventory = amend(inventory, changed)
    if action == "undo":
        _warn_of_erased_scans(inventory, changed)
    else:
        _warn_of_other_scans(inventory, contents)
        _warn_of_earlier_scans(inventory, records)
    return len(distinct(changed))
