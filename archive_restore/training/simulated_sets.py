"""Writes broken pictures as a set: `scans/` under random names, and `truth.json`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from archive_restore.errors import RestoreError
from archive_restore.geometry.poses import compose, to_matrix
from archive_restore.materials.fresco.point_clouds import scan_slab
from archive_restore.settings import SimulationSettings
from archive_restore.simulation.pieces import Piece
from archive_restore.simulation.plate_layout import BACKINGS, lay_out
from archive_restore.simulation.sources import draw_sources

TOLERANCES = {"torn": 5, "strips": 0, "fresco": 15}  # in pixels
SLAB_TOLERANCE_MM = 5
PIECES_PER_PLATE = 12
PIECES_MIXED = 600  # how many pieces are shuffled before they are dealt onto plates


@dataclass(frozen=True)
class _Named:
    name: str
    source: str
    piece: Piece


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
        more: dict[str, Any] = {}
        if body := chosen[0].piece.slab:
            file, corners, (data, transform) = f"{stem}.ply", [0j], scan_slab(self.rng, chosen[0].piece, body)
            more = {"transform": transform.round(6).tolist(), "px_per_mm": body.px_per_mm}
        elif backing := self.settings.plates:
            colour = list(BACKINGS)[self.written % len(BACKINGS)] if backing == "mixed" else backing
            plate, corners = lay_out(self.rng, [named.piece.rgba for named in chosen], colour)
            file, data = (
                f"{stem}.jpg",
                cv2.imencode(".jpg", plate[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes(),
            )
        else:
            file, corners = f"{stem}.png", [0j]
            data = cv2.imencode(".png", cv2.cvtColor(chosen[0].piece.rgba, cv2.COLOR_RGBA2BGRA))[1].tobytes()
        (self.scans / file).write_bytes(data)
        for named, corner in zip(chosen, corners, strict=True):
            moments = cv2.moments(named.piece.rgba[..., 3], binaryImage=True)
            centre = complex(moments["m10"], moments["m01"]) / moments["m00"] + corner
            self.fragments[named.name] = {
                "file": file,
                "at": [round(centre.real, 2), round(centre.imag, 2)],
                "source": named.source,
                "matrix": to_matrix(compose(named.piece.pose, (1, -corner))).round(6).tolist(),
                **more,
            }
            if self.settings.material == "strips":
                self.fragments[named.name] |= {"turned": named.piece.pose[0] == -1, "unscored": named.piece.blank}


def simulate_set(paths: Sequence[Path], out: Path, settings: SimulationSettings) -> int:
    """Returns how many fragments it wrote."""
    scans = out / "scans"
    if scans.exists() and any(scans.iterdir()):
        raise RestoreError(f"{scans} already holds files: choose a new folder")
    writer, waiting, pairs, count = _Writer(scans, settings), [], [], 0
    for rng, (source, torn, touching) in draw_sources(paths, settings):
        scans.mkdir(parents=True, exist_ok=True)
        names = [rng.bytes(6).hex() for _ in torn]
        pairs += [
            [names[a] + side, names[b] + side] for a, b in touching for side in ("", "v")[: 1 + settings.two_sided]
        ]
        waiting += [_Named(name, source, piece) for name, piece in zip(names, torn, strict=True)]
        count += len(torn)
        if len(waiting) >= PIECES_MIXED:
            writer.write(waiting[:PIECES_MIXED])
            del waiting[:PIECES_MIXED]
    writer.write(waiting)
    tolerance = SLAB_TOLERANCE_MM if settings.slabs else TOLERANCES[settings.material]
    truth = {"material": settings.material, "tolerance": tolerance, "fragments": writer.fragments, "pairs": pairs}
    (out / "truth.json").write_text(json.dumps(truth), encoding="utf-8")
    return count
