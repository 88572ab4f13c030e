"""Recognise: link each new fragment to any other scan of the same piece, and let rescans supersede."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.migrations import is_same_file
from archive_restore.archive.scan_records import Scan
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import SAME_PIECE, SIGNATURE_WIDTH, unpack_mask
from archive_restore.errors import DamageError
from archive_restore.results.fragment_pixels import Row, cut_fragments, damaged_scans
from archive_restore.results.inventory import Inventory
from archive_restore.results.repeats import rescaled_dpi
from archive_restore.results.scan_register import ScanRegister, with_details_of
from archive_restore.retrieval.near_signatures import near_pairs
from archive_restore.runtime.executor import Future
from archive_restore.runtime.workers import Workers
from archive_restore.stages.scan_changes import amend

PAIRS_PER_TASK = 128
QUERIES_PER_TASK = 200_000
NEAR_AT_ONE_PATH = 0.6  # between signatures: a file saved over another is likely enough a rescan to look closer
TRIED_AT_ONE_PATH = 2
SAME_CUT = 0.5  # two cuts of one picture are one piece if they share this much of their union

Link = tuple[int, int, complex, complex]  # of `SAME_PIECE`


class _Trial(NamedTuple):
    a: int  # ids
    b: int
    row_a: Row
    row_b: Row
    at_one_path: bool


def _sign(store: Segments, segment: Segment, count: int) -> Segment:
    """The signatures of a batch that was stored without them. Those of a damaged scan stay 0."""
    from archive_restore.matching.same_piece import signature

    (fragments,) = store.read([segment], "fragments")
    rows = np.flatnonzero(~np.isin(fragments["content"], np.array(damaged_scans(store, segment), np.uint64))).tolist()
    signatures = np.zeros((count, SIGNATURE_WIDTH), np.float16)
    for place, rgba in cut_fragments(store, [(segment, row) for row in rows]):
        signatures[rows[place]] = signature(rgba, np.ascontiguousarray(rgba[..., 3]))
    return store.write({"signatures": signatures})


def _signatures(inventory: Inventory, workers: Workers) -> np.ndarray:
    """Of every stored fragment."""
    archive, batches = inventory.archive, inventory.batches
    counts = np.bincount(batches.fragment_batches, minlength=len(batches.keys))
    headers = archive.segments.headers(batches.segments)
    filled = np.flatnonzero(counts).tolist()
    keys = {
        batch: f"signatures/{batches.keys[batch]}" for batch in filled if "signatures" not in headers[batch].columns
    }

    def start(batch: int) -> Future:
        return workers.executor.submit(_sign, archive.segments, batches.segments[batch], int(counts[batch]))

    missing = [batch for batch, key in keys.items() if key not in archive.entries]
    for batch, segment in workers.results("recognise", missing, start):
        archive.commit({keys[batch]: Entry(segment)})
    segments = [archive.segment(keys[batch]) if batch in keys else batches.segments[batch] for batch in filled]
    return np.concatenate([np.empty((0, SIGNATURE_WIDTH), np.float16), *archive.segments.read(segments, "signatures")])


def _compare(store: Segments, trials: Sequence[_Trial]) -> list[Link]:
    from archive_restore.matching.same_piece import compare

    rows = list(dict.fromkeys(row for trial in trials for row in (trial.row_a, trial.row_b)))
    try:
        pixels = {rows[place]: rgba for place, rgba in cut_fragments(store, rows)}
    except DamageError:  # a stored scan's damage is for `verify` to name, and must not keep new scans out
        return [link for trial in trials for link in _compare(store, [trial])] if len(trials) > 1 else []
    poses = [compare(pixels[trial.row_a], pixels[trial.row_b], trial.at_one_path) for trial in trials]
    return [(trial.a, trial.b, *pose) for trial, pose in zip(trials, poses, strict=True) if pose]


def _scanned_over(register: ScanRegister) -> Iterator[tuple[Scan, Scan]]:
    """Each scan whose path now holds another that is in use, with that other. A bad scan is often withdrawn first."""
    for earlier in register.displaced:
        if not (earlier.moved or earlier.superseded or earlier.erased):
            later = register.scan_at(earlier.url)
            if later and later.in_use:
                yield earlier, later


def _shared_share(one: np.ndarray, other: np.ndarray, offset: complex) -> float:
    """The intersection over the union of two masks, the other lying `offset` from the one."""
    left, top = int(offset.real), int(offset.imag)
    ours = one[max(top, 0) :, max(left, 0) :]
    theirs = other[max(-top, 0) :, max(-left, 0) :]
    height, width = np.minimum(ours.shape, theirs.shape)
    shared = np.count_nonzero(ours[:height, :width] & theirs[:height, :width])
    return shared / (np.count_nonzero(one) + np.count_nonzero(other) - shared)


def _links_between_cuts(inventory: Inventory, before: np.ndarray, after: np.ndarray) -> Iterator[Link]:
    """For the stored fragments of one picture under two masks."""
    batches = inventory.batches
    pages = batches.fragments["page"]
    for old in before.tolist():
        rivals = after[pages[after] == pages[old]] if pages[old] else after  # earlier formats stored no page
        if not len(rivals):
            continue
        new = int(rivals[np.abs(batches.fragments["centre"][rivals] - batches.fragments["centre"][old]).argmin()])
        rows = inventory.archive.segments.read_rows([batches.fragment_row(old), batches.fragment_row(new)], "masks")
        (a, origin_a), (b, origin_b) = batches.fragments[["id", "origin"]][[old, new]].tolist()
        masks = [unpack_mask(row) > 127 for row in rows]
        if a != b and _shared_share(masks[0], masks[1], origin_b - origin_a) >= SAME_CUT:
            yield a, b, 1, origin_b - origin_a


def _pairs_at_one_path(signatures: np.ndarray, before: np.ndarray, after: np.ndarray) -> Iterator[tuple[int, int]]:
    for old in before.tolist():
        distances = np.linalg.norm(signatures[after].astype(np.float32) - signatures[old], axis=1)
        for nearest in np.argsort(distances)[:TRIED_AT_ONE_PATH]:
            if distances[nearest] < NEAR_AT_ONE_PATH:
                yield old, int(after[nearest])


def _pairs_anywhere(
    inventory: Inventory, workers: Workers, signatures: np.ndarray, is_new: np.ndarray
) -> Iterator[tuple[int, int]]:
    distinct = np.unique(inventory.batches.fragments["id"], return_index=True)[1]
    queries = np.flatnonzero(is_new[distinct])
    if not len(queries):
        return
    shared = workers.executor.share(signatures[distinct])
    parts = np.array_split(queries, len(queries) // QUERIES_PER_TASK + 1)
    for future in [workers.executor.submit(near_pairs, shared, part) for part in parts]:
        yield from distinct[workers.executor.result(future)].tolist()


def _find_links(inventory: Inventory, workers: Workers, is_new: np.ndarray) -> list[Link]:
    """`is_new` marks the stored fragments that have not been looked for."""
    batches = inventory.batches
    signatures = _signatures(inventory, workers)
    candidates = {(min(pair), max(pair)): False for pair in _pairs_anywhere(inventory, workers, signatures, is_new)}
    links: list[Link] = []
    for earlier, later in _scanned_over(inventory.register):
        before, after = batches.fragments_of(earlier.content), batches.fragments_of(later.content)
        if not is_new[after].any():
            continue
        if is_same_file(earlier, later) and not batches.fragments["slab"][after].any():
            links += _links_between_cuts(inventory, before, after)
        else:
            candidates |= {(min(pair), max(pair)): True for pair in _pairs_at_one_path(signatures, before, after)}

    ids = batches.fragments["id"]
    plates = batches.fragments[["content", "page"]]
    trials = [
        _Trial(int(ids[a]), int(ids[b]), batches.fragment_row(a), batches.fragment_row(b), at_one_path)
        for (a, b), at_one_path in sorted(candidates.items())
        if ids[a] != ids[b] and plates[a] != plates[b]  # a piece cannot lie twice on one plate
    ]
    parts = [trials[first : first + PAIRS_PER_TASK] for first in range(0, len(trials), PAIRS_PER_TASK)]
    store = inventory.archive.segments
    for _, found in workers.results("recognise", parts, lambda part: workers.executor.submit(_compare, store, part)):
        links += found
    return sorted(links, key=lambda link: link[:2])


def _link_new_batches(inventory: Inventory, workers: Workers) -> Inventory:
    archive, batches = inventory.archive, inventory.batches
    done = {key for entry in archive.under("recognised").values() for key in entry.metadata["batches"]}
    new = [batch for batch in np.unique(batches.fragment_batches).tolist() if batches.keys[batch] not in done]
    if not new:
        return inventory
    keys = [batches.keys[batch] for batch in new]
    links = _find_links(inventory, workers, np.isin(batches.fragment_batches, new))
    if links and f"repeats/{digest(keys)}" not in archive.entries:
        archive.keep(f"repeats/{digest(keys)}", {"links": np.array(links, SAME_PIECE)})
    archive.commit({f"recognised/{digest(keys)}": Entry(metadata={"batches": keys})})
    return inventory.current()


def _scale_of_rescan(inventory: Inventory, earlier: Scan, later: Scan) -> float | None:
    """Its pixels to each of the earlier scan's, if it shows every piece that that did; otherwise None."""
    ids = inventory.batches.fragments["id"]
    before, after = (ids[inventory.pieces_on(scan.content)].tolist() for scan in (earlier, later))
    rotations = {stand_in.id: stand_in.rotation for stand_in in map(inventory.stand_in, after)}
    pieces = [inventory.stand_in(fragment) for fragment in before]
    if not pieces or any(piece.id not in rotations for piece in pieces):
        return None
    return float(np.median([abs(piece.rotation / rotations[piece.id]) for piece in pieces]))


def _supersessions(inventory: Inventory) -> Iterator[Scan]:
    """The amended records of each scan that has been rescanned, and of its rescan, which takes over its catalogue."""
    rescans: dict[str, Scan] = {}  # by URL. One may supersede several
    for earlier, later in _scanned_over(inventory.register):
        scale = 1 if is_same_file(earlier, later) else _scale_of_rescan(inventory, earlier, later)
        if scale is None:
            continue
        for record in inventory.register.by_content[earlier.content]:
            if record.file == earlier.file and not record.moved:
                yield replace(record, superseded=True, rescan=later.content)
        details = replace(earlier, dpi=rescaled_dpi(earlier.dpi, scale))
        rescans[later.url] = with_details_of(rescans.get(later.url, later), details)
    yield from rescans.values()


def recognise(inventory: Inventory, workers: Workers) -> Inventory:
    """Returns the inventory as it is afterwards. With nothing new, it does nothing."""
    inventory = _link_new_batches(inventory, workers)
    return amend(inventory, list(_supersessions(inventory)))
