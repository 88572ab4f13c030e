"""Frozen, typed settings, and the TOML file that overrides them. docs/usage.md describes each."""

from __future__ import annotations

import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from archive_restore.errors import SettingsError

DamageName = Literal["normal", "hard", "severe", "worn", "varied"]
Recommender = Literal["default", "opt-r", "opt-rl", "unc-r", "unc-rl"]
Format = Literal["tiff", "ora", "iiif", "pdf"]
Units = Literal["mm", "cm", "m", "in"]
BackingName = Literal["blue", "black", "white", "mixed"]
MAX_SIMULATED_PIECES = 20_000
MAX_FOREIGN_SHARE = 0.9
CutAction = Literal["keep", "drop", "join", "split", "whole", "plate", "undo"]
PlateNetwork = Literal["segmenter", "surveyor"]
Section = TypeVar("Section")


@dataclass(frozen=True)
class NetworkSettings:
    """The networks' depths and widths. They are saved with the weights."""

    branch_width: int = 64
    branch_layers: int = 3
    fusion_heads: int = 4
    trunk_width: int = 128
    trunk_layers: int = 5
    descriptor_width: int = 64
    decoder_layers: int = 1
    decoder_heads: int = 4
    scorer_width: int = 16
    close_look_width: int = 64
    segmenter_width: int = 16
    relief_layers: int = 2  # of the branch that reads a slab's fracture face

    def __post_init__(self) -> None:
        if self.branch_width % self.fusion_heads or self.descriptor_width % self.decoder_heads:
            raise SettingsError(
                "branch_width must be a multiple of fusion_heads, and descriptor_width of decoder_heads"
            )


@dataclass(frozen=True)
class TrainingSettings:
    networks: NetworkSettings = field(default_factory=NetworkSettings)
    encoder_steps: int = 12_000
    heaps: int = 300
    pair_steps: int = 2500
    segmenter_steps: int = 30_000
    batch_scale: int = 1  # multiplies the encoder's batches, which are sized for a CPU
    surveyor_steps: int = 12_000


@dataclass(frozen=True)
class SimulationSettings:
    damage: DamageName = "normal"
    pieces: tuple[int, int] = (20, 40)  # the least and the most, for each picture
    count: int | None = None  # pictures to tear; past those given, variations are made
    longest_side_px: int = 2000
    plates: BackingName | None = None  # lay the pieces out on this backing, and not one to a file
    two_sided: bool = False
    seed: int = 0
    material: str = ""  # the default material, if it is empty
    slabs: bool = False  # write 3D scans
    foreign_share: float = 0  # of the pieces, which belong to nothing

    def __post_init__(self) -> None:
        if not 1 <= self.pieces[0] <= self.pieces[1] <= MAX_SIMULATED_PIECES:
            raise SettingsError(f"the least and most pieces must lie in that order from 1 to {MAX_SIMULATED_PIECES:,}")
        if not 0 <= self.foreign_share <= MAX_FOREIGN_SHARE:
            raise SettingsError(f"the foreign share must lie from 0 to {MAX_FOREIGN_SHARE}")


@dataclass(frozen=True)
class SearchSettings:
    index_every: int = 4  # nodes; the two strides share no factor, so that some pair always lines up
    query_every: int = 3
    hits: int = 12
    probes: int = 6
    top_k: int = 20
    least_votes: float = 0.03
    shard_megabytes: float = 128.0


@dataclass(frozen=True)
class AssemblySettings:
    hypotheses: int = 4
    leading_candidates: int = 4
    thresholds: tuple[float, ...] = (0.98, 0.9, 0.7)
    false_share: float = 0.01
    pair_network: bool = True
    group_matching: bool = True
    loops: bool = True
    overlap_veto: bool = True
    joint_refinement: bool = True
    ribbon_matcher: bool = True

    def __post_init__(self) -> None:
        if (
            not self.thresholds
            or list(self.thresholds) != sorted(self.thresholds, reverse=True)
            or self.thresholds[0] > 1
        ):
            raise SettingsError("thresholds must be probabilities, from the highest to the lowest")
        if self.false_share > 1:
            raise SettingsError("false_share must be at most 1")

    def without_joining(self) -> AssemblySettings:
        """Under these an assembler lists its candidates, and joins none."""
        return replace(self, thresholds=(1.0,))


@dataclass(frozen=True)
class Settings:
    zoom: float | None = None  # chosen from the fragments if None
    cluster_fragments: int = 1024
    tune_encoder: bool = True
    search: SearchSettings = field(default_factory=SearchSettings)
    assembly: AssemblySettings = field(default_factory=AssemblySettings)


_WANTED = {bool: "true or false", int: "a whole number above 0", float: "a number above 0", tuple: "a list"}


def _checked(name: str, value: Any, default: Any) -> Any:
    """A value from a file, in the type of its default. A default of None stands for a number that is chosen."""
    if is_dataclass(default) and isinstance(value, Mapping):
        return overridden(default, value)
    if isinstance(default, tuple) and isinstance(value, list | tuple):
        return tuple(_checked(name, item, default[0]) for item in value)
    if value is None and default is None:
        return None
    kind = float if default is None else type(default)
    if kind is bool and isinstance(value, bool):
        return value
    if kind in (int, float) and type(value) in (int, kind) and 0 < value < math.inf:
        return kind(value)
    raise SettingsError(f"{name} must be {_WANTED.get(kind, 'a table')}, not {value!r}")


def overridden(defaults: Section, values: Mapping[str, Any]) -> Section:
    section: Any = defaults
    known = [setting.name for setting in fields(section)]
    if unknown := [name for name in values if name not in known]:
        raise SettingsError(f"{unknown[0]} is not a setting; here they are {', '.join(known)}")
    return replace(section, **{name: _checked(name, value, getattr(section, name)) for name, value in values.items()})


def read_settings(path: Path | None, defaults: Section) -> Section:
    try:
        return overridden(defaults, tomllib.loads(path.read_text(encoding="utf-8-sig"))) if path else defaults
    except (OSError, ValueError, SettingsError) as error:
        raise SettingsError(f"{path}: {error}") from error
