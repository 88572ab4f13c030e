"""Writes torn pictures as a set: `scans/` under random names, and `truth.json`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial import cKDTree

from archive_restore.errors import RestoreError
from archive_restore.geometry.curves import as_xy
from archive_restore.geometry.poses import compose, to_matrix
from archive_restore.settings import SimulationSettings
from archive_restore.training.originals import read_originals
from archive_restore.training.simulation.conditions import draw_condition
from archive_restore.training.simulation.pictures import draw_back, draw_picture
from archive_restore.training.simulation.pieces import Piece, tear_picture
from archive_restore.training.simulation.plates import BACKINGS, lay_out

TOLERANCE_PX = 5
SHORTEST_SEAM_PX = 16
PIECES_PER_PLATE = 12
PIECES_MIXED = 600  # how many pieces are shuffled before they are dealt onto plates


@dataclass(frozen=True)
class _Named:
    name: str
    source: str
    piece: Piece


def _neighbours(pieces: list[Piece]) -> list[tuple[int, int]]:
    owners = np.repeat(np.arange(len(pieces)), [len(piece.polygon) for piece in pieces])
    shared = owners[
        cKDTree(as_xy(np.concatenate([p.polygon for p in pieces]))).query_pairs(1e-6, output_type="ndarray")
    ]
    lengths = Counter(map(tuple, shared.tolist()))
    return sorted((a, b) for (a, b), length in lengths.items() if a != b and length >= SHORTEST_SEAM_PX)


def _pictures(paths: Sequence[Path], settings: SimulationSettings) -> Iterator[tuple[str, np.ndarray]]:
    given, copies = [], Counter[str]()
    for path, picture in islice(read_originals(paths, settings.longest_side_px), settings.count):
        given += [picture] if settings.count else []
        copies[path.stem] += 1
        yield path.stem if copies[path.stem] == 1 else f"{path.stem}#{copies[path.stem]}", picture
    for number in range(len(given), settings.count or 0):
        rng = np.random.default_rng([settings.seed, 5, number])
        yield f"variation#{number}", draw_picture(rng, given, given[number % len(given)].size / 3)


class _Writer:
    def __init__(self, scans: Path, settings: SimulationSettings) -> None:
        self.scans, self.settings, self.rng = scans, settings, np.random.default_rng([settings.seed, 6])
        self.fragments: dict[str, Any] = {}
        self.written = 0

    def write(self, waiting: list[_Named]) -> None:
        per_file = PIECES_PER_PLATE if self.settings.plates else 1
        order = self.rng.permutation(len(waiting))
        for first in range(0, len(order), per_file):
            chosen, stem = [waiting[i] for i in order[first : first + per_file]], self.rng.bytes(6).hex()
            self._write_scan(f"{stem}_recto" if self.settings.two_sided else stem, chosen)
            if versos := [_Named(f"{n.name}v", f"{n.source} verso", n.piece.verso) for n in chosen if n.piece.verso]:
                self._write_scan(f"{stem}_verso", versos[::-1])
            self.written += 1

    def _write_scan(self, stem: str, chosen: list[_Named]) -> None:
        if backing := self.settings.plates:
            colour = list(BACKINGS)[self.written % len(BACKINGS)] if backing == "mixed" else backing
            plate, corners = lay_out(self.rng, [named.piece.rgba for named in chosen], colour)
            file, data = f"{stem}.jpg", cv2.imencode(".jpg", plate[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
        else:
            file, corners = f"{stem}.png", [0j]
            data = cv2.imencode(".png", cv2.cvtColor(chosen[0].piece.rgba, cv2.COLOR_RGBA2BGRA))[1]
        (self.scans / file).write_bytes(data)
        for named, corner in zip(chosen, corners, strict=True):
            moments = cv2.moments(named.piece.rgba[..., 3], binaryImage=True)
            centre = complex(moments["m10"], moments["m01"]) / moments["m00"] + corner
            self.fragments[named.name] = {
                "file": file,
                "at": [round(centre.real, 2), round(centre.imag, 2)],
                "source": named.source,
                "matrix": to_matrix(compose(named.piece.pose, (1, -corner))).round(6).tolist(),
            }


def simulate_set(paths: Sequence[Path], out: Path, settings: SimulationSettings) -> int:
    """Returns how many fragments it wrote."""
    scans = out / "scans"
    if scans.exists() and any(scans.iterdir()):
        raise RestoreError(f"{scans} already holds files: choose a new folder")
    writer, waiting, pairs, count = _Writer(scans, settings), [], [], 0
    for number, (source, picture) in enumerate(_pictures(paths, settings)):
        scans.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng([settings.seed, 3, number])
        pieces, condition = (
            int(rng.integers(settings.pieces[0], settings.pieces[1] + 1)),
            draw_condition(rng, settings.damage),
        )
        torn = tear_picture(
            rng, picture, pieces, condition, draw_back(rng, [picture], picture) if settings.two_sided else None
        )
        names = [rng.bytes(6).hex() for _ in torn]
        pairs += [
            [names[a] + side, names[b] + side]
            for a, b in _neighbours(torn)
            for side in ("", "v")[: 1 + settings.two_sided]
        ]
        waiting += [_Named(name, source, piece) for name, piece in zip(names, torn, strict=True)]
        count += len(torn)
        if len(waiting) >= PIECES_MIXED:
            writer.write(waiting[:PIECES_MIXED])
            del waiting[:PIECES_MIXED]
    writer.write(waiting)
    truth = {"material": "torn", "tolerance": TOLERANCE_PX, "fragments": writer.fragments, "pairs": pairs}
    (out / "truth.json").write_text(json.dumps(truth), encoding="utf-8")
    return count
