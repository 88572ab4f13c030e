"""What the names in a folder say: which files are scans, which are their masks, and which are two sides of a sheet."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from typing import Literal

Side = Literal["recto", "verso", ""]
_CLUTTER_NAMES = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "readme", "license"}
_CLUTTER_SUFFIXES = {
    ".txt", ".md", ".rtf", ".doc", ".docx", ".odt", ".csv", ".tsv", ".xls", ".xlsx", ".ods", ".json", ".xml", ".xmp",
    ".html", ".log", ".md5", ".sha1", ".sha256", ".ini", ".toml", ".icc", ".icm", ".lnk",
    ".mtl", ".part", ".partial", ".filepart", ".crdownload", ".tmp",
}  # fmt: skip
_RAW_SUFFIXES = {
    ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".eip", ".fff", ".iiq", ".mos", ".nef", ".nrw", ".orf", ".pef",
    ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srw", ".x3f",
}  # fmt: skip
SIDE_WORDS: dict[str, Side] = {
    **dict.fromkeys(("recto", "front", "obverse", "obv", "r"), "recto"),
    **dict.fromkeys(("verso", "back", "reverse", "rev", "v"), "verso"),
}
_SIDE = re.compile(rf"(?<![a-z])({'|'.join(SIDE_WORDS)})(?![a-z]|(?<=[rv])\d)")
_TEXTURE = re.compile(r"([._-](0+|1001|tex(ture)?0*|diffuse|albedo|obj|ply))+$")
_MASK = re.compile(r"[ ._-]mask$|(?<![^/])masks?[/_-]")


def _split(name: str) -> tuple[str, str]:
    return posixpath.splitext(name.lower())


def is_clutter(name: str) -> bool:
    """Notes, sidecars and system files are passed over. Anything else is tried, and listed if it fails."""
    parts = name.lower().split("/")
    return _split(name)[1] in _CLUTTER_SUFFIXES or any(part.startswith(".") or part in _CLUTTER_NAMES for part in parts)


def is_camera_raw(name: str) -> bool:
    """Most are TIFFs inside, whose preview would pass for the picture."""
    return _split(name)[1] in _RAW_SUFFIXES


def solid_kind(name: str) -> str:
    """The format of a 3D scan, or nothing for any other file. STL and OBJ cannot be told by their content."""
    return suffix[1:] if (suffix := _split(name)[1]) in (".ply", ".obj", ".stl") else ""


def find_textures(names: Sequence[str]) -> dict[str, str]:
    """The texture of each 3D scan that has one: a picture of the same name, perhaps with `_0`, `_tex` or the like."""
    solids = {_split(name)[0]: name for name in names if solid_kind(name)}
    pictures = ((_split(name)[0], name) for name in names if solids and not solid_kind(name))
    return {solid: name for stem, name in pictures if (solid := solids.get(stem) or solids.get(_TEXTURE.sub("", stem)))}


def find_masks(names: Sequence[str]) -> dict[str, str]:
    """The mask file of each scan that has one: `x_mask.png`, `x.tif.mask.png`, `mask_x.png` or `masks/x.png`."""
    masks = {_MASK.sub("", stem): name for name in names if _MASK.search(stem := _split(name)[0])}
    scans = (name for name in names if masks and not _MASK.search(_split(name)[0]))
    return {name: mask for name in scans if (mask := masks.get(name.lower()) or masks.get(_split(name)[0]))}


def side_of(name: str) -> tuple[str, Side]:
    """The name with its last word for a side taken out, and that side. `P12r.tif` and `p12v.jpg` give the same name."""
    stem = _split(name)[0]
    found = [*_SIDE.finditer(stem)]
    words = [match for match in found if len(match[1]) > 1] or found
    if not words:
        return stem, ""
    side = SIDE_WORDS[words[-1][1]]
    return _SIDE.sub(
        lambda match: "*" if SIDE_WORDS[match[1]] == side and len(match[1]) == len(words[-1][1]) else match[0], stem
    ), side
