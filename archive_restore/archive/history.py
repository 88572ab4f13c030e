"""Which manifests an archive still keeps. Those before the first kept one may be deleted, and count for nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from archive_restore.archive.folders import Folder, Listed
from archive_restore.archive.sealed_json import numbered_name, numbers_in

MANIFESTS = "manifests"
_MARKS = f"{MANIFESTS}/first"
_MARK_COPIES = (_MARKS, f"{_MARKS}/spare")  # a mark says all by its name, so only its loss could do harm


class History(NamedTuple):
    first: int  # a whole manifest
    latest: int  # -1 where there is no manifest


def manifest_name(number: int) -> str:
    return numbered_name(MANIFESTS, number)


def _marked(files: Sequence[Listed]) -> list[int]:
    return [number for copy in _MARK_COPIES for number in numbers_in(files, copy)]


def list_history(folder: Folder) -> History:
    files = folder.list(MANIFESTS)
    marked = _marked(files)
    return History(first=max(marked, default=0), latest=max([*numbers_in(files, MANIFESTS), *marked], default=-1))


def is_pruned(folder: Folder, number: int) -> bool:
    """Whether a mark has reached this number, so that it was taken long ago. It costs one short listing."""
    return any(number <= mark for mark in _marked(folder.list(_MARKS)))


def mark_first_kept(folder: Folder, first: int) -> None:
    if first:
        folder.write({numbered_name(copy, first): b"{}" for copy in _MARK_COPIES})


def prune_before(folder: Folder, first: int) -> int:
    """Returns the bytes freed. The mark comes first: a writer that finds a number free will then see the mark too."""
    mark_first_kept(folder, first)
    files = folder.list(MANIFESTS)
    outdated = {
        numbered_name(subfolder, number)
        for subfolder in (MANIFESTS, *_MARK_COPIES)
        for number in numbers_in(files, subfolder)
        if number < first
    }
    folder.delete(sorted(outdated))
    return sum(file.size for file in files if file.name in outdated)
