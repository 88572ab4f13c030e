"""Repeats: fragments that show the same side of one piece, in different scans. One of them stands in for the rest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Mapping
from typing import NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.tables import SAME_PIECE
from archive_restore.results.scan_batches import ScanBatches
from archive_restore.results.scan_register import ScanRegister

SAME_SCALE = 0.02  # two scans whose scales differ by less have one resolution
AS_FINE = 0.7  # of the largest area: a scan with fewer pixels than this is of a lower resolution


class Mapped(NamedTuple):
    """A fragment, and the pose that takes another's mask onto its own."""

    id: int
    rotation: complex = 1
    translation: complex = 0

    def after(self, inner: Mapped) -> Mapped:
        return Mapped(self.id, self.rotation * inner.rotation, self.rotation * inner.translation + self.translation)

    def reversed_to(self, other: int) -> Mapped:
        return Mapped(other, 1 / self.rotation, -self.translation / self.rotation)


class _Standing(NamedTuple):
    """What decides whether a fragment stands in for its repeats."""

    in_use: bool
    at_its_path: bool  # not scanned over
    revision: int
    area_px: float
    inventory_numbers: frozenset[str]


def rescaled_dpi(dpi: float, scale: float) -> float:
    """The resolution of a scan that has `scale` pixels to each pixel of one at `dpi`."""
    return dpi if abs(scale - 1) < SAME_SCALE else round(dpi * scale)


def read_links(archive: Archive) -> np.ndarray:
    """Of `SAME_PIECE`."""
    segments = [archive.segment(key) for key in archive.under("repeats")]
    return np.concatenate([np.empty(0, SAME_PIECE), *archive.segments.read(segments, "links")])


def _standings(
    ids: np.ndarray, batches: ScanBatches, register: ScanRegister, out: Container[int]
) -> dict[int, _Standing]:
    """A fragment that has been erased has none."""
    found: dict[int, _Standing] = {}
    for place in np.flatnonzero(np.isin(batches.fragments["id"], ids)).tolist():
        fragment, content, area_px = batches.fragments[["id", "content", "area_px"]][place].item()
        scans = [scan for scan in register.by_content[content] if not scan.moved]
        numbers = {number.casefold() for scan in scans for number in scan.inventory.split("; ") if number}
        standing = _Standing(
            in_use=place not in out and any(scan.in_use for scan in scans),
            at_its_path=not any(map(register.is_displaced, scans)),
            revision=int(batches.revisions[batches.fragment_batches[place]]),
            area_px=area_px,
            inventory_numbers=frozenset(numbers),
        )
        if fragment not in found or standing.in_use > found[fragment].in_use:
            found[fragment] = standing
    return found


def _catalogued_apart(one: _Standing | None, other: _Standing | None) -> bool:
    """Two copies of one print can look alike. If the catalogue gives them different numbers, it knows better."""
    if not (one and other and one.inventory_numbers and other.inventory_numbers):
        return False
    return one.inventory_numbers.isdisjoint(other.inventory_numbers)


def _best_of(group: Collection[int], standings: Mapping[int, _Standing]) -> int:
    """A rescan before what it was saved over, then a finer scan, then the first to come, so that results hold still."""
    shown = [fragment for fragment in group if fragment in standings and standings[fragment].in_use]
    if not shown:
        return min(group)
    current = [fragment for fragment in shown if standings[fragment].at_its_path] or shown
    largest_px = max(standings[fragment].area_px for fragment in current)
    finest = [fragment for fragment in current if standings[fragment].area_px >= AS_FINE * largest_px]
    return min(finest, key=lambda fragment: (standings[fragment].revision, fragment))


def _reach(root: int, neighbours: Mapping[int, list[tuple[int, Mapped]]]) -> dict[int, Mapped]:
    """Every fragment that is linked to `root` through any others, with its pose on that one."""
    found = {root: Mapped(root)}
    waiting = [root]
    for fragment in waiting:
        for other, onto_fragment in neighbours[fragment]:
            if other not in found:
                found[other] = found[fragment].after(onto_fragment)
                waiting.append(other)
    return found


def choose_stand_ins(
    links: np.ndarray, batches: ScanBatches, register: ScanRegister, out: Container[int]
) -> dict[int, Mapped]:
    """For each fragment that another stands in for, that other. `out` are the places of those corrected out of use."""
    if not len(links):
        return {}
    standings = _standings(np.r_[links["a"], links["b"]], batches, register, out)
    neighbours: dict[int, list[tuple[int, Mapped]]] = defaultdict(list)
    for a, b, rotation, translation in links.tolist():
        if not _catalogued_apart(standings.get(a), standings.get(b)):
            b_onto_a = Mapped(a, rotation, translation)
            neighbours[a].append((b, b_onto_a))
            neighbours[b].append((a, b_onto_a.reversed_to(b)))
    mapped: dict[int, Mapped] = {}
    for fragment in sorted(neighbours):
        if fragment not in mapped:
            mapped |= _reach(_best_of(_reach(fragment, neighbours), standings), neighbours)
    return {fragment: stand_in for fragment, stand_in in mapped.items() if stand_in.id != fragment}
