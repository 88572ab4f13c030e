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


@dataclass(frozen=True)
class SearchSettings:
    index_every: int = 4  # nodes; the two strides share no factor, so that some pair always lines up
    query_every: int = 3
    hits: int = 12
    probes: int = 6
    top_k: int = 20
    least_votes: float = 0.03
    shard_megabytes: float = 128


@dataclass(frozen=True)
class AssemblySettings:
    hypotheses: int = 4  # peaks of the matching matrix that are grown into poses
    leading_candidates: int = 4
    thresholds: tuple[float, ...] = (0.98, 0.9, 0.7)
    pair_network: bool = True
    group_matching: bool = True
    overlap_veto: bool = True
    joint_refinement: bool = True
