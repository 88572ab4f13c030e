"""The other files that a 3D scan refers to: material libraries, textures and buffers."""

from __future__ import annotations

import io
import json
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

from archive_restore.readers.typed_names import plain

# How much of each kind of file is searched for references; None is all of it.
HEAD_BYTES = {"obj": 2**14, "ply": 2**14, "glb": 2**18, "gltf": None}
_LIBRARY_LINE = re.compile(r"^[ \t]*mtllib[ \t]+(.+)", re.MULTILINE)
_LIBRARY = re.compile(r"\S.*?\.mtl(?=[\s\"]|$)", re.IGNORECASE)
_PLY_TEXTURE = re.compile(r"^comment[ \t]+TextureFile[ \t]+(.*\S)", re.MULTILINE | re.IGNORECASE)
_GLTF_URI = re.compile(r'"uri"\s*:\s*("(?!data:)(?:[^"\\]|\\["/\\]|\\u[0-9a-fA-F]{4})*")')
_MATERIAL_LINE = re.compile(r"^[ \t]*(newmtl|map_\w+|bump|disp|decal|norm|refl)[ \t]+(.*\S)", re.M | re.I)
_ZIP_MAGIC = b"PK\x03\x04"
_UNIX = 3  # zipfile would record the system that it runs on


class MaterialMap(NamedTuple):
    material: str
    is_paint: bool  # the others give normals, gloss and the like
    reference: str  # as written, with any options before the name


def as_text(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def is_library(reference: str) -> bool:
    return reference.lower().endswith(".mtl")


def references_in(head: bytes, kind: str) -> list[str]:
    """As they are written, in the file's order."""
    text = as_text(head)
    if kind == "obj":
        return [name for line in _LIBRARY_LINE.findall(text) for name in _LIBRARY.findall(line.replace('"', " "))]
    if kind == "ply":
        return _PLY_TEXTURE.findall(text.partition("end_header")[0])
    return [json.loads(quoted, strict=False) for quoted in _GLTF_URI.findall(text)]


def material_maps(library: bytes) -> Iterator[MaterialMap]:
    material = ""
    for keyword, rest in _MATERIAL_LINE.findall(as_text(library)):
        if keyword.lower() == "newmtl":
            material = " ".join(rest.split())
        else:
            yield MaterialMap(material, keyword.lower() == "map_kd", rest)


class ReferableFiles:
    """Finds what a reference means among the files listed, and so never outside the folder that is ingested."""

    def __init__(self, files: Iterable[str]) -> None:
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for file in files:
            self._by_name[plain(posixpath.basename(file))].append(file)

    def find(self, reference: str, referrer: str) -> str:
        """The file, or nothing."""
        found = (self._find_path(path, posixpath.dirname(referrer)) for path in _spellings(reference))
        return next(filter(None, found), "")

    def _find_path(self, path: str, folder: str) -> str:
        """A path from another machine is sought by its last part: beside the referrer, and then below it."""
        name = posixpath.basename(path)
        namesakes = self._by_name.get(plain(name), [])
        for wanted in (posixpath.normpath(posixpath.join(folder, path)), posixpath.join(folder, name)):
            alike = [file for file in namesakes if plain(file) == plain(wanted)]
            if alike:
                return wanted if wanted in alike else alike[0]
        below = [file for file in namesakes if file.startswith(posixpath.join(folder, ""))]
        return below[0] if len(below) == 1 else ""


def _spellings(reference: str) -> list[str]:
    """glTF escapes names as in a URL. In an MTL file, options such as `-bm 0.5` may stand before the name."""
    path = reference.replace("\\", "/").replace('"', "")
    without_options = [path[space.end() :] for space in re.finditer(r"\s+", path) if path.startswith("-")]
    return [path, unquote(path), *without_options]


def pack_attachments(files: Mapping[str, bytes]) -> bytes:
    """A zip file, by reference. The same files always give the same bytes, since those identify the scan."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as package:
        for reference, data in sorted(files.items()):
            entry = zipfile.ZipInfo(reference)
            entry.create_system = _UNIX
            package.writestr(entry, data)
    return packed.getvalue()


def unpack_attachments(companion: bytes) -> dict[str, bytes]:
    """Nothing, if it is a lone texture that was known by its name."""
    if not companion.startswith(_ZIP_MAGIC):
        return {}
    with zipfile.ZipFile(io.BytesIO(companion)) as package:
        return {reference: package.read(reference) for reference in package.namelist()}
