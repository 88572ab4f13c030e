"""A weights folder, held as bytes so that it can be named and sent to workers without importing torch."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from archive_restore.errors import WeightsError
from archive_restore.settings import MATERIALS, MaterialName, NetworkSettings

if TYPE_CHECKING:
    from torch import nn

NETWORKS, TREES = "networks.json", "trees.txt"
ENCODER, PAIR_NETWORK, SEGMENTER = "encoder.safetensors", "pair_network.safetensors", "segmenter.safetensors"
Network = TypeVar("Network", bound="nn.Module")


@dataclass(frozen=True)
class Weights:
    folder: Path
    material: MaterialName
    networks: NetworkSettings
    files: dict[str, bytes] = field(hash=False)

    @property
    def shipped(self) -> bool:
        return self.folder == shipped_folder(self.material)

    def digest(self, *names: str) -> str:
        return hashlib.sha256(b"".join(self.files[name] for name in names)).hexdigest()[:24]

    def load(self, network: Network, name: str, device: Literal["cpu", "cuda"] = "cpu") -> Network:
        import safetensors.torch

        try:
            network.load_state_dict(safetensors.torch.load(self.files[name]))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise WeightsError(f"{self.folder / name} does not fit the networks in {NETWORKS}: {error}") from error
        return network.to(device).eval()


def shipped_folder(material: MaterialName) -> Path:
    return Path(__file__).resolve().with_name(material)


def read_weights(folder: Path) -> Weights:
    """A folder that names no material is for torn pieces. Those alone come with a segmenter."""
    try:
        shapes = json.loads((folder / NETWORKS).read_bytes())
        if (material := shapes.pop("material", "torn")) not in MATERIALS:
            raise ValueError(f"{material!r} is no material")
        names = (NETWORKS, ENCODER, PAIR_NETWORK, TREES, *[SEGMENTER] * (material == "torn"))
        files = {name: (folder / name).read_bytes() for name in names}
        return Weights(folder.resolve(), material, NetworkSettings(**shapes), files)
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise WeightsError(f"{folder} is not a weights folder as `train` writes it: {error}") from error


class Models(dict[MaterialName, Weights]):
    """The weights for each material: those given, or else the shipped ones."""

    def __init__(self, folders: Iterable[Path] = ()) -> None:
        for weights in map(read_weights, folders):
            if self.setdefault(weights.material, weights) != weights:
                raise WeightsError(
                    f"{self[weights.material].folder} and {weights.folder} are both for {weights.material}"
                )

    def __missing__(self, material: MaterialName) -> Weights:
        return self.setdefault(material, read_weights(shipped_folder(material)))
