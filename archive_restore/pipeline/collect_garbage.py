"""`gc`: frees what nothing needs. A scan's bytes go only if the user has asked for that scan to be erased."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.garbage import Freed, strike_off_idle_jobs, sweep
from archive_restore.archive.losses import segments_set_apart
from archive_restore.archive.segment_files import Column, Label
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.strays import SegmentFiles, Stray, abandoned, adopt, list_segments, open_strays, unlisted
from archive_restore.archive.tables import pack_json, unpack_json
from archive_restore.errors import ArchiveError
from archive_restore.results.choices import last_choices
from archive_restore.results.inventory import Inventory
from archive_restore.results.run_plan import plan_run
from archive_restore.stages.batch_writer import NO_ROWS, ROW_FOR_EACH_FRAGMENT, ROW_FOR_EACH_SCAN


def _contents_of(store: Segments, stray: Stray) -> set[int]:
    if not stray.label.key.startswith("scans/"):
        return set()
    return set(store.read([stray.segment], "contents")[0]["content"].tolist())


def _settle_strays(archive: Archive, files: SegmentFiles) -> frozenset[str]:
    """Lists each stray that has anything to add, and returns the names of the rest."""
    strays, _ = open_strays(archive, abandoned(archive, files), files)
    adopted = adopt(archive, strays)
    rest = [stray for stray in strays if stray not in adopted]
    if not rest:
        return frozenset()
    inventory = Inventory(archive)
    accounted_for = inventory.batches.held.keys() | inventory.register.erased
    last_copies = [stray for stray in rest if not _contents_of(archive.segments, stray) <= accounted_for]
    adopt(archive, [Stray(segment, Label(f"scans/{segment.name}", 0, label.time)) for segment, label in last_copies])
    return frozenset(stray.segment.name for stray in rest if stray not in last_copies)


def _without(store: Segments, segment: Segment, erased: Collection[int]) -> dict[str, Column]:
    """A batch's columns with nothing left of these scans but their records."""
    gone = np.array(list(erased), np.uint64)
    (contents,), (fragments,), (notes,), (records,) = (
        store.read([segment], name) for name in ("contents", "fragments", "notes", "scans")
    )
    kept_scans = np.flatnonzero(~np.isin(contents["content"], gone))
    kept_fragments = np.flatnonzero(~np.isin(fragments["content"], gone))
    columns: dict[str, Column] = {
        "scans": records,
        "notes": pack_json([note for note in unpack_json(notes) if note["content"] not in erased]),
        "contents": contents[kept_scans],
        "fragments": fragments[kept_fragments],
    }
    present = store.headers([segment])[0].columns
    if "signatures" in present:
        columns["signatures"] = store.read([segment], "signatures")[0][kept_fragments]
    for names, kept in ((ROW_FOR_EACH_SCAN, kept_scans), (ROW_FOR_EACH_FRAGMENT, kept_fragments)):
        for name in filter(present.__contains__, names):
            columns[name] = store.read_rows([(segment, row) for row in kept.tolist()], name) or NO_ROWS
    return columns


def _derived_from(inventory: Inventory, batches: Collection[int]) -> list[str]:
    """The keys of what may hold the colours or descriptors of fragments in these batches."""
    archive = inventory.archive
    plan = plan_run(inventory, *last_choices(archive))
    untouched = {key for level in plan.levels for batch, key in enumerate(level.keys) if batch not in batches}
    return [
        *(key for key in archive.under("nodes") if key not in untouched),
        *(key for key, entry in archive.under("index").items() if not untouched.issuperset(entry.metadata["covers"])),
        *(f"signatures/{inventory.batches.keys[batch]}" for batch in batches),
    ]


def _rewrite_without_erased(archive: Archive) -> None:
    inventory = Inventory(archive)
    erased, batches = inventory.register.erased, inventory.batches
    to_go = np.isin(batches.contents["content"], np.array(list(erased), np.uint64))
    touched = np.unique(batches.content_batches[to_go]).tolist()
    if not touched:
        return
    with archive.job():
        archive.commit({}, _derived_from(inventory, touched))
        for batch in touched:
            key = batches.keys[batch]
            label = archive.entries[key].label_of_successor(key, f"scans/{digest(key, sorted(erased))}")
            columns = _without(archive.segments, batches.segments[batch], erased)
            archive.commit_lasting(archive.segments.write(columns, label), label)


def collect_garbage(archive: Archive, idle_seconds: float) -> Freed:
    strike_off_idle_jobs(archive, idle_seconds)
    files = list_segments(archive.folder)  # before the table is read: then whoever wrote these has its job in it
    archive.refresh()
    _settle_strays(archive, files)
    _rewrite_without_erased(archive)
    return sweep(archive, files, _settle_strays(archive, files))


def check_erased(archive: Archive) -> None:
    """Raises unless no file of the archive can still hold an erased scan."""
    files = list_segments(archive.folder)
    archive.refresh()
    url = archive.folder.url
    if archive.under("jobs") and unlisted(archive, files):
        raise ArchiveError(
            f"{url}: not erased yet, since a running job may still read it. Run `gc` when that job has ended, "
            "or `gc --idle-minutes 0` if it is dead"
        )
    _, unvouched = open_strays(archive, unlisted(archive, files), files)
    kept = [f"segments/{name}" for name in unvouched] + segments_set_apart(archive.folder)
    if kept:
        raise ArchiveError(
            f"{url}/{kept[0]} is damaged, and may hold a copy of what was erased: look at it, and delete it"
        )
