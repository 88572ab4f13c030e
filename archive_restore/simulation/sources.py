"""The originals of a simulated set, each in its pieces, with the pairs of them that touch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import cKDTree

from archive_restore.geometry.curves import as_xy
from archive_restore.geometry.scale import STRIP_PX, TYPICAL_SIDE_PX
from archive_restore.materials.fresco.walls import draw_wall
from archive_restore.materials.strips.shredder import draw_shredder, shred
from archive_restore.materials.strips.simulated_pages import draw_page
from archive_restore.materials.strips.straightening import is_blank, straighten
from archive_restore.settings import SimulationSettings
from archive_restore.simulation.conditions import draw_condition
from archive_restore.simulation.originals import read_originals
from archive_restore.simulation.pieces import Piece, tear_picture
from archive_restore.simulation.variations import draw_back, draw_picture

SHORTEST_SEAM_PX = 16
TURNED_SHARE = 0.25  # of strips lie upside down


class Source(NamedTuple):
    name: str
    pieces: list[Piece]
    pairs: list[tuple[int, int]]


def _neighbours(pieces: list[Piece]) -> list[tuple[int, int]]:
    if not pieces:
        return []
    owners = np.repeat(np.arange(len(pieces)), [len(piece.polygon) for piece in pieces])
    points = as_xy(np.concatenate([piece.polygon for piece in pieces]))
    lengths = Counter(map(tuple, owners[cKDTree(points).query_pairs(1e-6, output_type="ndarray")].tolist()))
    return sorted((a, b) for (a, b), length in lengths.items() if a != b and length >= SHORTEST_SEAM_PX)


def _pictures(paths: Sequence[Path], settings: SimulationSettings) -> Iterator[tuple[str, np.ndarray]]:
    given, copies = [], Counter[str]()
    for path, picture in islice(read_originals(paths, settings.longest_side_px), settings.count):
        given += [picture] if settings.count else []
        copies[path.stem] += 1
        yield path.stem if copies[path.stem] == 1 else f"{path.stem}#{copies[path.stem]}", picture
    for number in range(len(given), settings.count or 0):
        rng = np.random.default_rng([settings.seed, 5, number])
        if settings.material == "strips":  # newly set in type, so that no two are alike
            yield (
                f"variation#{number}",
                draw_page(rng, given, min(STRIP_PX, settings.longest_side_px), typeset_share=1)[0],
            )
        else:
            yield f"variation#{number}", draw_picture(rng, given, given[number % len(given)].size / 3)


def _shredded(rng: np.random.Generator, name: str, page: np.ndarray, settings: SimulationSettings) -> Source:
    strips, pieces = shred(rng, page, draw_shredder(rng, settings.damage)), []
    for strip in strips:
        straight, pose = (
            straighten(strip.rgba, STRIP_PX / len(page)),
            (1 + 0j, complex(strip.left_px, strip.rows_px[0])),
        )
        piece = Piece(strip.rgba, pose, np.empty(0, complex), blank=not straight or is_blank(straight))
        if rng.random() < TURNED_SHARE:
            corner = pose[1] + complex(*strip.rgba.shape[1::-1]) - 1 - 1j
            piece = replace(piece, rgba=np.ascontiguousarray(strip.rgba[::-1, ::-1]), pose=(-1 + 0j, corner))
        pieces.append(piece)
    inked = [k for k, piece in enumerate(pieces) if not piece.blank]
    return Source(name, pieces, [(a, b) for a, b in pairwise(inked) if strips[b].place - strips[a].place == 1])


def _broken(rng: np.random.Generator, name: str, picture: np.ndarray, settings: SimulationSettings) -> Iterator[Source]:
    count = int(rng.integers(settings.pieces[0], settings.pieces[1] + 1))
    condition, given = draw_condition(rng, settings.damage, settings.material, settings.slabs), picture
    if settings.slabs:  # of a size that gives pieces some centimetres across
        side = int(TYPICAL_SIDE_PX * count**0.5)
        picture = (
            draw_wall(rng, side, side) if rng.random() < condition.plain_share else cv2.resize(picture, (side, side))
        )
    back = draw_back(rng, [picture], picture) if settings.two_sided else None
    pieces = tear_picture(rng, picture, count, condition, back)
    yield Source(name, pieces, _neighbours(pieces))
    whole = replace(condition, damage=replace(condition.damage, lost_share=0))
    for k in range(round(len(pieces) * settings.foreign_share / (1 - settings.foreign_share))):
        other = draw_picture(rng, [given], 9 * picture.size / 3 / count)[::-1]  # looks alike, but fits nowhere
        strangers = tear_picture(rng, np.ascontiguousarray(other), 9, whole, None if back is None else other)
        yield Source(f"{name} stranger#{k}", strangers[:1], [])


def draw_sources(paths: Sequence[Path], settings: SimulationSettings) -> Iterator[tuple[np.random.Generator, Source]]:
    for number, (name, picture) in enumerate(_pictures(paths, settings)):
        rng = np.random.default_rng([settings.seed, 3, number])
        strips = settings.material == "strips"
        for source in [_shredded(rng, name, picture, settings)] if strips else _broken(rng, name, picture, settings):
            yield rng, source
