"""Numbered, create-only manifests. Each is one atomic change to the archive's table of keys."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from archive_restore.archive.folders import Folder, read_files
from archive_restore.archive.history import History, is_pruned, manifest_name
from archive_restore.archive.migrations import entry_metadata
from archive_restore.archive.sealed_json import fault_of, seal, unseal
from archive_restore.archive.segment_files import Label
from archive_restore.archive.segments import Segment
from archive_restore.archive.tables import FORMAT
from archive_restore.errors import ArchiveError

LEAST_WHOLE_EVERY = 64  # so often a manifest holds the whole of a small table, so that opening reads only a few
KEYS_PER_MANIFEST = 32  # writing so many keys of a whole table costs less than a commit does


@dataclass(frozen=True)
class Entry:
    segment: Segment | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    order: int = 0  # the number of the manifest that added it

    @classmethod
    def lasting(cls, segment: Segment, label: Label) -> Entry:
        return cls(segment, {"revision": label.revision, "time": label.time, "replaces": list(label.replaces)})

    @property
    def revision(self) -> int:
        """Of two lasting entries, the one with the higher revision was decided on later."""
        return self.metadata.get("revision", self.order)


@dataclass(frozen=True)
class Manifest:
    number: int
    whole: bool
    add: Mapping[str, Entry]
    drop: Iterable[str] = ()
    time: float = field(default_factory=time.time)

    def apply_to(self, entries: dict[str, Entry]) -> dict[str, Entry]:
        """The table afterwards. A change is made in place, and other threads never miss a key that it replaces."""
        if self.whole:
            return dict(self.add)
        entries.update(self.add)
        for key in self.drop:
            if key not in self.add:
                entries.pop(key, None)
        return entries


class DamagedManifest(NamedTuple):
    number: int
    message: str


def whole_every(keys: int) -> int:
    """How many manifests lie between two whole ones. It doubles as the table does, so a commit's share is constant."""
    interval = LEAST_WHOLE_EVERY
    while 2 * interval * KEYS_PER_MANIFEST <= keys:
        interval *= 2
    return interval


def write_manifest(folder: Folder, manifest: Manifest) -> bool:
    """False if another writer took this number first, even if that writer's manifest has been pruned since."""
    added = {
        key: {"segment": entry.segment, "facts": entry.metadata, "order": entry.order}
        for key, entry in manifest.add.items()
    }
    body = {
        "format": FORMAT,
        "number": manifest.number,
        "time": manifest.time,
        "whole": manifest.whole,
        "add": added,
        "drop": sorted(manifest.drop),
    }
    return folder.create(manifest_name(manifest.number), seal(body)) and not is_pruned(folder, manifest.number)


def _stated_format(data: bytes | None) -> int:
    """A later format may be sealed in another way. But under our own kind of seal, a broken one voids the number."""
    try:
        body = json.loads(data or b"")
        return int(body["format"]) if "checksum" not in body else 0
    except (ValueError, KeyError, TypeError):
        return 0


def _parse(url: str, number: int, data: bytes | None) -> Manifest | DamagedManifest:
    body = unseal(data)
    stated = body["format"] if body else _stated_format(data)
    if stated > FORMAT:
        raise ArchiveError(
            f"{url} is in archive format {stated}, which is newer than this release's {FORMAT}: "
            "upgrade archive-restore to open it"
        )
    if not body:
        return DamagedManifest(number, f"{url} {fault_of(data)}")
    added = {
        key: Entry(entry["segment"] and Segment(*entry["segment"]), entry_metadata(key, entry["facts"]), entry["order"])
        for key, entry in body["add"].items()
    }
    return Manifest(body["number"], body["whole"], added, body["drop"], body.get("time", 0))


def read_manifests(folder: Folder, first: int, last: int) -> list[Manifest | DamagedManifest]:
    numbers = range(first, last + 1)
    files = read_files(folder, [manifest_name(number) for number in numbers])
    return [
        _parse(f"{folder.url}/{manifest_name(number)}", number, data)
        for number, data in zip(numbers, files, strict=True)
    ]


def read_chain(folder: Folder, history: History) -> tuple[list[Manifest], list[DamagedManifest]]:
    """The manifests from the last whole one to the latest, and the damaged ones that had to be left out."""
    chain: list[Manifest] = []  # latest first
    damage = []
    last = history.latest
    while last >= history.first and not (chain and chain[-1].whole):
        first = max(last - last % LEAST_WHOLE_EVERY, history.first)
        for manifest in reversed(read_manifests(folder, first, last)):
            if isinstance(manifest, DamagedManifest):
                damage.append(manifest)
                continue
            chain.append(manifest)
            if manifest.whole:
                break
        last = first - 1
    return chain[::-1], damage


def table_after(chain: Iterable[Manifest]) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for manifest in chain:
        entries = manifest.apply_to(entries)
    return entries
