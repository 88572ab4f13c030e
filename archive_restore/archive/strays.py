"""Strays: lasting segments that no manifest lists, because one was lost or because their job died before its commit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from archive_restore.archive.archive import Archive
from archive_restore.archive.folders import Folder, Listed, read_files
from archive_restore.archive.inspection import Inspection
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segment_files import (
    HEADER,
    Label,
    checksum,
    parse_unchecked_header,
    segment_of_file,
    segment_path,
    spare_path,
)
from archive_restore.archive.segments import Segment
from archive_restore.archive.spares import unpack_spare

LASTING_KINDS = ("scans/", "catalogue/", "choices/", "repeats/", "lineage/")

SegmentFiles = Mapping[str, Sequence[Listed]]  # by the segment's name


class Stray(NamedTuple):
    segment: Segment
    label: Label


def stray_key(segment: Segment) -> str:
    """For a segment of scans that has no label to say its key."""
    return f"scans/{segment.name}"


def label_of_successor(entry: Entry, own_key: str, key: str) -> Label:
    """For a segment that says the same as this lasting one, and takes its place under another key."""
    replaces = [own_key, *entry.metadata.get("replaces", ())]
    if entry.segment:
        replaces.append(stray_key(entry.segment))
    return Label(key, entry.revision, entry.metadata.get("time", 0), replaces)


def list_segments(folder: Folder) -> SegmentFiles:
    found = defaultdict(list)
    for file in [*folder.list("segments"), *folder.list("spares")]:
        if name := segment_of_file(file.name):
            found[name].append(file)
    return found


def unlisted(archive: Archive, names: Iterable[str]) -> list[str]:
    listed = {entry.segment.name for entry in archive.entries.values() if entry.segment}
    return [name for name in names if name not in listed]


def abandoned(archive: Archive, names: Iterable[str]) -> list[str]:
    """Those of these segments that neither the table nor a running job answers for."""
    return [name for name in unlisted(archive, names) if f"jobs/{name.partition('-')[0]}" not in archive.entries]


def is_lasting(name: str, files: Sequence[Listed]) -> bool:
    """Whether it is one, and was written to its end. Before format 3, only those of scans were lasting."""
    names = {file.name for file in files}
    return spare_path(name) in names or {segment_path(name, HEADER), segment_path(name, f"scans/{HEADER}")} <= names


def _open_stray(archive: Archive, name: str, files: Sequence[Listed]) -> Stray | None:
    """None if nothing vouches for it: it has no spare, and its files do not match its header."""
    folder = archive.folder
    own, spare = read_files(folder, [segment_path(name, HEADER), spare_path(name)])
    spared = unpack_spare(spare).get(HEADER)
    header = parse_unchecked_header(spared or own)
    if not header:
        return None
    size = sum(file.size for file in files if file.name != spare_path(name))
    segment = Segment(name, checksum(spared or own or b""), size)
    if not spared and Inspection(folder, segment, lasting=False).damaged:
        return None
    # Before format 3 there were no labels. Such a segment came from a manifest that is damaged, or else counts least.
    revision = min((manifest.number for manifest in archive.damage), default=0)
    return Stray(segment, header.label or Label(stray_key(segment), revision, 0))


def open_strays(archive: Archive, names: Iterable[str], files: SegmentFiles) -> tuple[list[Stray], list[str]]:
    """The lasting ones among these segments, oldest first; and the names of those that nothing vouches for."""
    opened = {name: _open_stray(archive, name, files[name]) for name in names if is_lasting(name, files[name])}
    strays = sorted((stray for stray in opened.values() if stray), key=lambda stray: stray.label.revision)
    return strays, [name for name, stray in opened.items() if not stray]


def past_the_last_manifest(strays: Sequence[Stray], last_manifest: int) -> list[Stray]:
    """Those that nothing has happened since, as when the last manifests are lost.

    Any other was given up by its job, unless a manifest is damaged: the user has seen the archive go on without it.
    """
    return [stray for stray in strays if stray.label.revision > last_manifest]


def _is_outdated(label: Label, entries: Mapping[str, Entry]) -> bool:
    """Whether the table has the same thing from another attempt, or something that came in its place."""
    if held := entries.get(label.key):
        return label.key not in label.replaces or held.revision >= label.revision
    return any(label.key in entry.metadata.get("replaces", ()) for entry in entries.values())


def table_with(entries: Mapping[str, Entry], strays: Sequence[Stray]) -> dict[str, Entry]:
    """The table as it would be if each stray that is not outdated had been committed."""
    entries = dict(entries)
    for segment, label in strays:
        if not _is_outdated(label, entries):
            for key in label.replaces:
                entries.pop(key, None)
            entries[label.key] = Entry.lasting(segment, label)
    return entries


def adopt(archive: Archive, strays: Sequence[Stray]) -> list[Stray]:
    """Lists the strays that are not outdated, in one commit, and returns them."""
    while True:
        number = archive.number
        before = archive.entries
        after = table_with(before, strays)
        add = {key: entry for key, entry in after.items() if before.get(key) != entry}
        drop = [key for key, entry in before.items() if after.get(key) != entry]
        if not add or archive.commit(add, drop, lambda: archive.number == number):  # noqa: B023 (called at once)
            return [stray for stray in strays if stray.segment in {entry.segment for entry in add.values()}]
