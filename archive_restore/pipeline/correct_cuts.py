"""`correct`: overrules how one piece of a scan was cut. It is noted in the scan's records, and nothing is deleted."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from archive_restore.archive.scan_records import Scan
from archive_restore.archive.tables import unpack_mask
from archive_restore.errors import RestoreError, ScanError, SettingsError
from archive_restore.models.weights import Weights
from archive_restore.pipeline.withdraw import one_scan_named
from archive_restore.results.cut_corrections import Correction, corrections_of
from archive_restore.results.inventory import Inventory
from archive_restore.results.output_ids import fragment_name
from archive_restore.runtime.workers import Workers
from archive_restore.settings import CutAction
from archive_restore.stages.batch_writer import BatchWriter, ScanFiles, networks_of
from archive_restore.stages.scan_changes import store_records

Point = tuple[float, float]  # x and y, in the file's pixels


class _PointCount(NamedTuple):
    least: int
    most: float
    words: str


_POINTS_NEEDED = {
    "keep": _PointCount(1, 1, "one point, on the piece"),
    "drop": _PointCount(1, 1, "one point, on what is no piece"),
    "join": _PointCount(2, math.inf, "a point on each of the parts"),
    "split": _PointCount(2, math.inf, "two or more points, along a line from backing to backing"),
    "whole": _PointCount(0, 0, "no point"),
    "plate": _PointCount(0, 0, "no point"),
    "undo": _PointCount(0, 1, "no point, or one on the piece whose correction is to go"),
}


@dataclass(frozen=True)
class Recut:
    """Fragments by their ids, as in `placements.csv`."""

    removed: list[str]
    added: list[str]


class _StoredCut(NamedTuple):
    id: int
    alpha: np.ndarray
    origin: complex
    fringe_px: float
    in_use: bool

    def covers(self, point: complex) -> bool:
        own = point - self.origin
        height, width = self.alpha.shape
        return 0 <= own.real < width and 0 <= own.imag < height and self.alpha[int(own.imag), int(own.real)] > 0


class _Order(NamedTuple):
    """All that the task needs."""

    content: np.void  # its row of `CONTENT`
    files: ScanFiles
    page: int  # as its fragments state it
    cuts: list[_StoredCut]
    action: CutAction
    points: Sequence[Point]
    weights: Weights


class _Outcome(NamedTuple):
    out: list[int]
    kept: list[int]
    writer: BatchWriter  # with the fragments that the archive lacks


def _stretched(point: Point, across: float, down: float) -> complex:
    """A scan whose pixels are not square was stretched when it was read."""
    x, y = point
    return complex((x + 0.5) * across - 0.5, (y + 0.5) * down - 0.5)


def _cut_again(order: _Order) -> _Outcome:
    """A task."""
    from archive_restore.readers.decode import MAIN_PAGE, PictureFile
    from archive_restore.segmentation.cutouts import id_of
    from archive_restore.segmentation.detections import Cutout
    from archive_restore.segmentation.recutting import recut

    file = PictureFile(order.files.data)
    if order.page != MAIN_PAGE and order.page not in file.pictures:
        raise ScanError(f"it has no picture on page {order.page}")
    decoded = file.decode(order.page)
    in_use = [cut for cut in order.cuts if cut.in_use]
    present, dropped = (
        [Cutout(cut.alpha, int(cut.origin.real), int(cut.origin.imag), cut.fringe_px) for cut in cuts]
        for cuts in (in_use, [cut for cut in order.cuts if not cut.in_use])
    )
    points = [_stretched(point, *decoded.stretch) for point in order.points]
    done = recut(decoded.pixels, present, dropped, order.action, points, networks_of(order.weights))
    by_id = {id_of(decoded.pixels, cutout): cutout for cutout in done.cutouts}
    stored = {cut.id for cut in order.cuts}
    writer = BatchWriter()
    if new := [cutout for fragment, cutout in by_id.items() if fragment not in stored]:
        writer.add_recut(order.content, order.files, order.page, decoded, new)
    return _Outcome([in_use[place].id for place in done.replaced], list(by_id), writer)


def _places_on(inventory: Inventory, scan: Scan, page: int) -> np.ndarray:
    """Before format 3 a file's only page had the number 0."""
    places = inventory.batches.fragments_of(scan.content)
    return places[np.maximum(inventory.batches.fragments["page"][places], 1) == page]


