"""Frozen, typed settings. Lengths are in working pixels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

DamageName = Literal["normal", "hard", "severe", "worn", "varied"]


@dataclass(frozen=True)
class NetworkSettings:
    """The networks' depths and widths. They are saved with the weights."""

    branch_width: int = 64
    branch_layers: int = 3
    fusion_heads: int = 4
    trunk_width: int = 128
    trunk_layers: int = 5
    descriptor_width: int = 64
    decoder_layers: int = 2
    decoder_heads: int = 4
    scorer_width: int = 16
