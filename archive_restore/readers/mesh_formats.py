"""PLY, OBJ, STL and glTF, read by trimesh. It is handed bytes, and opens no file, whatever a mesh refers to."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import trimesh

from archive_restore.errors import ScanError
from archive_restore.readers.decode import decode
from archive_restore.readers.mesh_references import (
    as_text,
    is_library,
    material_maps,
    references_in,
    unpack_attachments,
)
from archive_restore.readers.meshes import NO_TEXTURE, Solid, bare_plaster

LEAST_VERTICES = 4  # fewer enclose nothing
_BY_NAME = ""  # stands for the texture that no reference leads to, and that has the scan's name
_PLY_CHANNELS = (("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"), ("r", "g", "b"))
_GLB_JSON_START = 20  # its length stands in the four bytes before the chunk's type
_GLTF_BYTE = 5121
_READABLE_EXTENSION = re.compile(r"KHR_(materials_\w+|lights_punctual|draco_mesh_compression)|EXT_texture_webp")
_GAMMA = 2.2  # near enough to sRGB's curve


class _Textures:
    """The pictures that came with a scan, each decoded when it is first asked for."""

    def __init__(self, companion: bytes) -> None:
        self.files = unpack_attachments(companion) or ({_BY_NAME: companion} if companion else {})
        self.pictures: list[np.ndarray] = []
        self.doubts: list[str] = []
        self._numbers: dict[str | int, int] = {}

    def number_of_file(self, reference: str) -> int:
        if _BY_NAME in self.files:
            reference = _BY_NAME
        if reference not in self.files:
            self.miss(reference)
            return NO_TEXTURE
        if reference not in self._numbers:
            try:
                self._add(reference, decode(self.files[reference]).pixels[..., :3])
            except ScanError as error:
                raise ScanError(f"its texture {reference}".strip() + f": {error}") from error
        return self._numbers[reference]

    def number_of_image(self, image: Any) -> int:
        """For one that trimesh has opened."""
        if id(image) not in self._numbers:
            self._add(id(image), np.asarray(image.convert("RGB")))
        return self._numbers[id(image)]

    def miss(self, reference: str) -> None:
        if reference:
            self.doubts.append(f"{reference} is not among the scans' files, so paint may be missing")

    def _add(self, key: str | int, picture: np.ndarray) -> None:
        self._numbers[key] = len(self.pictures)
        self.pictures.append(picture)


def load_solid(data: bytes, kind: str, companion: bytes | None = None) -> Solid:
    """`companion` is the packed files that it refers to, or a lone texture."""
    textures = _Textures(companion or b"")
    try:
        parts = _READERS[kind](data, kind, textures)
    except ScanError:
        raise
    except Exception as error:  # the parsers raise whatever they run into
        raise ScanError(f"the {kind.upper()} file is damaged or cut short ({error!r})") from error
    parts = [part for part in parts if not part.is_cloud] or parts
    if sum(len(part.vertices) for part in parts) < LEAST_VERTICES:
        raise ScanError(f"the {kind.upper()} file holds no surface")
    solid = _united(parts)
    if not np.isfinite(solid.vertices).all():
        raise ScanError("some of its coordinates are not numbers")
    return replace(solid, textures=tuple(textures.pictures), doubts=tuple(dict.fromkeys(textures.doubts)))


def _united(parts: Sequence[Solid]) -> Solid:
    firsts = np.cumsum([0, *(len(part.vertices) for part in parts[:-1])])
    return Solid(
        vertices=np.concatenate([part.vertices for part in parts]),
        colours=np.concatenate([part.colours for part in parts]),
        uv=np.nan_to_num(np.concatenate([part.uv for part in parts])),
        faces=np.concatenate([part.faces + first for part, first in zip(parts, firsts, strict=True)]),
        face_textures=np.concatenate([part.face_textures for part in parts]),
        own_units=parts[0].own_units,
    )


def _geometries(data: bytes, kind: str, **options: Any) -> list[tuple[Any, np.ndarray]]:
    """Each mesh or cloud, with the matrix that its node and that node's parents give it."""
    scene = trimesh.load_scene(io.BytesIO(data), kind, process=False, **options)
    nodes = (scene.graph[node] for node in sorted(scene.graph.nodes_geometry, key=str))
    placed = [(scene.geometry[name], matrix) for matrix, name in nodes]
    return [entry for entry in placed if isinstance(entry[0], trimesh.Trimesh | trimesh.PointCloud)]


