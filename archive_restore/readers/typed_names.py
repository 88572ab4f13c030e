"""Finds files from their names as people type them in tables."""

from __future__ import annotations

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from archive_restore.errors import CatalogueError


class _Ending(NamedTuple):
    file: str
    is_whole_path: bool


def plain(name: str) -> str:
    """The name without the differences that typing brings: case, Unicode form, spacing and the kind of slash."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(folded.replace("\\", "/").split())


class FileNames:
    """Finds a scan from its name as typed: in any case, with either slash, and with or without folders and suffix."""

    def __init__(self, files: Sequence[str]) -> None:
        self.files = set(files)
        self._endings: dict[str, list[_Ending]] = defaultdict(list)
        for file in files:
            path = plain(file)
            for spelling in {path, posixpath.splitext(path)[0]}:
                parts = spelling.split("/")
                for first in range(len(parts)):
                    self._endings["/".join(parts[first:])].append(_Ending(file, first == 0))

    def has(self, typed: str) -> bool:
        """Whether all of this is a file's path, or the end of one."""
        return plain(typed) in self._endings

    def find(self, typed: str) -> list[str]:
        """The files that it names: none, one, or several in one folder that differ only in suffix or case."""
        if typed in self.files:
            return [typed]
        parts = plain(typed).split("/")
        for first in range(len(parts)):
            endings = self._endings.get("/".join(parts[first:]), [])
            files = [ending.file for ending in endings if ending.is_whole_path]
            folder_dropped = first > 0 and parts[first - 1] not in ("", ".")
            if not files and not folder_dropped:  # a longer path must end in a scan's whole path
                files = [ending.file for ending in endings]
            if len({posixpath.dirname(file) for file in files}) > 1:
                raise CatalogueError(f"{typed!r} could be {files[0]} or {files[-1]}: give its folder too")
            if files:
                return files
        return []
