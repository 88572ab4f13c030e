"""Reads weights folders, and chooses the one for each material."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from archive_restore.errors import SettingsError, WeightsError
from archive_restore.materials.protocol import Material
from archive_restore.materials.registry import DEFAULT_MATERIAL, material_named
from archive_restore.models.weights import ENCODER, NETWORKS, PAIR_NETWORK, SEGMENTER, SURVEYOR, TREES, Weights
from archive_restore.settings import NetworkSettings


def _read_networks(data: bytes) -> tuple[Material, NetworkSettings]:
    """A folder that names no material is for the default one."""
    shapes = json.loads(data)
    material = material_named(shapes.pop("material", DEFAULT_MATERIAL.name))
    return material, NetworkSettings(**shapes)


def weights_from_files(folder: Path, files: dict[str, bytes]) -> Weights:
    """`folder` is where the files came from. It need not exist any more."""
    material, networks = _read_networks(files[NETWORKS])
    if material.is_default and SURVEYOR not in files:  # release 0.2.0 trained none
        files = files | {SURVEYOR: (material.shipped_weights / SURVEYOR).read_bytes()}
    return Weights(folder, material.name, networks, files, shipped=folder == material.shipped_weights)


def read_weights(folder: Path) -> Weights:
    try:
        material, _ = _read_networks((folder / NETWORKS).read_bytes())
        names = [NETWORKS, ENCODER, PAIR_NETWORK, TREES]
        if material.is_default:
            names.append(SEGMENTER)
        if material.is_default and (folder / SURVEYOR).exists():
            names.append(SURVEYOR)
        files = {name: (folder / name).read_bytes() for name in names}
        return weights_from_files(folder.resolve(), files)
    except (OSError, ValueError, TypeError, AttributeError, SettingsError) as error:
        raise WeightsError(f"{folder} is not a weights folder as `train` writes it: {error}") from error


class Models(dict[str, Weights]):
    """The weights for each material, by its name: those given, or else the shipped ones."""

    def __init__(self, folders: Iterable[Path] = ()) -> None:
        for weights in map(read_weights, folders):
            first = self.setdefault(weights.material, weights)
            if first != weights:
                raise WeightsError(f"{first.folder} and {weights.folder} are both for {weights.material}")

    def __missing__(self, material: str) -> Weights:
        shipped = read_weights(material_named(material).shipped_weights)
        if shipped.material != material:
            raise WeightsError(f"{shipped.folder / NETWORKS} must name {material} as its material")
        return self.setdefault(material, shipped)
