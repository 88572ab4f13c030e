"""A weights folder, held as bytes so that it can be named and sent to workers without importing torch."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from archive_restore.errors import WeightsError
from archive_restore.settings import NetworkSettings

if TYPE_CHECKING:
    from torch import nn

SHIPPED = Path(__file__).with_name("torn")
NETWORKS, TREES = "networks.json", "trees.txt"
ENCODER, PAIR_NETWORK, SEGMENTER = "encoder.safetensors", "pair_network.safetensors", "segmenter.safetensors"
Network = TypeVar("Network", bound="nn.Module")


@dataclass(frozen=True)
class Weights:
    folder: Path
    networks: NetworkSettings
    files: dict[str, bytes] = field(hash=False)

    def digest(self, *names: str) -> str:
        return hashlib.sha256(b"".join(self.files[name] for name in names)).hexdigest()[:24]

    def load(self, network: Network, name: str, device: Literal["cpu", "cuda"] = "cpu") -> Network:
        import safetensors.torch

        try:
            network.load_state_dict(safetensors.torch.load(self.files[name]))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise WeightsError(f"{self.folder / name} does not fit the networks in {NETWORKS}: {error}") from error
        return network.to(device).eval()


def read_weights(folder: Path | None = None) -> Weights:
    folder = folder.resolve() if folder else SHIPPED
    try:
        files = {name: (folder / name).read_bytes() for name in (NETWORKS, ENCODER, PAIR_NETWORK, TREES, SEGMENTER)}
        return Weights(folder, NetworkSettings(**json.loads(files[NETWORKS])), files)
    except (OSError, ValueError, TypeError) as error:
        raise WeightsError(f"{folder} is not a weights folder as `train` writes it: {error}") from error