def _stored_cuts(inventory: Inventory, places: np.ndarray) -> list[_StoredCut]:
    """The latest first, since that is the one that its user has in mind."""
    batches = inventory.batches
    places = places[np.argsort(-batches.revisions[batches.fragment_batches[places]], kind="stable")]
    masks = inventory.archive.segments.read_rows([batches.fragment_row(place) for place in places.tolist()], "masks")
    cuts = {}
    for place, mask in zip(places.tolist(), masks, strict=True):
        fragment, origin, fringe_px = batches.fragments[["id", "origin", "fringe_px"]][place].item()
        cuts[fragment] = _StoredCut(fragment, unpack_mask(mask), origin, fringe_px, bool(inventory.shown[place]))
    return list(cuts.values())


def _store(inventory: Inventory, scan: Scan, corrections: Sequence[Correction], writer: BatchWriter) -> None:
    """In the records of every path of the scan, so that it holds wherever the file goes."""
    stored = [correction.as_stored() for correction in corrections]
    records = [
        replace(record, corrections=stored, change="amended")
        for record in inventory.register.by_content[scan.content]
        if not record.moved
    ]
    store_records(inventory, records, writer)


def _correct(
    inventory: Inventory,
    workers: Workers,
    weights: Weights,
    scan: Scan,
    page: int,
    action: CutAction,
    points: Sequence[Point],
) -> None:
    batches = inventory.batches
    places = _places_on(inventory, scan, page)
    if batches.fragments["slab"][places].any():
        raise ScanError("it is a 3D scan, and only pictures can be corrected")
    files = ScanFiles(batches.read(scan.content, "files"), batches.read(scan.content, "mask_files") or None)
    stated_page = int(batches.fragments["page"][places[0]]) if len(places) else page
    content = batches.contents[batches.held.rows_of(scan.content)[0]]
    order = _Order(content, files, stated_page, _stored_cuts(inventory, places), action, points, weights)
    outcome = workers.call(_cut_again, order)
    new = Correction(action, page, [[float(x), float(y)] for x, y in points], outcome.out, outcome.kept)
    _store(inventory, scan, [*corrections_of(scan), new], outcome.writer)


def _fragments_at(inventory: Inventory, scan: Scan, page: int, point: Point) -> set[int]:
    """In use or not."""
    places = _places_on(inventory, scan, page)
    stretch = complex(np.fmax.reduce(inventory.batches.fragments["stretch"][places], initial=1 + 1j))
    stretched = _stretched(point, stretch.real, stretch.imag)
    return {cut.id for cut in _stored_cuts(inventory, places) if cut.covers(stretched)}


def _undo(inventory: Inventory, scan: Scan, page: int, points: Sequence[Point]) -> None:
    """Lifts the scan's last correction, or the last one of the piece at a point."""
    corrections = corrections_of(scan)
    numbers = list(range(len(corrections)))
    if points:
        there = _fragments_at(inventory, scan, page, points[0])
        numbers = [number for number in numbers if corrections[number].fragments & there]
    if not numbers:
        raise ScanError(f"there is no correction to undo{' at that point' * bool(points)}")
    lifted = corrections.pop(numbers[-1])
    if built_on_it := [later for later in corrections[numbers[-1] :] if later.fragments & lifted.fragments]:
        raise ScanError(f"a later `{built_on_it[-1].action}` builds on that `{lifted.action}`: undo it first")
    _store(inventory, scan, corrections, BatchWriter())


def _check_points(action: str, points: Sequence[Point]) -> None:
    if action not in _POINTS_NEEDED:
        raise SettingsError(f"the action must be one of {', '.join(_POINTS_NEEDED)}, not {action!r}")
    needed = _POINTS_NEEDED[action]
    if not needed.least <= len(points) <= needed.most:
        raise SettingsError(f"`{action}` takes {needed.words}")
    if not all(len(point) == 2 and all(abs(value) < 2**30 for value in point) for point in points):
        raise SettingsError("a point is two numbers, x and y, in the scan's pixels")


def _names_in_use(inventory: Inventory, scan: Scan) -> set[str]:
    places = inventory.batches.fragments_of(scan.content)
    return set(map(fragment_name, inventory.batches.fragments["id"][places[inventory.shown[places]]].tolist()))


def correct_cut(
    inventory: Inventory,
    workers: Workers,
    weights: Weights,
    name: str,
    page: int,
    action: CutAction,
    points: Sequence[Point],
) -> Recut:
    """`name` is the scan's, as `remove` takes it."""
    _check_points(action, points)
    scan = one_scan_named(inventory, name)
    try:
        if action == "undo":
            _undo(inventory, scan, page, points)
        else:
            _correct(inventory, workers, weights, scan, page, action, points)
    except ScanError as error:
        raise RestoreError(f"{scan.file}: {error}") from error
    before = _names_in_use(inventory, scan)
    after = _names_in_use(inventory.current(), scan)
    return Recut(removed=sorted(before - after), added=sorted(after - before))
