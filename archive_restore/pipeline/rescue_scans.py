"""Saves the scans whose only copy lies in a segment that no manifest lists, and takes nothing else from it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from archive_restore.archive.archive import Archive
from archive_restore.archive.scan_records import pack_scans, unpack_scans
from archive_restore.archive.segment_files import Label
from archive_restore.archive.strays import Stray, stray_key
from archive_restore.errors import DamageError
from archive_restore.results.inventory import Inventory
from archive_restore.stages.batch_writer import batch_without


def _accounted_for(archive: Archive) -> set[int]:
    inventory = Inventory(archive)
    return set(inventory.batches.held) | inventory.register.erased


def _contents_of(archive: Archive, stray: Stray) -> set[int]:
    if not stray.label.key.startswith("scans/"):
        return set()
    return set(archive.segments.read([stray.segment], "contents")[0]["content"].tolist())


def with_last_copies(archive: Archive, strays: Sequence[Stray]) -> list[Stray]:
    """Those that hold a scan which the archive lacks, and which nobody has erased."""
    accounted_for = _accounted_for(archive) if strays else set()
    return [stray for stray in strays if _contents_of(archive, stray) - accounted_for]


def rescue(archive: Archive, strays: Sequence[Stray]) -> None:
    """Copies each such scan into a listed segment. A stray that is too damaged for that is left as it is."""
    for stray in strays:
        contents = _contents_of(archive, stray)
        wanted = contents - _accounted_for(archive)
        if not wanted:
            continue
        with suppress(DamageError):
            columns = batch_without(archive.segments, stray.segment, contents - wanted)
            records = unpack_scans(archive.segments.read([stray.segment], "scans")[0])
            columns["scans"] = pack_scans([record for record in records if record.content in wanted])
            label = Label(f"{stray_key(stray.segment)}-rescued", stray.label.revision, stray.label.time)
            archive.commit_lasting(archive.segments.write(columns, label), label)
