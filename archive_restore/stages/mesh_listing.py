"""Finds, in a folder that is listed, the files that belong to each 3D scan."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from archive_restore.archive.folders import Folder, Span
from archive_restore.readers.file_names import find_textures, solid_kind
from archive_restore.readers.mesh_references import (
    HEAD_BYTES,
    MaterialMap,
    ReferableFiles,
    is_library,
    material_maps,
    references_in,
)

FILES_READ_AT_ONCE = 16  # a glTF file is read whole, and may hold all its data
MOST_LIBRARY_BYTES = 2**24


class MeshFiles(NamedTuple):
    """Both are by 3D scan, and none is in both."""

    attachments: dict[str, dict[str, str]]  # each file that it refers to, by the reference
    textures: dict[str, str]  # where references lead to no picture: one that has the scan's name


def find_mesh_files(folder: Folder, names: Collection[str]) -> MeshFiles:
    """`names` are the user's files, with the material libraries."""
    others = [name for name in names if not solid_kind(name)]
    meshes = [name for name in names if solid_kind(name) in HEAD_BYTES]
    textures = find_textures([name for name in names if not is_library(name)])
    if not meshes or not others:
        return MeshFiles({}, textures)
    files = ReferableFiles(others)
    heads = _read(folder, [Span(mesh, 0, HEAD_BYTES[solid_kind(mesh)]) for mesh in meshes])
    references = {mesh: references_in(head, solid_kind(mesh)) for mesh, head in heads}
    direct = {mesh: _resolve(references[mesh], mesh, files) for mesh in meshes}
    libraries = sorted({file for found in direct.values() for file in found.values() if is_library(file)})
    library_spans = [Span(library, 0, MOST_LIBRARY_BYTES) for library in libraries]
    maps = {library: list(material_maps(data)) for library, data in _read(folder, library_spans)}

    attachments = {}
    for mesh, found in direct.items():
        own_maps = {file: maps[file] for file in found.values() if file in maps}
        attached = found | _resolve_maps(own_maps, mesh, files)
        paints = {entry.reference for entries in own_maps.values() for entry in entries if entry.is_paint}
        paints |= {reference for reference in references[mesh] if not is_library(reference)}
        may_be_renamed = mesh in textures and len(paints) <= 1 and paints.isdisjoint(attached)
        if attached and not may_be_renamed:
            attachments[mesh] = attached
    return MeshFiles(attachments, {mesh: texture for mesh, texture in textures.items() if mesh not in attachments})


def _read(folder: Folder, spans: Sequence[Span]) -> Iterator[tuple[str, bytes]]:
    """A file that cannot be read counts as empty here. The task that reads its scan reports it."""
    for first in range(0, len(spans), FILES_READ_AT_ONCE):
        some = spans[first : first + FILES_READ_AT_ONCE]
        for span, data in zip(some, folder.read(some), strict=True):
            yield span.name, b"" if isinstance(data, OSError) else data


def _resolve(references: Sequence[str], mesh: str, files: ReferableFiles) -> dict[str, str]:
    """An OBJ file and its library are often renamed together, and then it still names the old one."""
    found = {reference: file for reference in references if (file := files.find(reference, mesh))}
    if found or solid_kind(mesh) != "obj":
        return found
    name = posixpath.basename(mesh)
    library = files.find(f"{posixpath.splitext(name)[0]}.mtl", mesh) or files.find(f"{name}.mtl", mesh)
    return {"renamed.mtl": library} if library else {}


def _resolve_maps(maps: dict[str, list[MaterialMap]], mesh: str, files: ReferableFiles) -> dict[str, str]:
    """Some programs give a texture's path from the library, and some from the mesh."""
    return {
        entry.reference: file
        for library, entries in maps.items()
        for entry in entries
        if (file := files.find(entry.reference, library) or files.find(entry.reference, mesh))
    }
