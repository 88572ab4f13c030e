"""Reads back the tables that `export` wrote."""

from __future__ import annotations

import csv
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from archive_restore.errors import RestoreError
from archive_restore.evaluation.truth import Pair, Placement
from archive_restore.geometry.poses import Pose, from_matrix
from archive_restore.readers.verdict_table import parse_pose

_Parsed = TypeVar("_Parsed")


class JoinRow(NamedTuple):
    pair: Pair
    probability: float
    used: bool
    ribbon_error: float  # NaN where the ribbon-matcher gave none
    pose: Pose | None  # of a row that is not used: from the second's file to the first's


def read_placements(path: Path) -> list[Placement]:
    return _read_table(path, "placements", _parse_placement)


def read_solid_poses(path: Path) -> dict[str, np.ndarray]:
    """For each 3D scan, the 3 x 4 matrix from its file to its assembly."""
    return dict(_read_table(path, "3D poses", lambda row: (row["file"], _parse_matrix(row, "t", 3, 4))))


def read_joins(path: Path, true_names: dict[str, str]) -> list[JoinRow]:
    """The joins between fragments that have `true_names`, under those names."""

    def parse(row: dict[str, str]) -> JoinRow | None:
        if row["a"] not in true_names or row["b"] not in true_names:
            return None
        return JoinRow(
            pair=(true_names[row["a"]], true_names[row["b"]]),
            probability=float(row["probability"]),
            used=row["used"] == "1",
            ribbon_error=float(row.get("ribbon_error") or "nan"),
            pose=parse_pose(row["pose"])[:2] if row.get("pose") else None,
        )

    return [join for join in _read_table(path, "joins", parse) if join]


def _read_table(path: Path, subject: str, parse: Callable[[dict[str, str]], _Parsed]) -> list[_Parsed]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as stream:
            return [parse(row) for row in csv.DictReader(stream)]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RestoreError(f"{path}: not a table of {subject} as `export` writes it ({error!r})") from error


def _parse_placement(row: dict[str, str]) -> Placement:
    return Placement(
        fragment=row.get("fragment", ""),
        file=row["file"].removeprefix("./"),
        centre=complex(float(row["x"]), float(row["y"])),
        cluster=row.get("cluster", row["assembly"]),
        assembly=row["assembly"],
        pose=from_matrix(_parse_matrix(row, "m", 2, 3)),
        side=row.get("side", ""),
    )


def _parse_matrix(row: dict[str, str], prefix: str, height: int, width: int) -> np.ndarray:
    return np.array([[float(row[f"{prefix}{i}{j}"]) for j in range(width)] for i in range(height)])
