"""The ledger of an output folder: which of its files an export wrote, and with what contents.

The ledger is one file, `OUTPUT_MARK`, which is rewritten when an export ends. Until then each file is announced in a
numbered page of a journal before it is written. So after a crash, whatever an export wrote is still known as its own.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from archive_restore.archive.folders import Folder, Span
from archive_restore.errors import StorageError

OUTPUT_MARK = ".archive-restore"
ABOUT = "The files that archive-restore exported to this folder. It changes no others, and `ingest` passes these over."

# Version 0.2 kept no ledger. It left this one line as its mark, and its files are known by their names.
PLAIN_MARK = b"An export of archive-restore."
_ASSEMBLY = "a[0-9a-f]{16}"
PICTURE_NAMES = re.compile(
    rf"assemblies/{_ASSEMBLY}\.png|(thumbnails|sheets)/{_ASSEMBLY}-[0-9a-f]{{8}}\.(webp|jpg)|plates/[0-9a-f]{{16}}\.jpg"
)
MASTER_NAMES = re.compile(rf"(tiff|ora|pdf)/{_ASSEMBLY}\.(tif|ora|pdf)|iiif/{_ASSEMBLY}/.+")
FIXED_NAMES = re.compile(
    r"(placements|joins|questions|verdicts|assemblies|rejected|set_aside|flagged|solids)\.csv"
    r"|index\.html|pages\.pdf|assemblies\.glb|pages/(assemblies|plates)-\d+\.html|pages/pages-\d+\.pdf"
)


class Written(NamedTuple):
    """One state in which an export left a file."""

    size: int
    checksum: str
    stamp: str = ""  # as last listed; empty if it is not known


@dataclass
class Ledger:
    # The states in which a file is ours: several while it is being replaced, and none once a user has changed it.
    files: dict[str, list[Written]] = field(default_factory=dict)
    # Files of an export that kept no ledger. A user may have typed in them, so each is copied before it is replaced.
    inherited: set[str] = field(default_factory=set)
    journal_pages: int = 0
    has_plain_mark: bool = False


def journal_name(page: int) -> str:
    return f"{OUTPUT_MARK}.{page}"


def pack_files(files: dict[str, list[Written]], inherited: Iterable[str] = ()) -> bytes:
    """The contents of the ledger, or of a page of its journal."""
    return json.dumps({"about": ABOUT, "inherited": sorted(inherited), "files": files}).encode()


def _unpack(data: bytes) -> Ledger | None:
    """None if the bytes are no ledger."""
    try:
        stored = json.loads(data)
        files = {name: [Written(*state) for state in states] for name, states in stored["files"].items()}
        return Ledger(files, set(stored["inherited"]))
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _known_by_name(folder: Folder, prefix: str) -> Ledger:
    """What an export seems to have written, where no ledger says so. None of it can be shown to be unchanged."""
    names = [file.name.removeprefix(prefix) for file in folder.list(prefix.rstrip("/"))]
    patterns = (PICTURE_NAMES, MASTER_NAMES, FIXED_NAMES)
    return Ledger({name: [] for name in names if any(pattern.fullmatch(name) for pattern in patterns)})


def _read(folder: Folder, name: str) -> bytes | None:
    """None if there is no such file. One that cannot be read just now must not be taken for that."""
    data = folder.read([Span(name)])[0]
    if isinstance(data, FileNotFoundError | NotADirectoryError):
        return None
    if isinstance(data, OSError):
        raise StorageError(f"{folder.url}/{name}: {data.strerror or data}")
    return data


def read_ledger(folder: Folder, prefix: str = "") -> Ledger:
    """Of the export under `prefix`, which is empty or ends in a slash. Its names are relative to that."""
    mark = _read(folder, prefix + OUTPUT_MARK)
    ledger = Ledger()
    if mark is not None:
        ledger = _unpack(mark) or _known_by_name(folder, prefix)
        ledger.has_plain_mark = mark.startswith(PLAIN_MARK)
    for page in count(1):
        data = _read(folder, prefix + journal_name(page))
        if data is None:
            break
        ledger.journal_pages = page
        announced = _unpack(data) or Ledger()
        for name, states in announced.files.items():
            ledger.files.setdefault(name, []).extend(states)
    return ledger


def exported_files(folder: Folder, prefix: str) -> set[str]:
    """The names, relative to `folder`, of the files that an export under `prefix` wrote, its ledger among them."""
    ledger = read_ledger(folder, prefix)
    journal = [journal_name(page) for page in range(1, ledger.journal_pages + 1)]
    return {prefix + name for name in (*ledger.files, OUTPUT_MARK, *journal)}