def _uv(geometry: Any) -> np.ndarray | None:
    return getattr(geometry.visual, "uv", None)


def _part(geometry: Any, colours: np.ndarray | None, texture: int | np.ndarray = NO_TEXTURE) -> Solid:
    count = len(geometry.vertices)
    faces = np.asarray(getattr(geometry, "faces", ()), np.int64).reshape(-1, 3)
    uv = _uv(geometry)
    return Solid(
        vertices=np.asarray(geometry.vertices),
        colours=bare_plaster(count) if colours is None else np.broadcast_to(colours[..., :3], (count, 3)),
        uv=np.zeros((count, 2), np.float32) if uv is None else np.asarray(uv),
        faces=faces,
        face_textures=np.full(len(faces), texture, np.int32),
    )


def _vertex_colours(geometry: Any) -> np.ndarray | None:
    """Where a geometry has a material too, trimesh keeps them elsewhere."""
    visual = geometry.visual
    if isinstance(visual, trimesh.visual.TextureVisuals):
        colours = geometry.vertex_attributes.get("color", visual.vertex_attributes.get("color"))
    else:
        colours = visual.vertex_colors if getattr(visual, "defined", True) else None
    return _as_bytes(colours) if colours is not None and len(colours) == len(geometry.vertices) else None


def _as_bytes(colours: np.ndarray) -> np.ndarray:
    """Programs write 0 to 1, 0 to 255 or 0 to 65,535, in numbers of any type."""
    values = np.nan_to_num(np.asarray(colours))
    if values.dtype == np.uint8:
        return values
    highest = values.max(initial=0)
    white = 65535 if highest > 2 * 255 else 255 if highest > 2 else 1  # a highlight may overshoot
    return np.clip(np.rint(values / white * 255), 0, 255).astype(np.uint8)


def _read_stl(data: bytes, kind: str, _textures: _Textures) -> list[Solid]:
    return [_part(geometry, _vertex_colours(geometry)) for geometry, _ in _geometries(data, kind)]


def _read_ply(data: bytes, kind: str, textures: _Textures) -> list[Solid]:
    references = references_in(data[: data.find(b"end_header")], kind) or [_BY_NAME]
    numbers = np.array([textures.number_of_file(reference) for reference in references])
    is_textured = bool(textures.pictures)  # only then are vertices split along the textures' seams
    parts = []
    for geometry, _ in _geometries(data, kind, skip_materials=True, fix_texture=is_textured):
        elements = geometry.metadata["_ply_raw"]
        if is_textured and _uv(geometry) is not None:
            parts.append(_part(geometry, None, numbers[_ply_texture_numbers(elements["face"])]))
        else:
            colours = _ply_colours(elements["vertex"])
            parts.append(_part(geometry, _vertex_colours(geometry) if colours is None else colours))
    return parts


def _ply_texture_numbers(faces: dict[str, Any]) -> np.ndarray | int:
    """As MeshLab writes them."""
    return np.ravel(faces["data"]["texnumber"]).astype(int) if "texnumber" in faces["properties"] else 0


def _ply_colours(vertices: dict[str, Any]) -> np.ndarray | None:
    properties = {name.lower(): name for name in vertices["properties"]}
    for channels in _PLY_CHANNELS:
        if properties.keys() >= set(channels):
            return _as_bytes(np.column_stack([vertices["data"][properties[channel]] for channel in channels]))
    return None


def _read_obj(data: bytes, kind: str, textures: _Textures) -> list[Solid]:
    """trimesh reads only the first library that is named, so all are given to it as one."""
    library = b"\n".join(content for reference, content in textures.files.items() if is_library(reference))
    paints = {entry.material: entry.reference for entry in material_maps(library) if entry.is_paint}
    text = f"mtllib all\n{as_text(data)}"
    geometries = [geometry for geometry, _ in _geometries(text.encode(), kind, resolver={"all": as_text(library)})]
    mapped = [geometry for geometry in geometries if _uv(geometry) is not None]
    if mapped and not textures.files:
        textures.doubts.append("it has texture coordinates, but no MTL file or texture was found")
    if len(mapped) > 1 and _BY_NAME in textures.files:
        textures.doubts.append("it has several materials, but no MTL file says which texture each one takes")
    return [_obj_part(geometry, paints, textures) for geometry in geometries]


