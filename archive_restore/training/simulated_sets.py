"""`simulate`: writes broken pictures as a set, with `scans/` under random names and `truth.json`."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from archive_restore.errors import RestoreError
from archive_restore.geometry.poses import compose, to_matrix
from archive_restore.materials.registry import DEFAULT_MATERIAL, material_named
from archive_restore.materials.simulating import Simulator
from archive_restore.settings import SimulationSettings
from archive_restore.simulation.originals import read_originals
from archive_restore.simulation.pieces import Piece
from archive_restore.simulation.plate_layout import BACKINGS, lay_out

SCANS = "scans"
TRUTH = "truth.json"
PIECES_PER_PLATE = 12
PIECES_MIXED = 600  # how many pieces are shuffled before they are dealt onto plates
PLATE_JPEG_QUALITY = 90
BREAKING_STREAM = 3  # these keep the random draws of one seed apart
VARIATION_STREAM = 5
SCANNING_STREAM = 6


@dataclass(frozen=True)
class _Fragment:
    name: str
    source: str
    piece: Piece


class _Scan(NamedTuple):
    suffix: str
    data: bytes
    corners: list[complex]  # where the first pixel of each piece lies in it
    truth: dict[str, Any]  # what it adds to each piece's


def _random_name(rng: np.random.Generator) -> str:
    return rng.bytes(6).hex()


def _verso_name(name: str) -> str:
    return f"{name}v"


def _versos(rectos: list[_Fragment]) -> list[_Fragment]:
    return [
        _Fragment(_verso_name(recto.name), f"{recto.source} verso", recto.piece.verso)
        for recto in rectos
        if recto.piece.verso
    ]


def _truth_of(fragment: _Fragment, file: str, corner: complex) -> dict[str, Any]:
    moments = cv2.moments(fragment.piece.rgba[..., 3], binaryImage=True)
    centroid = complex(moments["m10"], moments["m01"]) / moments["m00"] + corner
    return {
        "file": file,
        "at": [round(centroid.real, 2), round(centroid.imag, 2)],
        "source": fragment.source,
        "matrix": to_matrix(compose(fragment.piece.pose, (1, -corner))).round(6).tolist(),
    }


class _ScanWriter:
    """Shuffles fragments into scans, and keeps the truth of each."""

    def __init__(self, folder: Path, settings: SimulationSettings) -> None:
        self.folder = folder
        self.settings = settings
        self.rng = np.random.default_rng([settings.seed, SCANNING_STREAM])
        self.truths: dict[str, Any] = {}
        self.waiting: list[_Fragment] = []
        self.recto_scans = 0

    def add(self, fragments: list[_Fragment]) -> None:
        self.waiting += fragments
        if len(self.waiting) >= PIECES_MIXED:
            self._deal(self.waiting[:PIECES_MIXED])
            del self.waiting[:PIECES_MIXED]

    def finish(self) -> None:
        self._deal(self.waiting)

    def _deal(self, fragments: list[_Fragment]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        per_scan = PIECES_PER_PLATE if self.settings.plates else 1
        shuffled = [fragments[number] for number in self.rng.permutation(len(fragments))]
        for first in range(0, len(shuffled), per_scan):
            rectos = shuffled[first : first + per_scan]
            stem = _random_name(self.rng)
            if self.settings.two_sided:
                self._write(f"{stem}_recto", rectos)
                self._write(f"{stem}_verso", _versos(rectos)[::-1])
            else:
                self._write(stem, rectos)
            self.recto_scans += 1

    def _write(self, stem: str, fragments: list[_Fragment]) -> None:
        scan = self._scan([fragment.piece for fragment in fragments])
        file = stem + scan.suffix
        (self.folder / file).write_bytes(scan.data)
        for fragment, corner in zip(fragments, scan.corners, strict=True):
            self.truths[fragment.name] = {**_truth_of(fragment, file, corner), **scan.truth, **fragment.piece.truth}

    def _scan(self, pieces: list[Piece]) -> _Scan:
        if self.settings.plates:
            plate, corners = lay_out(self.rng, [piece.rgba for piece in pieces], self._backing(self.settings.plates))
            _, jpeg = cv2.imencode(".jpg", plate[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, PLATE_JPEG_QUALITY])
            return _Scan(".jpg", jpeg.tobytes(), corners, {})
        (piece,) = pieces
        if piece.body:
            solid = piece.body.scan(self.rng, piece.rgba, piece.pose)
            return _Scan(solid.suffix, solid.data, [0j], dict(solid.truth))
        _, png = cv2.imencode(".png", cv2.cvtColor(piece.rgba, cv2.COLOR_RGBA2BGRA))
        return _Scan(".png", png.tobytes(), [0j], {})

    def _backing(self, asked: str) -> str:
        return list(BACKINGS)[self.recto_scans % len(BACKINGS)] if asked == "mixed" else asked


def _originals(
    paths: Sequence[Path], simulator: Simulator, settings: SimulationSettings
) -> Iterator[tuple[str, np.ndarray]]:
    """Each picture to break, under a name of its own: those given, and then variations up to the count."""
    given = []
    namesakes = Counter[str]()
    for path, picture in islice(read_originals(paths, settings.longest_side_px), settings.count):
        if settings.count:  # otherwise no variation needs them, and they are not held in memory
            given.append(picture)
        namesakes[path.stem] += 1
        name = path.stem if namesakes[path.stem] == 1 else f"{path.stem}#{namesakes[path.stem]}"
        yield name, picture
    for number in range(len(given), settings.count or 0):
        rng = np.random.default_rng([settings.seed, VARIATION_STREAM, number])
        yield f"variation#{number}", simulator.draw_variation(rng, given, number, settings)


def _refuse_to_overwrite(out: Path) -> None:
    scans = out / SCANS
    if scans.is_dir() and any(scans.iterdir()):
        raise RestoreError(f"{scans} already holds files: choose a new folder")
    if os.path.lexists(out / TRUTH):
        raise RestoreError(f"{out / TRUTH} is there already, and would be overwritten: choose a new folder")
    for folder in (out, scans):
        if os.path.lexists(folder) and not folder.is_dir():
            raise RestoreError(f"{folder} is not a folder: choose another --out")


def simulate_set(paths: Sequence[Path], out: Path, settings: SimulationSettings) -> int:
    """Returns how many fragments it wrote, counting both sides of a piece as one."""
    material = material_named(settings.material or DEFAULT_MATERIAL.name)
    simulator = material.simulator
    simulator.check(settings)
    _refuse_to_overwrite(out)

    writer = _ScanWriter(out / SCANS, settings)
    pairs = []
    count = 0
    for number, (name, picture) in enumerate(_originals(paths, simulator, settings)):
        rng = np.random.default_rng([settings.seed, BREAKING_STREAM, number])
        for source in simulator.break_picture(rng, name, picture, settings):
            fragments = [_Fragment(_random_name(rng), source.name, piece) for piece in source.pieces]
            for a, b in source.pairs:
                pair = [fragments[a].name, fragments[b].name]
                pairs.append(pair)
                if settings.two_sided:
                    pairs.append([_verso_name(end) for end in pair])
            writer.add(fragments)
            count += len(fragments)
    writer.finish()

    tolerance = simulator.tolerance(settings)
    truth = {"material": material.name, "tolerance": tolerance, "fragments": writer.truths, "pairs": pairs}
    (out / TRUTH).write_text(json.dumps(truth), encoding="utf-8")
    return count
