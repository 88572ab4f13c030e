"""Pair sides: find which fragments are the two faces of one piece.

A trial compares the outlines in two scans that are said to show two sides. Each is stored under its own name.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import SIDE_PAIR, unpack_mask
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.inventory import Inventory
from archive_restore.results.perspectives import mirrors_when_straightened
from archive_restore.results.run_state import NO_REVERSE_SIDE
from archive_restore.runtime.executor import Future
from archive_restore.runtime.workers import Workers

TRIALS_PER_TASK = 32
OUTLINE_SIDE_PX = 200  # a larger fragment is traced at this size
NAME_DIGITS = 16  # hexadecimal, so that a trial's name is stored as one 64-bit number


class ReverseSides(NamedTuple):
    keys: list[str]  # of the stored trials that it was read from
    others: np.ndarray  # for each live fragment, the number of its other side, or `NO_REVERSE_SIDE`
    mirrors: np.ndarray  # (fragments, 2), of `z -> rotation * conj(z) + translation`, onto its other side's mask


class _Trial(NamedTuple):
    fronts: np.ndarray  # places in `ScanBatches.fragments`
    backs: np.ndarray
    scale: float | None  # the back's pixels to each of the front's, if both resolutions are known


class _Face(NamedTuple):
    id: int
    segment: Segment
    row: int
    area_px: float


class _TrialInput(NamedTuple):
    """A trial as a task needs it."""

    name: str
    fronts: list[_Face]
    backs: list[_Face]
    scale: float | None


class _StoredTrial(NamedTuple):
    key: str
    row: int


def _outlines(store: Segments, faces: list[_Face]) -> dict[int, np.ndarray]:
    """By id, in the pixels of each mask."""
    from archive_restore.geometry.ribbon import trace_ribbon

    outlines = {}
    masks = store.read_rows([(face.segment, face.row) for face in faces], "masks")
    for face, mask in zip(faces, masks, strict=True):
        zoom = min(OUTLINE_SIDE_PX / face.area_px**0.5, 1)
        rgba = unpack_mask(mask)[..., None].repeat(4, axis=2)
        if ribbon := trace_ribbon(rgba, zoom):
            outlines[face.id] = ribbon.points.astype(complex) / zoom
    return outlines


def _try(store: Segments, trial: _TrialInput) -> np.ndarray:
    """Of `SIDE_PAIR`."""
    from archive_restore.matching.mirrored_outlines import pair_sides

    fronts = _outlines(store, trial.fronts)
    backs = _outlines(store, trial.backs)
    front_ids = list(fronts)
    back_ids = list(backs)
    found = pair_sides(list(fronts.values()), list(backs.values()), trial.scale)
    return np.array([(front_ids[front], back_ids[back], *mirror) for front, back, mirror in found], SIDE_PAIR)


def _pair_up(store: Segments, trials: Sequence[_TrialInput]) -> Segment:
    """A task."""
    names = np.array([int(trial.name, 16) for trial in trials], np.uint64)
    return store.write({"tried": names, "twins": [_try(store, trial) for trial in trials]})


def _wanted_trials(inventory: Inventory) -> dict[str, _Trial]:
    """By name."""
    trials = {}
    for front_content, back_content in inventory.side_pairs.tolist():
        fronts = inventory.pieces_on(front_content)
        backs = inventory.pieces_on(back_content)
        if len(fronts) and len(backs):
            front_dpi = inventory.dpi[fronts[0]]
            back_dpi = inventory.dpi[backs[0]]
            # A ruler's resolution holds only where the ruler lies, if the camera leans.
            by_ruler = not np.isnan([inventory.ruler_of(front_content), inventory.ruler_of(back_content)]).all()
            scale = back_dpi / front_dpi if front_dpi and back_dpi and not by_ruler else None
            recuts = [inventory.recut_ids(content) for content in (front_content, back_content)]
            name = digest((front_content, back_content), scale, *filter(None, recuts))[:NAME_DIGITS]
            trials[name] = _Trial(fronts, backs, scale)
    return trials


def _stored_trials(archive: Archive) -> dict[str, _StoredTrial]:
    """By name."""
    keys = list(archive.under("sides"))
    columns = archive.segments.read([archive.segment(key) for key in keys], "tried")
    return {
        f"{name:0{NAME_DIGITS}x}": _StoredTrial(key, row)
        for key, names in zip(keys, columns, strict=True)
        for row, name in enumerate(names.tolist())
    }


def _faces(inventory: Inventory, places: np.ndarray) -> list[_Face]:
    return [
        _Face(
            id=int(inventory.batches.fragments["id"][place]),
            segment=inventory.batches.segments[inventory.batches.fragment_batches[place]],
            row=int(inventory.batches.fragment_rows[place]),
            area_px=float(inventory.batches.fragments["area_px"][place]),
        )
        for place in places
    ]


def _run_missing(inventory: Inventory, workers: Workers, wanted: dict[str, _Trial]) -> None:
    archive = inventory.archive
    missing = sorted(wanted.keys() - _stored_trials(archive).keys())
    batches = [missing[first : first + TRIALS_PER_TASK] for first in range(0, len(missing), TRIALS_PER_TASK)]

    def task_input(name: str) -> _TrialInput:
        trial = wanted[name]
        return _TrialInput(name, _faces(inventory, trial.fronts), _faces(inventory, trial.backs), trial.scale)

    def start(names: list[str]) -> Future:
        return workers.executor.submit(_pair_up, archive.segments, [task_input(name) for name in names])

    for ready in workers.together(workers.results("sides", batches, start)):
        archive.commit({f"sides/{digest(names)}": Entry(segment) for names, segment in ready})


def _first_come_first_paired(ids: np.ndarray, pairs: np.ndarray, keys: list[str]) -> ReverseSides:
    """From rows of `SIDE_PAIR`. A fragment has only one other side."""
    others = np.full(len(ids), NO_REVERSE_SIDE)
    mirrors = np.zeros((len(ids), 2), complex)
    pairs = pairs[np.isin(pairs["recto"], ids) & np.isin(pairs["verso"], ids)]  # not those that others stand in for
    rectos, _ = find_ids(ids, pairs["recto"])
    versos, _ = find_ids(ids, pairs["verso"])
    for recto, verso, rotation, translation in zip(
        rectos, versos, pairs["rotation"], pairs["translation"], strict=True
    ):
        if recto != verso and others[recto] == others[verso] == NO_REVERSE_SIDE:
            others[recto] = verso
            others[verso] = recto
            mirrors[recto] = (rotation, translation)
            mirrors[verso] = (1 / rotation.conj(), -(translation / rotation).conj())
    return ReverseSides(keys, others, mirrors)


def find_reverse_sides(inventory: Inventory, workers: Workers) -> ReverseSides:
    archive = inventory.archive
    wanted = _wanted_trials(inventory)
    if not wanted:
        return _first_come_first_paired(inventory.ids, np.empty(0, SIDE_PAIR), [])
    _run_missing(inventory, workers, wanted)
    trials = [trial for name, trial in sorted(_stored_trials(archive).items()) if name in wanted]
    pairs = archive.segments.read_rows([(archive.segment(trial.key), trial.row) for trial in trials], "twins")
    mirrors = mirrors_when_straightened(inventory.straightenings, np.concatenate(pairs))
    return _first_come_first_paired(inventory.ids, mirrors, sorted({trial.key for trial in trials}))