def _obj_part(geometry: Any, paints: dict[str, str], textures: _Textures) -> Solid:
    material = getattr(geometry.visual, "material", None)
    stated = getattr(material, "kwargs", {})
    only_paint = next(iter(paints.values())) if len(paints) == 1 and not stated else _BY_NAME  # for want of `usemtl`
    paint = paints.get(getattr(material, "name", ""), only_paint)
    colours = _vertex_colours(geometry)
    if colours is None and not paint and np.size(stated.get("kd", ())) == 3:
        colours = _as_bytes(stated["kd"])
    return _part(geometry, colours, NO_TEXTURE if _uv(geometry) is None else textures.number_of_file(paint))


def _read_gltf(data: bytes, kind: str, textures: _Textures) -> list[Solid]:
    tree = _gltf_tree(data, kind)
    _check_gltf(tree, textures)
    is_linear = _has_linear_colours(tree)
    geometries = _geometries(data, kind, resolver=textures.files)  # all held at once, so their images' ids last
    parts = []
    for geometry, matrix in geometries:
        material = getattr(geometry.visual, "material", None)
        image = getattr(material, "baseColorTexture", None)
        factor = getattr(material, "baseColorFactor", None)
        colours = _vertex_colours(geometry)
        if colours is not None and is_linear:
            colours = _from_linear(colours)
        if colours is None and factor is not None and not textures.doubts:
            colours = _from_linear(factor)
        texture = NO_TEXTURE if image is None or _uv(geometry) is None else textures.number_of_image(image)
        part = _part(geometry, colours, texture)
        parts.append(replace(part, vertices=trimesh.transform_points(part.vertices, matrix), own_units="m"))
    if tree.get("images") and not textures.pictures and not textures.doubts:
        textures.doubts.append("none of its pictures could be read as its paint")
    return parts


def _gltf_tree(data: bytes, kind: str) -> dict[str, Any]:
    if kind == "gltf":
        return json.loads(data)
    length = int.from_bytes(data[_GLB_JSON_START - 8 : _GLB_JSON_START - 4], "little")
    return json.loads(data[_GLB_JSON_START : _GLB_JSON_START + length])


def _check_gltf(tree: dict[str, Any], textures: _Textures) -> None:
    """trimesh passes over what it cannot read, and would give a wrong shape or none."""
    for extension in tree.get("extensionsRequired", ()):
        if not _READABLE_EXTENSION.fullmatch(extension):
            raise ScanError(f"the glTF extension {extension} is not supported: export it without compression")

    def missing(entries: str) -> list[str]:
        uris = (entry["uri"] for entry in tree.get(entries, ()) if "uri" in entry)
        return [uri for uri in uris if not uri.startswith("data:") and uri not in textures.files]

    for uri in missing("buffers"):
        raise ScanError(f"its shape is in {uri}, which is not among the scans' files: put that beside it")
    for uri in missing("images"):
        textures.miss(uri)


def _has_linear_colours(tree: dict[str, Any]) -> bool:
    """glTF's vertex colours are meant to be linear. Programs that write bytes leave them as they were scanned."""
    attributes = [primitive["attributes"] for mesh in tree.get("meshes", ()) for primitive in mesh["primitives"]]
    accessors = [tree["accessors"][named["COLOR_0"]] for named in attributes if "COLOR_0" in named]
    return any(accessor["componentType"] != _GLTF_BYTE for accessor in accessors)


def _from_linear(colours: np.ndarray) -> np.ndarray:
    return np.rint(255 * (colours / 255) ** (1 / _GAMMA)).astype(np.uint8)


_READERS = {"stl": _read_stl, "ply": _read_ply, "obj": _read_obj, "glb": _read_gltf, "gltf": _read_gltf}
