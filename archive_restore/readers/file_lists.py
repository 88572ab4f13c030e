"""A cell that names several files, told from one name that holds a separator."""

from __future__ import annotations

import re
from collections.abc import Iterator

from archive_restore.readers.typed_names import FileNames

_SUFFIX = r"\.(?:tiff?|jpe?g|jp[2fx]|j2[kc]|jxl|png|webp|bmp|gif|hei[cf]|avif|p[bgpn]m|ps[db]|pdf|ply|obj|stl|glb|gltf)"
_BETWEEN_NAMES = r"(?:[\s,;|&+]|(?<=\s)(?:and|/)(?=\s))+"
_AFTER_SUFFIX = re.compile(rf"{_SUFFIX}({_BETWEEN_NAMES})", re.IGNORECASE)
_ENDS_IN_SUFFIX = re.compile(rf"{_SUFFIX}$", re.IGNORECASE)
_NEVER_IN_A_NAME = re.compile(r"[|\r\n]")  # on Windows, and next to never elsewhere
_COMMA = re.compile(r",(?!\d{3}\b)")  # but not that of 1,417
_MOST_PARTS_OF_A_NAME = 3  # as in `a.tif, retouched.tif, cropped.tif`


def names_in(cell: str, files: FileNames) -> list[str]:
    """Each name as typed. The name of a file that is there is never cut."""
    if files.has(cell):
        return [cell]
    lines = _filled(_NEVER_IN_A_NAME.split(cell))
    names = [name for line in lines for part in _cut_after_suffixes(line, files) for name in _cut_bare(part, files)]
    return names or [cell]


def _filled(parts: list[str]) -> list[str]:
    return [part.strip() for part in parts if part.strip()]


def _cut_after_suffixes(line: str, files: FileNames) -> Iterator[str]:
    """A suffix ends a name, whether or not that file has come yet."""
    gaps = [match.span(1) for match in _AFTER_SUFFIX.finditer(line)]
    starts = [0, *(end for _, end in gaps)]
    ends = [*(start for start, _ in gaps), len(line)]
    first = 0
    while first < len(starts):
        longer = range(first + 1, min(first + _MOST_PARTS_OF_A_NAME, len(starts)))
        last = max((last for last in longer if files.has(line[starts[first] : ends[last]])), default=first)
        yield from _filled([line[starts[first] : ends[last]]])
        first = last + 1


def _cut_bare(part: str, files: FileNames) -> list[str]:
    """Names without suffixes are a list only on the evidence of the files. Commas are common in names."""
    if files.has(part):
        return [part]
    by_semicolon = _filled(part.split(";"))
    if not _ENDS_IN_SUFFIX.search(part) and any(map(files.has, by_semicolon)):
        return by_semicolon
    by_either = _filled(_COMMA.split(part.replace(";", ", ")))
    return by_either if all(map(files.has, by_either)) else [part]
