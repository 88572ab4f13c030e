"""What the names in a folder say: which files are scans, and which are two sides of a sheet."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from typing import Literal

Side = Literal["recto", "verso", ""]
SIDE_WORDS: dict[str, Side] = {
    **dict.fromkeys(("recto", "front", "obverse", "obv", "r"), "recto"),
    **dict.fromkeys(("verso", "back", "reverse", "rev", "v"), "verso"),
}

_CLUTTER_NAMES = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "readme", "license"}
_DOCUMENT_SUFFIXES = {"txt", "md", "rtf", "doc", "docx", "odt", "html", "csv", "tsv", "xls", "xlsx", "ods"}
_SIDECAR_SUFFIXES = {"json", "xml", "xmp", "log", "md5", "sha1", "sha256", "ini", "toml", "icc", "icm", "lnk"}
_UNFINISHED_SUFFIXES = {"part", "partial", "filepart", "crdownload", "tmp"}
_CLUTTER_SUFFIXES = _DOCUMENT_SUFFIXES | _SIDECAR_SUFFIXES | _UNFINISHED_SUFFIXES
_SOLID_SUFFIXES = {"ply", "obj", "stl", "glb", "gltf"}
_CAMERA_RAW_SUFFIX = re.compile("3fr|arw|cr2|cr3|crw|dng|eip|fff|iiq|mos|nef|nrw|orf|pef|raf|raw|rw2|rwl|sr2|srw|x3f")

# A word for a side has no letter beside it, and `r` or `v` no digit after it: `v2` is a version.
_SIDE_WORD = re.compile(rf"(?<![a-z])({'|'.join(SIDE_WORDS)})(?![a-z]|(?<=[rv])\d)")
_TEXTURE_ENDING = re.compile(r"([._-](0+|1001|tex(ture)?0*|diffuse|albedo|obj|ply))+$")


def _stem(name: str) -> str:
    """The whole path in lower case, without its suffix."""
    return posixpath.splitext(name.lower())[0]


def _suffix(name: str) -> str:
    """In lower case, without the dot."""
    return posixpath.splitext(name.lower())[1][1:]


def is_clutter(name: str) -> bool:
    """Notes, sidecars and system files are passed over. Anything else is tried, and listed if it fails."""
    if _suffix(name) in _CLUTTER_SUFFIXES:
        return True
    return any(part.startswith(".") or part in _CLUTTER_NAMES for part in name.lower().split("/"))


def is_camera_raw(name: str) -> bool:
    """Most are TIFFs inside, whose preview would pass for the picture."""
    return bool(_CAMERA_RAW_SUFFIX.fullmatch(_suffix(name)))


def solid_kind(name: str) -> str:
    """The format of a 3D scan, or nothing for any other file. STL and OBJ cannot be told by their content."""
    suffix = _suffix(name)
    return suffix if suffix in _SOLID_SUFFIXES else ""


def find_textures(names: Sequence[str]) -> dict[str, str]:
    """The texture of each 3D scan that has one: a picture of the same name, perhaps with `_0`, `_tex` or the like."""
    solid_by_stem = {_stem(name): name for name in names if solid_kind(name)}
    if not solid_by_stem:
        return {}
    textures = {}
    for name in names:
        stem = _stem(name)
        solid = solid_by_stem.get(stem) or solid_by_stem.get(_TEXTURE_ENDING.sub("", stem))
        if solid and not solid_kind(name):
            textures[solid] = name
    return textures


def side_of(name: str) -> tuple[str, Side]:
    """The name with its last word for a side taken out, and that side. `P12r.tif` and `p12v.jpg` give the same name."""
    stem = _stem(name)
    words = _SIDE_WORD.findall(stem)
    if not words:
        return stem, ""
    spelt_out = [word for word in words if len(word) > 1]  # these count for more than a lone letter
    deciding_word = (spelt_out or words)[-1]
    side = SIDE_WORDS[deciding_word]

    def blank_out(match: re.Match[str]) -> str:
        says_the_same = SIDE_WORDS[match[1]] == side and len(match[1]) == len(deciding_word)
        return "*" if says_the_same else match[0]

    return _SIDE_WORD.sub(blank_out, stem), side
