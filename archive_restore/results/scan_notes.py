"""What ingest had to say of the scans: those that it rejected, and what it set aside or flagged on the others."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from archive_restore.archive.scan_records import Scan
from archive_restore.archive.tables import unpack_json
from archive_restore.results.inventory import Inventory


class ScanNote(NamedTuple):
    what: str
    box: tuple[int, int, int, int]  # left, top, width and height, in the scan's pixels
    set_aside: bool  # or else it was cut out, and is worth a look
    page: int = 1  # of the scan's file


def notes_by_content(inventory: Inventory) -> dict[int, list[ScanNote]]:
    """Of the usable scans, in order of file name."""
    notes: dict[int, list[ScanNote]] = defaultdict(list)
    for column in inventory.archive.segments.read(inventory.batches.segments, "notes"):
        for stored in unpack_json(column):
            content = stored["content"]
            note = ScanNote(stored["what"], tuple(stored["box"]), stored["set_aside"], stored.get("page", 1))
            if content in inventory.scans_of and note not in notes[content]:
                notes[content].append(note)
    in_order = sorted(notes, key=lambda content: inventory.scans_of[content][0].file)
    return {content: notes[content] for content in in_order}


def rejected_scans(inventory: Inventory) -> list[Scan]:
    """In order of file name."""
    rejected = inventory.register.set_aside
    return sorted(rejected, key=lambda scan: scan.file)
