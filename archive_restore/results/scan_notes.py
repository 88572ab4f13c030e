"""What ingest had to say of the scans: those that it rejected, and what it set aside or flagged on the others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from archive_restore.archive.scan_records import Scan
from archive_restore.archive.tables import unpack_json, unpack_mask
from archive_restore.results.inventory import Inventory

DROPPED = "dropped by a correction"
RECURRING = "equipment that recurs from plate to plate"
SAME_BOX = 0.5  # a note is about a fragment if their boxes share this much of the larger


class ScanNote(NamedTuple):
    what: str
    box: tuple[int, int, int, int]  # left, top, width and height, in the scan's pixels
    set_aside: bool  # or else it was cut out, and is worth a look
    page: int = 1  # of the scan's file


def _notes_on(inventory: Inventory, places: Sequence[int], what: str) -> list[tuple[int, ScanNote]]:
    """For each of these stored fragments, its content and a note that sets it aside."""
    batches = inventory.batches
    masks = inventory.archive.segments.read_rows([batches.fragment_row(place) for place in places], "masks")
    notes = []
    for place, mask in zip(places, masks, strict=True):
        content, origin, page = batches.fragments[["content", "origin", "page"]][place].item()
        height, width = unpack_mask(mask).shape
        notes.append((content, ScanNote(what, (int(origin.real), int(origin.imag), width, height), True, page or 1)))
    return notes


def _are_about_one_thing(one: ScanNote, other: ScanNote) -> bool:
    left, top, width, height = one.box
    other_left, other_top, other_width, other_height = other.box
    across = max(min(left + width, other_left + other_width) - max(left, other_left), 0)
    down = max(min(top + height, other_top + other_height) - max(top, other_top), 0)
    return one.page == other.page and across * down > SAME_BOX * max(width * height, other_width * other_height)


def _bring_up_to_date(notes: dict[int, list[ScanNote]], inventory: Inventory) -> None:
    """What ingest said of a thing gives way to its correction, and to its turning out to be equipment."""
    corrected = inventory.corrected
    recurring = inventory.recurring.tolist()
    settled = [*corrected.kept, *(place for place, action in corrected.out.items() if action), *recurring]
    for content, thing in _notes_on(inventory, settled, ""):
        if content in notes:
            notes[content] = [note for note in notes[content] if not _are_about_one_thing(note, thing)]
    for content, thing in _notes_on(inventory, list(corrected.kept), ""):
        if content in notes:
            notes[content] = [note for note in notes[content] if (note.what, note.page) != ("empty plate", thing.page)]
    dropped = sorted(place for place, action in corrected.out.items() if action == "drop")
    for content, note in _notes_on(inventory, dropped, DROPPED) + _notes_on(inventory, recurring, RECURRING):
        if content in inventory.scans_of:
            notes[content].append(note)


def notes_by_content(inventory: Inventory) -> dict[int, list[ScanNote]]:
    """Of the usable scans, in order of file name."""
    notes: dict[int, list[ScanNote]] = defaultdict(list)
    for column in inventory.archive.segments.read(inventory.batches.segments, "notes"):
        for stored in unpack_json(column):
            content = stored["content"]
            note = ScanNote(stored["what"], tuple(stored["box"]), stored["set_aside"], stored.get("page", 1))
            if content in inventory.scans_of and note not in notes[content]:
                notes[content].append(note)
    _bring_up_to_date(notes, inventory)
    in_order = sorted(notes, key=lambda content: inventory.scans_of[content][0].file)
    return {content: notes[content] for content in in_order}


def rejected_scans(inventory: Inventory) -> list[Scan]:
    """In order of file name."""
    rejected = inventory.register.set_aside
    return sorted(rejected, key=lambda scan: scan.file)
