"""A weights folder, held as bytes so that it can be named and sent to workers without importing torch."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from archive_restore.errors import WeightsError
from archive_restore.settings import NetworkSettings

if TYPE_CHECKING:
    from torch import nn

NETWORKS, TREES = "networks.json", "trees.txt"
ENCODER, PAIR_NETWORK, SEGMENTER = "encoder.safetensors", "pair_network.safetensors", "segmenter.safetensors"
SURVEYOR = "surveyor.safetensors"
Network = TypeVar("Network", bound="nn.Module")


@dataclass(frozen=True)
class Weights:
    folder: Path
    material: str
    networks: NetworkSettings
    files: dict[str, bytes] = field(hash=False)
    shipped: bool

    def digest(self, *names: str) -> str:
        return hashlib.sha256(b"".join(self.files[name] for name in names)).hexdigest()[:24]

    def load(self, network: Network, name: str, device: Literal["cpu", "cuda"] = "cpu") -> Network:
        import safetensors.torch

        try:
            network.load_state_dict(safetensors.torch.load(self.files[name]))
        except (RuntimeError, safetensors.SafetensorError) as error:
            cause = f"does not fit the networks in {NETWORKS}, or is from an earlier release. Train it again"
            raise WeightsError(f"{self.folder / name} {cause}: {error}") from error
        return network.to(device).eval()
