"""Sides: find which fragments are the two faces of one piece."""

from __future__ import annotations

import itertools
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import SIDE_PAIR, Scan, unpack_mask
from archive_restore.readers.file_names import side_of
from archive_restore.results.inventory import Inventory, find_ids
from archive_restore.runtime.workers import Workers

PAIRS_PER_TASK = 32
MAX_SCANS_PER_GROUP = 8  # more under one inventory number is a box, not a sheet
OUTLINE_SIDE_PX = 200
Face = tuple[int, Segment, int, float]  # id, where its mask lies, and its area
Trial = tuple[list[Face], list[Face], float | None]


class ReverseSides(NamedTuple):
    keys: list[str]
    others: np.ndarray  # for each live fragment, the number of its other side, or -1
    mirrors: (
        np.ndarray
    )  # (fragments, 2): turn and shift of `z -> turn * conj(z) + shift`, from its pixels to its twin's


def stated_side(scan: Scan) -> str:
    return scan.side or side_of(scan.file)[1]


def scan_pairs(scans: Sequence[Scan]) -> list[tuple[int, int]]:
    """The contents that the catalogue or the file names say are two sides. Their outlines have the last word."""
    groups = defaultdict(list)
    for scan in scans:
        name, side = side_of(scan.file)
        if side:
            groups["name", posixpath.join(scan.url.removesuffix(scan.file), name)].append(scan)
        if scan.inventory:
            groups["inventory", scan.inventory.casefold()].append(scan)
    pairs = set()
    for group in groups.values():
        ordered = sorted(group, key=lambda scan: (stated_side(scan) == "verso", scan.content))
        if len(group) <= MAX_SCANS_PER_GROUP:
            pairs |= {(a.content, b.content) for a, b in itertools.combinations(ordered, 2) if a.content != b.content}
    return sorted(pairs)


def _pair_up(store: Segments, tried: list[str], trials: Sequence[Trial]) -> Segment:
    from archive_restore.geometry.ribbon import trace_ribbon
    from archive_restore.matching.mirrored_outlines import pair_sides

    def outlines(faces: list[Face]) -> dict[int, np.ndarray]:
        found = {}
        for (face, *_, area_px), mask in zip(
            faces, store.read_rows([face[1:3] for face in faces], "masks"), strict=True
        ):
            zoom = min(OUTLINE_SIDE_PX / area_px**0.5, 1)
            if ribbon := trace_ribbon(unpack_mask(mask)[..., None].repeat(4, axis=2), zoom):
                found[face] = ribbon.points.astype(complex) / zoom
        return found

    rows = []
    for front_faces, back_faces, scale in trials:
        fronts, backs = outlines(front_faces), outlines(back_faces)
        found = pair_sides(list(fronts.values()), list(backs.values()), scale)
        rows.append(np.array([(list(fronts)[i], list(backs)[j], *mirror) for i, j, mirror in found], SIDE_PAIR))
    return store.write({"tried": np.array([int(name[:16], 16) for name in tried], np.uint64), "twins": rows})


def find_reverse_sides(inventory: Inventory, workers: Workers) -> ReverseSides:
    archive, ids = inventory.archive, inventory.ids
    reverse_sides = ReverseSides([], np.full(len(ids), -1), np.zeros((len(ids), 2), complex))
    by_content = np.argsort(inventory.stored["content"], kind="stable")
    contents, wanted = inventory.stored["content"][by_content], {}
    for pair in scan_pairs(inventory.usable):
        front, back = (
            by_content[np.searchsorted(contents, np.uint64(c)) : np.searchsorted(contents, np.uint64(c), "right")]
            for c in pair
        )
        if len(front) and len(back):
            dpi = inventory.dpi[[front[0], back[0]]]
            scale = dpi[1] / dpi[0] if dpi.all() else None
            wanted[digest(pair, scale)[:16]] = front, back, scale

    def done() -> dict[str, tuple[str, int]]:
        keys = list(archive.under("sides"))
        tables = zip(keys, archive.segments.read([archive.segment(key) for key in keys], "tried"), strict=True)
        return {f"{name:016x}": (key, row) for key, table in tables for row, name in enumerate(table.tolist())}

    def faces(places: np.ndarray) -> list[Face]:
        columns = inventory.stored["id"], inventory.stored_batches, inventory.stored_rows, inventory.stored["area_px"]
        return [
            (face, inventory.segments[batch], row, area)
            for face, batch, row, area in zip(*(c[places].tolist() for c in columns), strict=True)
        ]

    def start(names: list[str]) -> object:
        trials = [(faces(wanted[name][0]), faces(wanted[name][1]), wanted[name][2]) for name in names]
        return workers.executor.submit(_pair_up, archive.segments, names, trials)

    if not wanted:
        return reverse_sides
    missing = sorted(wanted.keys() - done().keys())
    parts = [missing[first : first + PAIRS_PER_TASK] for first in range(0, len(missing), PAIRS_PER_TASK)]
    for names, segment in workers.results("sides", parts, start):
        archive.commit({f"sides/{digest(names)}": Entry(segment)})
    places = [place for name, place in sorted(done().items()) if name in wanted]
    reverse_sides.keys.extend({key for key, _ in places})
    found = np.concatenate(archive.segments.read_rows([(archive.segment(key), row) for key, row in places], "twins"))
    for a, b, rotation, translation in zip(
        find_ids(ids, found["recto"])[0],
        find_ids(ids, found["verso"])[0],
        found["rotation"],
        found["translation"],
        strict=True,
    ):
        if a != b and reverse_sides.others[a] < 0 and reverse_sides.others[b] < 0:
            reverse_sides.others[[a, b]], reverse_sides.mirrors[[a, b]] = (
                (b, a),
                ((rotation, translation), (1 / rotation.conj(), -(translation / rotation).conj())),
            )
    return reverse_sides
