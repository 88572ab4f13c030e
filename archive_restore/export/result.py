"""The last finished run, joined with the scans that it came from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.tables import Scan
from archive_restore.errors import ArchiveError
from archive_restore.pipeline.inventory import Inventory, find_ids
from archive_restore.pipeline.recipe import JOINS, LAYOUT
from archive_restore.pipeline.state import members_of


def name(kind: str, number: int) -> str:
    """Ids begin with a letter for their kind, which also stops spreadsheets from reading them as numbers."""
    return f"{kind}{number:016x}"


@dataclass(frozen=True)
class Assembly:
    name: str
    cluster: str
    members: np.ndarray  # places in `Result.placed`
    run: int
    formerly: list[str]  # the assemblies of the run before that it took fragments from


class Result:
    def __init__(self, archive: Archive) -> None:
        if LAYOUT not in archive.entries:
            raise ArchiveError(f"{archive.folder.url} has no finished run yet: use `run` first")
        self.archive, self.inventory, self.facts = archive, Inventory(archive), archive.entries[LAYOUT].facts
        (placed,), (self._before,) = (archive.segments.read([archive.segment(LAYOUT)], c) for c in ("placements", "before"))
        numbers, live = find_ids(self.inventory.ids, placed["id"])
        self.placed, self.numbers = placed[live], numbers[live]  # a withdrawn scan is left out at once
        self.waiting = len(self.inventory.ids) + len(placed) - 2 * len(self.placed)

    @cached_property
    def assemblies(self) -> list[Assembly]:
        """The largest first, with those of one cluster together."""
        placed = self.placed
        places, known = find_ids(self._before["id"], placed["id"])
        _, clusters, sizes = np.unique(placed["cluster"], return_inverse=True, return_counts=True)
        groups = sorted(members_of(placed["assembly"]), key=lambda m: (-sizes[clusters[m[0]]], clusters[m[0]], -len(m)))
        found = []
        for members in groups:
            own, cluster, run = placed[members[0]][["assembly", "cluster", "run"]].tolist()
            former = set(self._before["assembly"][places[members[known[members]]]].tolist()) - {own}
            found.append(Assembly(name("a", own), name("c", cluster), members, run, [name("a", a) for a in sorted(former)]))
        return found

    @cached_property
    def _sightings(self) -> dict[int, list[tuple[str, int]]]:
        scans: dict[int, list[Scan]] = defaultdict(list)
        for scan in self.inventory.usable:
            scans[scan.content].append(scan)
        found: dict[int, dict[tuple[str, complex], int]] = defaultdict(dict)
        for place, (fragment, content, origin) in enumerate(self.inventory.stored[["id", "content", "origin"]].tolist()):
            found[fragment] |= {(scan.file, origin): place for scan in scans.get(content, ())}
        return {fragment: sorted((file, place) for (file, _), place in seen.items()) for fragment, seen in found.items()}

    def sightings(self, member: int) -> list[tuple[str, int]]:
        """Each file that shows a placed fragment, with its row of the inventory's `stored`. Copies give several."""
        return self._sightings[int(self.placed["id"][member])]

    def joins(self) -> Iterator[np.ndarray]:
        """The table of joins in parts, used ones first, then by falling probability."""
        ids = self.placed["id"].copy()
        for row in range(self.archive.entries[JOINS].facts["rows"]):
            (joins,) = self.archive.segments.read_rows([(self.archive.segment(JOINS), row)], "joins")
            yield joins[find_ids(ids, joins["a"])[1] & find_ids(ids, joins["b"])[1]]

    @cached_property
    def weakest_joins(self) -> np.ndarray:
        """For each placed fragment, the lowest probability among its joins; infinite if it has none."""
        weakest = np.full(len(self.placed), np.inf)
        for joins in self.joins():
            for end in "ab":
                used = joins[joins["used"]]
                np.minimum.at(weakest, np.searchsorted(self.placed["id"], used[end]), used["probability"])
        return weakest

    @property
    def rejected(self) -> list[Scan]:
        return sorted((s for s in self.inventory.scans.values() if s.reason and not s.withdrawn), key=lambda s: s.file)
