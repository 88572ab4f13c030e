"""A set's truth, from its `truth.json`."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from archive_restore.errors import RestoreError
from archive_restore.geometry.poses import IDENTITY, Pose, from_matrix

Pair = tuple[str, str]
_UPSIDE_DOWN: Pose = (-1 + 0j, 0j)


@dataclass(frozen=True)
class Placement:
    fragment: str
    file: str
    centre: complex  # in the file
    cluster: str
    assembly: str
    pose: Pose  # from the file to the assembly
    side: str = ""

    @property
    def rotation(self) -> complex:
        rotation, _ = self.pose
        return rotation

    def place(self, point: complex) -> complex:
        """Where a point of the file lies in the assembly."""
        rotation, translation = self.pose
        return rotation * point + translation


@dataclass(frozen=True)
class Truth:
    fragments: dict[str, Placement]  # a true placement's cluster and assembly are its source
    unscored: set[str]
    pairs: set[Pair]  # neighbours; left and right, if only their order is known
    tolerance_px: float  # for 3D scans, millimetres
    gives_only_order: bool  # and no poses to hold a result to
    solids: dict[str, np.ndarray]  # for each 3D scan, the 4 x 4 matrix from its file to its source

    def are_neighbours(self, pair: Pair) -> bool:
        return pair in self.pairs or pair[::-1] in self.pairs


def read_truth(folder: Path) -> Truth:
    path = folder / "truth.json"
    try:
        document = json.loads(path.read_text(encoding="utf-8-sig"))
        entries = document["fragments"]
        return Truth(
            fragments={name: _true_placement(name, entry) for name, entry in entries.items()},
            unscored={name for name, entry in entries.items() if entry.get("unscored")},
            pairs={(a, b) for a, b in document["pairs"]},
            tolerance_px=document.get("tolerance") or 0,
            gives_only_order=_gives_only_order(document),
            solids={entry["file"]: np.array(entry["transform"]) for entry in entries.values() if "transform" in entry},
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RestoreError(f"{path}: not a set's truth ({error!r})") from error


def _gives_only_order(document: dict[str, Any]) -> bool:
    """Pairs can be judged by pose only with poses and a tolerance."""
    if not document.get("tolerance"):
        return True
    has_poses = any("matrix" in entry for entry in document["fragments"].values())
    return bool(document["pairs"]) and not has_poses


def _true_placement(name: str, entry: dict[str, Any]) -> Placement:
    source = entry["source"]
    placement = Placement(name, entry["file"], complex(*entry["at"]), source, source, _true_pose(entry))
    if "transform" not in entry:
        return placement
    # A 3D scan is scored in the plane of its source, where it lies as it is.
    centre_mm = placement.place(placement.centre) / entry["px_per_mm"]
    return Placement(name, entry["file"], centre_mm, source, source, IDENTITY)


def _true_pose(entry: dict[str, Any]) -> Pose:
    if "matrix" in entry:
        return from_matrix(entry["matrix"])
    return _UPSIDE_DOWN if entry.get("turned") else IDENTITY
