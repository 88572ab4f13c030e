"""The last finished run, joined with the scans that it came from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.tables import Scan, unpack_json
from archive_restore.errors import ArchiveError
from archive_restore.pipeline.inventory import Inventory, find_ids
from archive_restore.pipeline.recipe import JOINS, LAYOUT
from archive_restore.pipeline.sides import stated_side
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
    other_side: str  # the assembly that shows its back, if any does


class Result:
    def __init__(self, archive: Archive) -> None:
        if LAYOUT not in archive.entries:
            raise ArchiveError(f"{archive.folder.url} has no finished run yet: use `run` first")
        self.archive, self.inventory, self.facts = archive, Inventory(archive), archive.entries[LAYOUT].facts
        (placed,), (self._before,) = (
            archive.segments.read([archive.segment(LAYOUT)], c) for c in ("placements", "before")
        )
        numbers, live = find_ids(self.inventory.ids, placed["id"])
        self.placed, self.numbers = placed[live], numbers[live]  # a withdrawn scan is left out at once
        self.ids = self.placed["id"].copy()
        self.waiting = len(self.inventory.ids) + len(placed) - 2 * len(self.placed)
        places, paired = find_ids(self.ids, self.placed["twin"])
        self.twins = np.where(paired, places, np.arange(len(places)))  # itself, if it has no other side

    @cached_property
    def assemblies(self) -> list[Assembly]:
        """The largest first, with those of one cluster together."""
        placed = self.placed
        places, known = find_ids(self._before["id"], self.ids)
        _, clusters, sizes = np.unique(placed["cluster"], return_inverse=True, return_counts=True)
        groups = sorted(members_of(placed["assembly"]), key=lambda m: (-sizes[clusters[m[0]]], clusters[m[0]], -len(m)))
        found = []
        for members in groups:
            own, cluster, run = placed[members[0]][["assembly", "cluster", "run"]].tolist()
            former = set(self._before["assembly"][places[members[known[members]]]].tolist()) - {own}
            backs = [name("a", a) for a in sorted(set(placed["assembly"][self.twins[members]].tolist()) - {own})]
            formerly = [name("a", a) for a in sorted(former)]
            found.append(
                Assembly(name("a", own), name("c", cluster), members, run, formerly, backs[0] if backs else "")
            )
        return found

    def poses(self, assembly: Assembly) -> tuple[np.ndarray, np.ndarray]:
        """From each member's mask to the assembly's canvas, which has the resolution of its finest scan."""
        placed = self.placed[assembly.members]
        return placed["turn"] * (placed["scale"] / placed["scale"].min()), placed["shift"] / placed["scale"].min()

    @cached_property
    def scans_of(self) -> dict[int, list[Scan]]:
        """The usable scans that have each content, one for each file name."""
        scans: dict[int, dict[str, Scan]] = defaultdict(dict)
        for scan in sorted(self.inventory.usable, key=lambda scan: scan.file):
            scans[scan.content][scan.file] = scan
        return {content: list(files.values()) for content, files in scans.items()}

    @cached_property
    def sightings(self) -> list[list[tuple[Scan, int]]]:
        """For each placed fragment, the scans that show it (copies give several), with its row of `stored`."""
        found: list[dict[tuple[str, float, float], tuple[Scan, int]]] = [{} for _ in self.ids]
        stored = self.inventory.stored
        members, placed = find_ids(self.ids, stored["id"])
        for place, member, (content, origin) in zip(
            np.flatnonzero(placed).tolist(),
            members[placed].tolist(),
            stored[["content", "origin"]][placed].tolist(),
            strict=True,
        ):
            found[member] |= {
                (scan.file, origin.real, origin.imag): (scan, place) for scan in self.scans_of.get(content, ())
            }
        return [[seen[key] for key in sorted(seen)] for seen in found]

    def side(self, member: int) -> str:
        """As the catalogue or the file's name has it; but the two faces of a piece are never on the same side."""
        twin = int(self.twins[member])
        own, other = (stated_side(self.sightings[m][0][0]) for m in (member, twin))
        if twin == member:
            return own
        return (
            "recto"
            if (own != "recto", own == "verso", member) < (other != "recto", other == "verso", twin)
            else "verso"
        )

    @cached_property
    def names(self) -> list[str]:
        """Both faces of a piece go by the id of its recto."""
        ids, twins = self.ids.tolist(), self.twins.tolist()
        return [name("f", ids[twin if twin != m and self.side(m) == "verso" else m]) for m, twin in enumerate(twins)]

    @property
    def lone(self) -> int:
        """How many pieces are joined to nothing, on either side."""
        alone = np.zeros(len(self.ids), bool)
        alone[[assembly.members[0] for assembly in self.assemblies if len(assembly.members) == 1]] = True
        return int((alone & alone[self.twins] & (self.twins >= np.arange(len(alone)))).sum())

    def joins(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The table of joins in parts, with the places of their ends: used ones first, then by falling probability."""
        for row in range(self.archive.entries[JOINS].facts["rows"]):
            (joins,) = self.archive.segments.read_rows([(self.archive.segment(JOINS), row)], "joins")
            (a, has_a), (b, has_b) = find_ids(self.ids, joins["a"]), find_ids(self.ids, joins["b"])
            yield joins[has_a & has_b], a[has_a & has_b], b[has_a & has_b]

    @cached_property
    def weakest_joins(self) -> np.ndarray:
        """For each placed fragment, the lowest probability among its joins; infinite if it has none."""
        weakest = np.full(len(self.placed), np.inf)
        for joins, *ends in self.joins():
            for end in ends:
                np.minimum.at(weakest, end[joins["used"]], joins["probability"][joins["used"]])
        return np.minimum(weakest, weakest[self.twins])

    @cached_property
    def notes(self) -> dict[int, list[dict[str, Any]]]:
        """What was set aside or flagged, by content."""
        notes: dict[int, list[dict[str, Any]]] = defaultdict(list)
        for column in self.archive.segments.read(self.inventory.segments, "notes"):
            for note in unpack_json(column):
                if note["content"] in self.scans_of and note not in notes[note["content"]]:
                    notes[note["content"]].append(note)
        return dict(sorted(notes.items(), key=lambda item: self.scans_of[item[0]][0].file))

    @cached_property
    def rejected(self) -> list[Scan]:
        return sorted((s for s in self.inventory.scans.values() if s.reason and not s.withdrawn), key=lambda s: s.file)

    def inventory_numbers(self, members: np.ndarray) -> list[str]:
        return sorted({scan.inventory for member in members.tolist() for scan, _ in self.sightings[member]} - {""})
