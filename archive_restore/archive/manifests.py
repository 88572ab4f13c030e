"""Numbered, create-only manifests. Each is one atomic change to the archive's table of keys."""

from __future__ import annotations

import hashlib
import json
import re
import time
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from archive_restore.archive.folders import Folder, Span
from archive_restore.archive.segments import Segment
from archive_restore.errors import ArchiveError, DamageError

FORMAT = 2
WHOLE_EVERY = 64  # so often a manifest holds the whole table, so that opening reads only a few


@dataclass(frozen=True)
class Entry:
    segment: Segment | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    order: int = 0  # the number of the manifest that added it


@dataclass(frozen=True)
class Manifest:
    number: int
    whole: bool
    add: Mapping[str, Entry]
    drop: Iterable[str] = ()
    time: float = field(default_factory=time.time)

    def applied_to(self, entries: dict[str, Entry]) -> dict[str, Entry]:
        entries = {} if self.whole else dict(entries)
        for key in self.drop:
            entries.pop(key, None)
        return entries | dict(self.add)


def manifest_name(number: int) -> str:
    return f"manifests/{number:012}.json"


def checksum_of(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def write_manifest(folder: Folder, manifest: Manifest) -> bool:
    """False if another writer took this number first."""
    body = {
        "format": FORMAT,
        "number": manifest.number,
        "attempt": uuid.uuid4().hex,
        "time": manifest.time,
        "whole": manifest.whole,
        "add": {key: {"segment": e.segment, "facts": e.metadata, "order": e.order} for key, e in manifest.add.items()},
        "drop": sorted(manifest.drop),
    }
    return folder.create(manifest_name(manifest.number), json.dumps(body | {"checksum": checksum_of(body)}).encode())


def _parse(url: str, data: bytes | OSError) -> Manifest:
    if isinstance(data, OSError):
        raise DamageError(f"{url} cannot be read ({data.strerror or data})")
    try:
        body = json.loads(data)
        if body["format"] > FORMAT:
            raise ArchiveError(
                f"{url} is in archive format {body['format']}, which is newer than this release's {FORMAT}: "
                "upgrade archive-restore to open it"
            )
        if body.pop("checksum") != checksum_of(body):
            raise ValueError
    except (ValueError, KeyError, TypeError) as error:
        raise DamageError(f"{url} does not match its checksum") from error
    entries = {
        k: Entry(e["segment"] and Segment(*e["segment"]), e["facts"], e["order"]) for k, e in body["add"].items()
    }
    return Manifest(body["number"], body["whole"], entries, body["drop"], body.get("time", 0))


def latest_number(folder: Folder) -> int:
    """-1 where there is no archive."""
    names = (re.fullmatch(r"manifests/(\d{12})\.json", file.name) for file in folder.list("manifests"))
    return max((int(name[1]) for name in names if name), default=-1)


def read_manifests(folder: Folder, first: int, last: int) -> list[Manifest | DamageError]:
    names = [manifest_name(number) for number in range(first, last + 1)]
    found: list[Manifest | DamageError] = []
    for name, data in zip(names, folder.read([Span(name) for name in names]), strict=True):
        try:
            found.append(_parse(f"{folder.url}/{name}", data))
        except DamageError as error:
            found.append(error)
    return found


def read_table(folder: Folder, number: int) -> tuple[dict[str, Entry], list[DamageError]]:
    """The table as of manifest `number`, and the damaged manifests that had to be left out of it."""
    chain: list[Manifest] = []
    damage = []
    while number >= 0 and not (chain and chain[-1].whole):
        first = number - number % WHOLE_EVERY
        for manifest in reversed(read_manifests(folder, first, number)):
            if isinstance(manifest, DamageError):
                damage.append(manifest)
                continue
            chain.append(manifest)
            if manifest.whole:
                break
        number = first - 1
    entries: dict[str, Entry] = {}
    for manifest in reversed(chain):
        entries = manifest.applied_to(entries)
    return entries, damage
