"""Writes torn pictures as a set: `scans/` under random names, and `truth.json`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial import cKDTree

from archive_restore.errors import RestoreError, SettingsError
from archive_restore.geometry.curves import as_xy
from archive_restore.geometry.poses import to_matrix
from archive_restore.settings import DamageName
from archive_restore.training.originals import read_originals
from archive_restore.training.simulation.pictures import draw_picture
from archive_restore.training.simulation.conditions import draw_condition
from archive_restore.training.simulation.pieces import Piece, tear_picture

TOLERANCE_PX = 5
SHORTEST_SEAM_PX = 16
MAX_PIECES = 20_000


def _neighbours(pieces: list[Piece]) -> list[tuple[int, int]]:
    owners = np.repeat(np.arange(len(pieces)), [len(piece.polygon) for piece in pieces])
    shared = owners[cKDTree(as_xy(np.concatenate([p.polygon for p in pieces]))).query_pairs(1e-6, output_type="ndarray")]
    lengths = Counter(map(tuple, shared.tolist()))
    return sorted((a, b) for (a, b), length in lengths.items() if a != b and length >= SHORTEST_SEAM_PX)


def _pictures(paths: Sequence[Path], count: int | None, longest_side_px: int, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    given = []
    for path, picture in islice(read_originals(paths, longest_side_px), count):
        given += [picture] if count else []
        yield path.stem, picture
    for number in range(len(given), count or 0):
        rng = np.random.default_rng([seed, 5, number])
        yield f"variation-{number}", draw_picture(rng, given, given[number % len(given)].size / 3)


def simulate_set(
    paths: Sequence[Path], out: Path, damage: DamageName, pieces: tuple[int, int], count: int | None, longest_side_px: int, seed: int
) -> int:
    if not 1 <= pieces[0] <= pieces[1] <= MAX_PIECES:
        raise SettingsError(f"the least and most pieces must lie in that order between 1 and {MAX_PIECES:,}")
    return write_set(_pictures(paths, count, longest_side_px, seed), out, damage, pieces, seed)


def write_set(
    pictures: Iterable[tuple[str, np.ndarray]], out: Path, damage: DamageName, pieces: tuple[int, int], seed: int
) -> int:
    """Tears each named picture into a number of pieces within `pieces`, and returns how many were written."""
    scans = out / "scans"
    if scans.exists() and any(scans.iterdir()):
        raise RestoreError(f"{scans} already holds files: choose a new folder")
    scans.mkdir(parents=True, exist_ok=True)
    truth: dict[str, Any] = {"material": "torn", "tolerance": TOLERANCE_PX, "fragments": {}, "pairs": []}
    copies: Counter[str] = Counter()
    for number, (name, picture) in enumerate(pictures):
        rng = np.random.default_rng([seed, 3, number])
        copies[name] += 1
        source = name if copies[name] == 1 else f"{name}#{copies[name]}"
        torn = tear_picture(rng, picture, int(rng.integers(pieces[0], pieces[1] + 1)), draw_condition(rng, damage))
        names = [rng.bytes(6).hex() for _ in torn]
        for fragment, piece in zip(names, torn, strict=True):
            (scans / f"{fragment}.png").write_bytes(cv2.imencode(".png", cv2.cvtColor(piece.rgba, cv2.COLOR_RGBA2BGRA))[1])
            moments = cv2.moments(piece.rgba[..., 3], binaryImage=True)
            truth["fragments"][fragment] = {
                "file": f"{fragment}.png",
                "at": [round(moments[axis] / moments["m00"], 2) for axis in ("m10", "m01")],
                "source": source,
                "matrix": to_matrix(piece.pose).round(6).tolist(),
            }
        truth["pairs"] += [[names[a], names[b]] for a, b in _neighbours(torn)]
    (out / "truth.json").write_text(json.dumps(truth), encoding="utf-8")
    return len(truth["fragments"])
